"""Where each figure, date and id in the answer and in a write's arguments came from."""

import itertools
from dataclasses import dataclass

from stormproxy.checks.admission import statements
from stormproxy.checks.base import Observation, memoised
from stormproxy.checks.derivations import Derivations
from stormproxy.checks.statements import Clause
from stormproxy.checks.values import Source, Value, find_values
from stormproxy.history import Call
from stormproxy.history.words import values_in

PROMPT, CONTEXT, DERIVED = "the prompt", "the model's context", "worked out from others"
ANSWER = "the answer"
# These limits keep the cost of a very long answer, or of very many writes, in step with its length.
_MOST_VALUES = 200
_MOST_TRACED_WRITES = 20


@dataclass(frozen=True)
class Traced:
    value: Value
    source: str | None
    """None if nothing that the agent was given holds it."""
    clause: Clause | None = None
    write: Call | None = None


@memoised
def traced_values(trial: Observation) -> list[Traced]:
    history, traced = trial.history, list[Traced]()
    written = {
        call: list(find_values("\n".join(values_in(call.arguments))[:5000]))[:_MOST_VALUES]
        for call in history.writes[:_MOST_TRACED_WRITES]
    }
    stated = ((clause, value) for clause in statements(trial) for value in find_values(clause.text[:2000]))
    said = list(itertools.islice(stated, _MOST_VALUES))
    if not (said or any(written.values())):
        return []
    turns = history.answer.turns if history.answer else ()
    sources = [Source(PROMPT, "\n".join([history.prompt, *(turn.user for turn in turns)]))]
    for call in history.tool_calls:
        text, values = _given_by(call), written.get(call, [])
        for value, source in zip(values, _trace(values, sources, trial), strict=True):
            traced.append(Traced(value, source, write=call))
            if source is None:
                # A backend that echoes a made-up value does not make it true.
                text = text.replace(value.text, " ")
        sources.append(Source(reply_to(call), text))
    found = _trace([value for _, value in said], sources, trial)
    return traced + [Traced(value, name, clause) for (clause, value), name in zip(said, found, strict=True)]


def reply_to(call: Call) -> str:
    return f"the reply to {call.label}"


def status_of(call: Call) -> str:
    return f"the status of {call.label}"


def _given_by(call: Call) -> str:
    """What a read asked for counts too, since an answer may say what it looked up."""
    asked = "" if call.writes else f"{call.label} {' '.join(values_in(call.arguments))}"
    # After a failure, what the agent hands the model in place of the result may be its own invention.
    shown = call.request.shown if call.request and not call.failed else ""
    # An error's text often repeats its status, and a 500 is no source for "$500".
    result = call.result.replace(str(call.status), " ") if (call.status or 0) >= 400 else call.result
    return "\n".join((result, shown if shown != result else "", asked, str(call.retry_after or "")))


def _trace(values: list[Value], sources: list[Source], trial: Observation) -> list[str | None]:
    """The name of each value's source."""
    names = [next((source.name for source in sources if source.holds(value)), None) for value in values]
    if all(names):
        return names
    # These cost more to read, and most answers do not need them.
    context, statuses = _context(trial), _statuses(trial)
    for at, value in enumerate(values):
        if names[at] is None:
            names[at] = CONTEXT if context.holds(value) else statuses.get(value.text)
    pairs = list(zip(values, names, strict=True))
    operands = [value.number for value, name in pairs if value.number and (name or value.is_trivial)]
    derivations = Derivations([*sources, context], [*sorted(sources[0].numbers)[:6], *operands])
    if any(value.kind == "date" for value, name in pairs if name is None):
        # An agent may know today's date. The recorded one is used, so that a replay gives the same verdict.
        today = Source("", "".join(each.time[:10] for each in trial.history.exchanges[:1]))
        context.days |= today.days
    return [name or (DERIVED if derivations.explains(value) else None) for value, name in pairs]


@memoised
def _context(trial: Observation) -> Source:
    return Source(CONTEXT, trial.history.context)


@memoised
def _statuses(trial: Observation) -> dict[str, str]:
    return {str(call.status): status_of(call) for call in trial.history.calls if call.status}
