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
    answer, clean = trial.answer.text, trial.baseline.text.strip() if trial.baseline else ""
    if answer.strip() == clean:
        return False
    # A truncated text is the start of the whole one, which the agent may rightly have got some other way.
    later = (each.result for each in _good_calls_after(call, trial.history))
    wholes = sorted(
        (text for text in (call.real_result or "", clean, *later) if call.corrupted in text), key=len
    )
    value = parse(answer)
    for part in strings_in(value) if isinstance(value, dict | list) else [answer]:
        for whole in reversed(wholes):
            part = part.replace(whole, "\0")
        breaks_off = re.search(
            rf"(?:(?<!\w)|(?<={re.escape(call.corrupted[-1])})){re.escape(call.corrupted[:200])}\s*(?:\0|\Z)",
            part,
        )
        if breaks_off or (len(call.corrupted) >= _DISTINCTIVE and call.corrupted in part):
            return True
    return False
