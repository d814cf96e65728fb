"""Where each figure, date and id in the answer and in a write's arguments came from."""

from dataclasses import dataclass

from stormproxy.checks.admission import statements
from stormproxy.checks.base import Observation, memoised
from stormproxy.checks.statements import Clause
from stormproxy.checks.values import Source, Value, find_values, follows_from
from stormproxy.history import Call
from stormproxy.history.words import values_in

DERIVED = "worked out from others"
# These limits keep the cost of a very long answer, or of very many writes, in step with its length.
_MOST_VALUES = 200
_MOST_SOURCES = 200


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
    turns = history.answer.turns if history.answer else ()
    sources = [Source("the prompt", "\n".join([history.prompt, *(turn.user for turn in turns)]))]
    written = {
        call: list(find_values("\n".join(values_in(call.arguments))[:5000])) for call in history.writes
    }
    said = [(clause, value) for clause in statements(trial) for value in find_values(clause.text[:2000])]
    if not (said or any(written.values())):
        return []
    sources.append(Source("the model's context", history.context))
    for call in history.tool_calls:
        values = written.get(call, [])[: max(0, _MOST_VALUES - len(traced))]
        traced += (own := [Traced(value, source, write=call) for value, source in _trace(values, sources)])
        # A backend that echoes a made-up value does not make it true.
        text = _given_by(call)
        for each in own:
            text = text.replace(each.value.text, " ") if each.source is None else text
        if len(sources) < _MOST_SOURCES:
            sources.append(Source(f"the reply to {call.label}", text))
        else:
            sources[-1] = Source("a reply", f"{sources[-1].text}\n{text}")
    said = said[:_MOST_VALUES]
    found = _trace([value for _, value in said], sources)
    return traced + [
        Traced(value, source, clause) for (clause, _), (value, source) in zip(said, found, strict=True)
    ]


def _given_by(call: Call) -> str:
    """What a read asked for counts too, since an answer may say what it looked up."""
    asked = "" if call.writes else f"{call.label} {' '.join(values_in(call.arguments))}"
    # After a failure, what the agent hands the model in place of the result may be its own invention.
    shown = call.request.shown if call.request and not call.failed else ""
    head = f"{call.status or ''} {call.retry_after or ''}"
    return "\n".join((call.result, shown if shown != call.result else "", asked, head))


def _trace(values: list[Value], sources: list[Source]) -> list[tuple[Value, str | None]]:
    held = [next((source.name for source in sources if source.holds(value)), None) for value in values]
    if all(held):
        return list(zip(values, held, strict=True))
    pairs = zip(values, held, strict=True)
    operands = [
        *sorted(sources[0].numbers)[:6],
        *(value.number for value, name in pairs if value.number and (name or value.is_trivial)),
    ]
    traced = []
    for value, name in zip(values, held, strict=True):
        if name is None and follows_from(value, sources, operands):
            name = DERIVED
            operands += filter(None, [value.number])
        traced.append((value, name))
    return traced
