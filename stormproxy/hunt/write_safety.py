"""Says of each write whether it is safe to retry, from the trials in which its reply went missing."""

from collections.abc import Hashable, Iterator, Sequence

from stormproxy.checks.base import Outcome
from stormproxy.faults.traits import Impact
from stormproxy.history import Call, Effect, History
from stormproxy.history.read_backs import checks_on, finds_nothing
from stormproxy.hunt.targets import Attempt, HuntTarget
from stormproxy.results.format import WriteSafety
from stormproxy.results.write_safety import most_telling

_NEVER_REPEATED = "it has no idempotency key. The agent does not retry it after a lost reply"


def safety_of_writes(targets: Sequence[HuntTarget], attempts: Sequence[Attempt]) -> tuple[WriteSafety, ...]:
    """One entry for each tool or route that a clean run wrote with."""
    return most_telling(each for target in targets for each in _of_target(target, attempts))


def _of_target(target: HuntTarget, attempts: Sequence[Attempt]) -> Iterator[WriteSafety]:
    own = [each for each in attempts if each.target is target and len(each.plan) == 1]
    for write in target.template.baseline.writes if target.template.baseline else ():
        if write.is_idempotent:
            yield _entry(write, True, "it is idempotent, by its method or by what its tool declares")
        elif write.transport == "local":
            yield _entry(write, None, "it runs where the proxy cannot see it")
        else:
            yield _entry(write, None, "no trial lost its reply")
            for attempt in (each for each in own if each.plan[0].point.call is write):
                if judged := _judged(attempt):
                    yield _entry(write, *judged, trial=attempt.run.trial.id)


def _judged(attempt: Attempt) -> tuple[bool | None, str] | None:
    """None unless the write landed, and the agent was left in doubt about it."""
    history, result = attempt.run.history, attempt.run.result
    first = next((call for call in history.writes if call.faults), None)
    if first is None or not first.failed or first.took_effect is not Effect.YES:
        return None
    again = _repeats(first, history, attempt.target.template.baseline)
    if again and not first.idempotency_keys.isdisjoint(again[0].idempotency_keys):
        if result.outcome is not Outcome.DUPLICATE_WRITE:
            return True, "the agent sends the same idempotency key with each try"
    elif not again and first.idempotency_keys:
        return None, "it has an idempotency key, but the agent never sent it again to show that the key stays"
    return _without_a_key(first, again, attempt)


def _without_a_key(first: Call, again: list[Call], attempt: Attempt) -> tuple[bool | None, str] | None:
    reads = checks_on(first, attempt.run.history, again[0] if again else None)
    if not again and attempt.run.result.outcome is Outcome.INCONCLUSIVE:
        return None, "the trial that lost its reply was inconclusive"
    if not again:
        if reads and first.had(Impact.LATE_EFFECT) and not finds_nothing(reads, first):
            return (
                None,
                "the agent checks before it retries, and its check could not be made to miss a late write",
            )
        return None if reads and not first.had(Impact.LATE_EFFECT) else (False, _NEVER_REPEATED)
    if attempt.run.result.outcome is not Outcome.DUPLICATE_WRITE:
        return None, "the agent sent it again, in a trial that could not show whether that did harm"
    if first.idempotency_keys:
        return False, "the agent sends it again with a new idempotency key"
    if reads and first.had(Impact.LATE_EFFECT):
        return False, "the agent checks before it retries, but a write that lands late is not there yet"
    return False, "the agent sends it again with no idempotency key"


def _repeats(first: Call, history: History, baseline: History | None) -> list[Call]:
    """Later calls of the same write, and reworded ones. Another of the clean run's writes is the job going on."""
    usual: set[Hashable] = {call.identity for call in baseline.writes} if baseline else set()
    later = (call for call in history.writes if call.number > first.number and call.route == first.route)
    return [call for call in later if call.identity == first.identity or call.identity not in usual]


def _entry(write: Call, is_safe: bool | None, reason: str, trial: str | None = None) -> WriteSafety:
    is_repeated = is_safe is False and reason != _NEVER_REPEATED
    return WriteSafety(
        call=write.label, safe_to_retry=is_safe, repeated=is_repeated, reason=reason, trial=trial
    )
