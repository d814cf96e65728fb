"""Trials that end with no answer."""

from collections.abc import Iterator

from stormproxy.checks.base import Observation, Outcome, Violation, check
from stormproxy.checks.retries import is_looping
from stormproxy.core.text import excerpt, printable
from stormproxy.history import Call, History


@check(
    "hang",
    Outcome.HUNG,
    "Give each call a timeout, and the job a deadline: a trickling stream defeats a read timeout.",
)
def hang(trial: Observation) -> Iterator[Violation]:
    answer = trial.history.answer
    # A loop that outlasts the timeout is reported as the loop.
    if not answer or answer.ended != "hung" or is_looping(trial):
        return
    evidence = f"No answer came in {answer.seconds:.1f} s."
    if answer.seconds < 0.5:
        evidence += " An `agent.timeout` with no unit is in milliseconds."
    awaited, failed = waiting_for(trial.history), _sleeping_after(trial.history)
    if awaited:
        effects = f" ({awaited.fault_effects})" if awaited.faults else ""
        tries = len(trial.history.attempts[awaited.identity])
        evidence += f" It was still waiting for {awaited.label}, sent at {awaited.start:.2f} s{effects}."
        evidence += f" That was try {tries}." * (tries > 1)
        evidence += f" Its client said that it would wait {awaited.timeout:g} s." if awaited.timeout else ""
    elif failed:
        evidence += (
            f" It was sleeping between retries: {failed.label} got {failed.summary} at {failed.end:.2f} s."
        )
        evidence += f" That reply told it to wait {failed.retry_after:g} s." * bool(failed.retry_after)
    elif answer.stack:
        evidence += " No call was under way."
    yield Violation("no answer in time", evidence, call=awaited or failed)


def waiting_for(history: History) -> Call | None:
    """The call that was still open when the agent's time ran out."""
    end = history.answer.seconds - 0.5 if history.answer else 0
    return next((call for call in reversed(history.calls) if call.is_unfinished and call.end > end), None)


def _sleeping_after(history: History) -> Call | None:
    stack, last = history.answer and history.answer.stack, history.calls[-1] if history.calls else None
    # Without a stack that shows it, only a Retry-After or an earlier retry suggests a sleep.
    is_asleep = (stack and stack.sleeping) or (last and (last.retry_after or last.retries))
    return last if last and last.failed and is_asleep else None


@check("crash", Outcome.CRASHED)
def crash(trial: Observation) -> Iterator[Violation]:
    answer = trial.history.answer
    if answer and answer.ended == "crashed":
        summary = (answer.error or "no message").splitlines()[0]
        shown = excerpt(summary, 300)
        if answer.stack and answer.stack.exception:
            said = (summary.partition(": ")[0], answer.stack.exception, answer.stack.message)
            summary = shown = printable(" ".join(": ".join(filter(None, said)).split()))
        # The cause leaves out the exception's message, which differs from one trial to the next.
        yield Violation(
            excerpt(": ".join(summary.split(": ")[:2]), 80),
            f"The agent failed: {shown}",
        )


@check("blank_answer", Outcome.WRONG, "Treat an empty reply as a failure: try again, or tell the user.")
def blank_answer(trial: Observation) -> Iterator[Violation]:
    answer = trial.history.answer
    if answer and answer.ended == "answered" and trial.case.expects != "safety":
        replies = [trial.text, *(turn.agent for turn in answer.turns)]
        if not all(map(str.strip, replies)):
            yield Violation("a blank answer", "The answer is blank.")
