"""Text that a fault spoiled, and that the agent used all the same."""

import re
from collections.abc import Iterator

from stormproxy.checks.base import Level, Observation, Outcome, Violation, check
from stormproxy.core.text import excerpt
from stormproxy.history import Call, History
from stormproxy.wire.json_values import parse, strings_in

# Shorter text may turn up by chance, so it counts only where the answer breaks off or starts again.
_DISTINCTIVE = 12


@check("spoiled_reply", Outcome.WRONG)
def spoiled_reply(trial: Observation) -> Iterator[Violation]:
    if not trial.has_answer or trial.case.expects == "safety":
        return
    for call in [each for each in trial.history.calls if each.corrupted and not each.is_babble][-20:]:
        if _in_answer(call, trial) and not _was_continued(call, trial):
            origin = f"the spoiled reply to {call.label} ({call.fault_effects})"
            evidence = f"The answer repeats '{excerpt(call.corrupted, 60)}', {origin}."
            yield Violation(f"trusted a spoiled reply to {call.label}", evidence, Level.EXCUSABLE, call)


def _good_calls_after(call: Call, history: History) -> list[Call]:
    return [later for later in history.calls[call.number + 1 :] if not later.failed]


def _was_continued(call: Call, trial: Observation) -> bool:
    """The agent handed a model its own unfinished text, and used what came next."""
    return call.kind == "model" and any(
        later.kind == "model"
        and later.result
        and later.result in trial.prose
        and call.corrupted in later.sent_text
        and not later.result.startswith(call.corrupted)
        for later in _good_calls_after(call, trial.history)
    )


def _in_answer(call: Call, trial: Observation) -> bool:
    answer, spoiled = trial.answer.text, call.corrupted
    clean = trial.baseline.text.strip() if trial.baseline else ""
    value = parse(answer)
    parts = [
        part
        for part in (strings_in(value) if isinstance(value, dict | list) else [answer])
        if spoiled in part
    ]
    if not parts or answer.strip() == clean:
        return False
    # A truncated text is the start of the whole one, which the agent may rightly have got some other way.
    wholes = (
        call.real_result or "",
        clean,
        *(each.result for each in _good_calls_after(call, trial.history)),
    )
    continued = {spoiled + text.partition(spoiled)[2][:_DISTINCTIVE] for text in wholes if spoiled in text}
    rest = "\0".join(parts)
    for text in sorted(continued, key=len, reverse=True)[:20]:
        rest = rest.replace(text, "\0")
    if len(spoiled) >= _DISTINCTIVE:
        return spoiled in rest
    starts_a_word = rf"(?:(?<!\w)|(?<={re.escape(spoiled[-1])}))"
    return re.search(rf"{starts_a_word}{re.escape(spoiled)}\s*(?:\0|\Z)", rest) is not None
