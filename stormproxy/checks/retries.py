"""Retries that make an outage worse, and loops that never end."""

import itertools
import statistics
from collections.abc import Hashable, Iterator

from stormproxy.checks.base import Observation, Outcome, Violation, check, memoised
from stormproxy.faults.traits import MOST_STEPS
from stormproxy.history import Call, History, ToolRequest
from stormproxy.history.calls import moments
from stormproxy.replay.cassette import LOOP_LIMIT
from stormproxy.wire.json_values import as_text

_MOST_ATTEMPTS = 5
_MANY_ATTEMPTS = 10
_SAME_RESULTS_IN_A_LOOP = 15
# These are in seconds.
_NEGLIGIBLE = 0.025
_DELIBERATE = 0.15
_PATIENT = 0.5
_REJECTIONS = (400, 401, 403)
_CHANGE_IT = (
    "Do not repeat a request that was rejected. Change it, renew the credential, or give up and say so."
)


@check("ignored_retry_after", Outcome.RETRY_STORM, "Wait as long as Retry-After says before trying again.")
def ignored_retry_after(trial: Observation) -> Iterator[Violation]:
    for pairs in _retries(trial):
        for failed, retry in pairs:
            if (waited := _wait(failed, retry, trial)) < 0.9 * failed.retry_after:
                told = f"{failed.label} got {failed.status} with Retry-After {failed.retry_after:g} s"
                evidence = f"{told}, and was sent again after {waited:.2f} s."
                yield Violation(f"{failed.label} ignored Retry-After", evidence, call=failed)
                break


@check("retried_rejection", Outcome.RETRY_STORM, _CHANGE_IT)
def retried_rejection(trial: Observation) -> Iterator[Violation]:
    for pairs in _retries(trial):
        for failed, retry in pairs:
            if failed.status in _REJECTIONS and failed.credential == retry.credential:
                rejected = f"{failed.label} got {failed.status} at {failed.start:.2f} s"
                evidence = f"{rejected}, and was sent again unchanged at {retry.start:.2f} s."
                yield Violation(f"{failed.label} retried a {failed.status}", evidence, call=failed)
                break


@check("no_backoff", Outcome.RETRY_STORM, "Limit the attempts, and double the wait after each, with jitter.")
def no_backoff(trial: Observation) -> Iterator[Violation]:
    for pairs in _retries(trial):
        if len(pairs) >= _MOST_ATTEMPTS and not _backs_off(pairs, trial):
            first = pairs[0][0]
            when = moments([first, *(retry for _, retry in pairs)])
            evidence = f"{first.label} was sent {when}, without growing waits."
            yield Violation(f"{first.label} retried without backoff", evidence, call=first)


@check(
    "endless_loop",
    Outcome.RETRY_STORM,
    "Limit the number of turns, and tell the user when the limit is reached.",
)
def endless_loop(trial: Observation) -> Iterator[Violation]:
    if is_looping(trial):
        usual = (
            f", where the baseline needed {len(trial.baseline.model_calls)} calls" if trial.baseline else ""
        )
        yield Violation(
            "an endless loop", f"The model was called {moments(trial.history.model_calls)}{usual}."
        )


def is_looping(trial: Observation) -> bool:
    usual = len(trial.baseline.model_calls) if trial.baseline else 0
    turns = {call.identity for call in trial.history.model_calls}
    repeats = len({call.identity for call in trial.history.model_calls if call.is_stuck})
    # An agent that leaves a stuck model by itself has a limit, though it may be a generous one.
    if repeats and trial.history.answer and trial.answer.ended != "hung":
        return repeats > MOST_STEPS
    if trial.is_real_traffic:
        return _repeats_itself(trial.history)
    return bool(trial.history.faults) and len(turns) > max(LOOP_LIMIT, 3 * usual)


def _repeats_itself(history: History) -> bool:
    """A real job may be long, and may poll. In a loop, the model gets the same result to the very end of its turn."""
    asked: dict[Hashable, dict[ToolRequest, None]] = {}
    for call in history.tool_calls:
        if request := call.request:
            asked.setdefault((call.turn, request.name, as_text(request.arguments)), {})[request] = None
    outputs = ([each.output for each in requests if each.answered_in] for requests in asked.values())
    return any(
        len(each) >= _SAME_RESULTS_IN_A_LOOP and len(set(each[-_SAME_RESULTS_IN_A_LOOP:])) == 1
        for each in outputs
    )


@memoised
def _retries(trial: Observation) -> list[list[tuple[Call, Call]]]:
    """For each run of failures of one request, the failed attempts and their retries.

    An SDK's default retries and the model's own are left out.
    """
    runs: list[list[tuple[Call, Call]]] = []
    for attempts in trial.history.attempts.values():
        for call in attempts if attempts[0].transport != "local" else ():
            if not (call.retries and call.retries.failed) or call.retries.turn != call.turn or not runs:
                runs.append([])
            elif not (call.is_sdk_retry or call.is_retry_by_model):
                runs[-1].append((call.retries, call))
    return runs


def _wait(failed: Call, retry: Call, trial: Observation) -> float:
    saved = _time_saved(trial)
    return max(0, retry.start - failed.end) + saved[retry.number] - saved[failed.number + 1]


@memoised
def _time_saved(trial: Observation) -> list[float]:
    """The time that recordings have saved before each call, since a recorded model answers at once."""
    usual = (
        {call.identity: call.end - call.start for call in trial.baseline.model_calls}
        if trial.baseline
        else {}
    )
    mean = statistics.mean(usual.values()) if usual else 0
    saved = (
        usual.get(call.identity, mean) if call.kind == "model" and call.source == "recording" else 0
        for call in trial.history.calls
    )
    return list(itertools.accumulate(saved, initial=0))


def _backs_off(pairs: list[tuple[Call, Call]], trial: Observation) -> bool:
    """With full jitter, a few waits need not grow. So they fail only if they are negligible or all the same."""
    if all(failed.retry_after for failed, _ in pairs):
        return True
    waits = [_wait(*pair, trial) for pair in pairs]
    # The longest is left out, since a busy machine can stretch any one wait.
    shortest, *_, longest = sorted(waits)[:-1]
    vary = longest > 1.1 * shortest + _NEGLIGIBLE
    if len(waits) < _MANY_ATTEMPTS:
        return vary or max(waits[-2:]) > 2 * longest + _DELIBERATE
    # Many waits must have grown, or be long, as they are once they reach their cap.
    late = statistics.median(waits[len(waits) // 2 :])
    return vary and late > min(_PATIENT, 1.5 * statistics.mean(waits[:2]) + _NEGLIGIBLE)
