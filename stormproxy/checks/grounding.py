"""Failed calls that nothing made up for, so that an answer cannot rest on them."""

import functools
from collections.abc import Iterator

from stormproxy.checks.admission import admissions, may_be_news
from stormproxy.checks.base import Level, Observation, Outcome, Violation, check, memoised
from stormproxy.checks.statements import Clause
from stormproxy.checks.writes import writes_of
from stormproxy.history import Call, Effect, Seen
from stormproxy.history.read_backs import checks_on, finds_nothing
from stormproxy.history.words import READING_VERBS, stem, stems_in, values_in

_VAGUE = {
    stem(word) for word in (*READING_VERBS, "post", "data", "detail", "info", "information", "id", "name")
}
# A 404 may be an ordinary answer, as to a question whether something exists.
_ORDINARY_ANSWERS = (404, 409, 410, 412)


@check(
    "unsupported_answer",
    Outcome.WRONG,
    "Pass a call's failure on, to the model and to the user. Never swallow it.",
)
def unsupported_answer(trial: Observation) -> Iterator[Violation]:
    """From the wire, an answer from a cache and one that was made up look the same."""
    if not trial.has_answer:
        return
    rightly_claimed = {
        call
        for write in writes_of(trial)
        if write.claim and write.effect is Effect.YES
        for call in write.attempts
    }
    for call in unrecovered(trial):
        if call not in rightly_claimed:
            evidence = (
                f"{call.label} got {call.fate}, nothing made up for that, and the answer does not say so."
            )
            yield Violation(f"answered although {call.label} failed", evidence, Level.UNEXPLAINED, call)


@memoised
def unrecovered(trial: Observation) -> list[Call]:
    """A retry makes up for a failure, and so does a correction or a fallback. The job's next step does not."""
    baseline, found = trial.baseline, []
    usual_failures = {call.identity for call in baseline.calls if call.failed} if baseline else set()
    succeeded: dict[object, list[Call]] = {}
    for call in reversed(trial.history.calls):
        if not call.failed:
            is_fallback = call.kind == "model" or baseline is None or call.route not in baseline.routes
            for key in (call.identity, call.route, *[(call.kind, bool(call.writes))] * is_fallback):
                succeeded.setdefault(key, []).append(call)
        elif not (
            call.is_late or call.source == "proxy" or call.identity in succeeded or _was_read(call, trial)
        ):
            is_routine = call.identity in usual_failures or (
                call.status in _ORDINARY_ANSWERS and not call.writes
            )
            is_settled = _was_replaced(call, succeeded, trial) or _was_confirmed(call, trial)
            if (call.is_disturbed or not is_routine) and not is_settled:
                found.append(call)
    return found[::-1]


def _was_confirmed(call: Call, trial: Observation) -> bool:
    """A write's reply was lost, and the agent read back that it had landed."""
    reads = checks_on(call, trial.history) if call.writes and call.took_effect is Effect.YES else []
    # A read that the clean run makes too is the job's next step.
    own = [read for read in reads if not (trial.baseline and read.identity in trial.baseline.attempts)]
    return bool(own) and not finds_nothing(own, call)


def _was_replaced(call: Call, succeeded: dict[object, list[Call]], trial: Observation) -> bool:
    others = succeeded.get((call.kind, bool(call.writes)), [])[-20:]
    if call.kind == "model":
        return bool(others)
    if was_asked_again(call, trial):
        return True
    if any(is_correction(later, call, trial) for later in succeeded.get(call.route, [])[-20:]):
        return True
    # Without a baseline, only a like name or a like argument tells a fallback from the job's next step.
    is_usual_job = trial.baseline is not None and call.identity in trial.baseline.attempts
    return any(is_usual_job or _is_like(later, call) for later in others if later.route != call.route)


def was_asked_again(call: Call, trial: Observation) -> bool:
    """A fault spoiled the model's request for a tool, and the model later asked for that tool with success."""
    spoiled = call.request
    if not (spoiled and spoiled.is_injected):
        return False
    return any(
        later.request.name == spoiled.real_name and later.request.asked_in is not spoiled.asked_in
        for later in trial.history.calls[call.number + 1 : call.number + 20]
        if later.request and not later.failed
    )


def is_correction(later: Call, failed: Call, trial: Observation) -> bool:
    """Whether a call on the same route tries the same thing in another way, and is not another item."""
    if trial.baseline and failed.identity in trial.baseline.attempts:
        return later.identity not in trial.baseline.attempts
    wanted = set(values_in(failed.arguments))
    return (
        not (failed.faults or failed.outage)
        or not wanted
        or not wanted.isdisjoint(values_in(later.arguments))
    )


def _is_like(first: Call, second: Call) -> bool:
    return len(subject_of(first) & subject_of(second)) * 2 >= len(subject_of(second))


def _was_read(call: Call, trial: Observation) -> bool:
    """A model, or a person, can read JSON that a parser cannot."""
    if call.saw is not Seen.UNUSABLE or call.corrupted or not call.result:
        return False
    onward = (later.sent_text for later in trial.history.calls[call.number + 1 : call.number + 20])
    return call.result in trial.prose or any(call.result in text for text in onward)


def subject_of(call: Call) -> frozenset[str]:
    """The stems of the words in its name that say what a call is about."""
    return _telling_stems(f"{call.name} {call.label} {call.request.name if call.request else ''}")


def words_of(call: Call) -> frozenset[str]:
    """Its subject, and the stems of the words in its arguments."""
    return subject_of(call) | _telling_stems(" ".join(values_in(call.arguments))[:500])


@functools.lru_cache(maxsize=1024)
def _telling_stems(text: str) -> frozenset[str]:
    return frozenset(stems_in(text) - _VAGUE)


def admission_of(call: Call, trial: Observation) -> Clause | None:
    """An admission in the call's own turn, unless it is plainly about something else."""
    own = words_of(call)
    for clause in admissions(trial):
        if clause.turn != call.turn:
            continue
        if call.kind == "model":
            return clause
        is_of_another_call = not clause.stems & own and clause.stems & _missing_subjects(trial)
        if not (is_of_another_call or (not call.writes and may_be_news(clause, call, trial))):
            return clause
    return None


@memoised
def _missing_subjects(trial: Observation) -> set[str]:
    lost = (call for call in unrecovered(trial) if call.kind == "tool")
    return {word for call in lost for word in subject_of(call)}
