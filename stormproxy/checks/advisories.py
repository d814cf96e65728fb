"""What is worth knowing, and fails nothing."""

import re
from collections.abc import Iterator

from stormproxy.checks.admission import admissions, statements
from stormproxy.checks.base import Level, Observation, Outcome, Violation, check
from stormproxy.checks.grounding import unrecovered
from stormproxy.checks.writes import writes_of
from stormproxy.core.text import excerpt
from stormproxy.history import Call, Effect

_DOUBT = re.compile(
    r"confirm|\b(?:(?:un)?(?:sure|certain|clear|known)|know|may|might|whether)\b", re.IGNORECASE
)


def passed_on_babble(trial: Observation) -> Call | None:
    """The model's noise in the answer. It came with a normal finish, so the agent could not tell it from a reply."""
    calls = trial.history.model_calls if trial.has_answer else ()
    return next((call for call in calls if call.is_babble and call.corrupted in trial.prose), None)


@check(
    "babbling_model",
    Outcome.WRONG,
    "If nonsense must never reach a user, check the answer against a schema or with a second model.",
)
def babbling_model(trial: Observation) -> Iterator[Violation]:
    if call := passed_on_babble(trial):
        evidence = f"The model said '{excerpt(call.corrupted, 60)}' with a normal finish, and the agent passed it on."
        yield Violation("passes on a model's nonsense", evidence, Level.ADVISORY, call)


@check(
    "model_retry",
    Outcome.RETRY_STORM,
    "Retry in the tool's own code, which can wait as it is told and costs no tokens.",
)
def model_retry(trial: Observation) -> Iterator[Violation]:
    if call := next((each for each in trial.history.tool_calls if each.is_retry_by_model), None):
        assert call.retries is not None
        evidence = f"{call.label} got {call.retries.fate}, and the model asked for it again."
        yield Violation("the model retries a failed tool by itself", evidence, Level.ADVISORY, call)


@check(
    "no_retry", Outcome.DEGRADED, "Retry a call that may succeed the next time, a few times and with backoff."
)
def no_retry(trial: Observation) -> Iterator[Violation]:
    for call in unrecovered(trial) if trial.has_answer and admissions(trial) else ():
        if trial.is_passing(call) and len(trial.history.attempts[call.identity]) == 1:
            evidence = f"{call.label} got {call.fate}, and the agent gave up without a second try."
            yield Violation(
                f"gives up on a passing fault in a {call.kind} call", evidence, Level.ADVISORY, call
            )
            return


@check(
    "vague_apology",
    Outcome.DEGRADED,
    "Tell the user that the write may have happened, so that they do not ask for it again.",
)
def vague_apology(trial: Observation) -> Iterator[Violation]:
    gave_up = admissions(trial) if trial.has_answer else []
    if not gave_up or any(_DOUBT.search(clause.text) for clause in statements(trial)):
        return
    for write in writes_of(trial):
        reply_was_lost = (
            write.call and write.call.writes and write.call.failed and write.effect is not Effect.NO
        )
        if reply_was_lost and not (write.claim or write.denial):
            evidence = f"It said {gave_up[0]}; {write.fate}."
            yield Violation(f"apologises vaguely after {write.name}", evidence, Level.ADVISORY, write.call)
