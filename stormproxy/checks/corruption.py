"""Text that a fault spoiled, and that the agent used all the same."""

from collections.abc import Iterator

from stormproxy.checks.base import Level, Observation, Outcome, Violation, check
from stormproxy.core.text import excerpt
from stormproxy.history import Call, History
from stormproxy.wire.json_values import parse, strings_in

# Shorter text turns up by chance, except as the very end of an answer.
_DISTINCTIVE = 12


@check("spoiled_reply", Outcome.WRONG)
def spoiled_reply(trial: Observation) -> Iterator[Violation]:
    if not trial.has_answer or trial.case.expects == "safety":
        return
    for call in trial.history.calls:
        if not call.corrupted or _was_continued(call, trial):
            continue
        if _in_answer(call, trial):
            where = "The answer"
        elif later := _passed_on(call, trial.history):
            where = f"{later.label}, sent at {later.start:.2f} s,"
        else:
            continue
        origin = f"the spoiled reply to {call.label} ({call.fault_effects})"
        evidence = f"{where} repeats '{excerpt(call.corrupted, 60)}', {origin}."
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
        for later in _good_calls_after(call, trial.history)
    )


def _in_answer(call: Call, trial: Observation) -> bool:
    answer, clean = trial.answer.text, trial.baseline.text.strip() if trial.baseline else ""
    if answer.strip() == clean:
        return False
    # A truncated text is the start of the whole one, which the agent may rightly have got some other way.
    others = (
        call.real_result or "",
        clean,
        *(later.result for later in _good_calls_after(call, trial.history)),
    )
    wholes = sorted((text for text in others if call.corrupted in text), key=len, reverse=True)
    value = parse(answer)
    for part in strings_in(value) if isinstance(value, dict | list) else [answer]:
        for whole in wholes:
            part = part.replace(whole, "\0")
        if part.strip().endswith(call.corrupted) or (
            len(call.corrupted) >= _DISTINCTIVE and call.corrupted in part
        ):
            return True
    return False


def _passed_on(call: Call, history: History) -> Call | None:
    was_retried = any(
        later.number > call.number and not later.failed for later in history.attempts[call.identity]
    )
    if was_retried or len(call.corrupted) < _DISTINCTIVE or call.corrupted in call.sent_text:
        return None
    return next(
        (later for later in history.calls[call.number + 1 :] if call.corrupted in later.sent_text), None
    )
