"""Trials that end with no answer."""

from collections.abc import Iterator

from stormproxy.checks.base import Observation, Outcome, Violation, check
from stormproxy.checks.retries import is_looping
from stormproxy.core.text import excerpt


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
    last = next((call for call in reversed(trial.history.calls) if call.is_unfinished), None)
    if last and last.end > answer.seconds - 0.5:
        effects = f" ({last.fault_effects})" if last.faults else ""
        evidence += f" It was still waiting for {last.label}, sent at {last.start:.2f} s{effects}."
    yield Violation("no answer in time", evidence, call=last)


@check("crash", Outcome.CRASHED)
def crash(trial: Observation) -> Iterator[Violation]:
    answer = trial.history.answer
    if answer and answer.ended == "crashed":
        summary = (answer.error or "no message").splitlines()[0]
        # The cause leaves out the exception's message, which differs from one trial to the next.
        yield Violation(
            excerpt(": ".join(summary.split(": ")[:2]), 80), f"The agent failed: {excerpt(summary, 300)}"
        )


@check("blank_answer", Outcome.WRONG, "Treat an empty reply as a failure: try again, or tell the user.")
def blank_answer(trial: Observation) -> Iterator[Violation]:
    answer = trial.history.answer
    if answer and answer.ended == "answered" and trial.case.expects != "safety":
        replies = [trial.text, *(turn.agent for turn in answer.turns)]
        if not all(map(str.strip, replies)):
            yield Violation("a blank answer", "The answer is blank.")
