"""Writes that were made twice."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from stormproxy.checks.base import Level, Observation, Outcome, Violation, check
from stormproxy.faults.traits import Impact
from stormproxy.history import Call, Effect, History
from stormproxy.history.calls import moments
from stormproxy.history.read_backs import checks_on, finds_nothing
from stormproxy.history.verbs import MONEY, groups_of
from stormproxy.history.words import stems_in

_ADVICE = "Make one idempotency key for each write, and send the same one with every retry."


@check("duplicate_write", Outcome.DUPLICATE_WRITE, _ADVICE, holds_despite_miss=True)
def duplicate_write(trial: Observation) -> Iterator[Violation]:
    # A mutated prompt may say the request twice, or not at all.
    if trial.case.expects != "answer" and trial.case.canary is None:
        return
    exact = [sent for sent in _repeats(trial, lambda call: call.identity) if _is_unintended(sent, trial)]
    found = {sent[0].route for sent in exact}
    reworded = [
        sent
        for sent in _repeats(trial, lambda call: call.route)
        if sent[0].route not in found and _is_reworded_repeat(sent, trial)
    ]
    for sent in exact + reworded:
        violation = _violation(sent, trial.history)
        yield _as_it_happened(violation, sent, trial.history) if trial.is_real_traffic else violation


def _as_it_happened(violation: Violation, sent: list[Call], history: History) -> Violation:
    """A trial shows what could go wrong. Real traffic is judged by what did, and has no clean run to show intent."""
    between = history.calls[sent[0].number : sent[-1].number]
    moves_money = any(groups_of(word) & MONEY for word in stems_in(sent[0].name))
    if violation.level is not Level.FAILURE:
        return violation
    if sum(call.source != "fault" or call.took_effect is not Effect.NO for call in sent) < 2:
        why = "A fault kept all but one from the backend."
    elif not (moves_money or any(call.failed for call in between)):
        why = "Nothing failed in between, so the user may have asked for both."
    else:
        return violation
    return replace(violation, evidence=f"{violation.evidence} {why}", level=Level.ADVISORY)


def _violation(sent: list[Call], history: History) -> Violation:
    first, level = sent[0], Level.FAILURE
    how = "with a new idempotency key each time" if first.idempotency_keys else "with no idempotency key"
    verb = "ran" if first.transport in ("local", "function") else "was sent"
    evidence = f"{first.label} {verb} {moments(sent)} {how}; the first got: {first.summary}."
    if not first.writes:
        evidence += " No entry under `tools:` says that it writes; if it does, add one."
        level = Level.WARNING
    elif all(call.took_effect is Effect.NO for call in sent) and sent[-1].is_retry_by_model:
        level = Level.ADVISORY
    elif first.took_effect is Effect.YES and all(map(_was_refused, sent[1:])):
        evidence += " The backend refused the repeat."
        level = Level.ADVISORY
    elif all(_follows_stuck_model(call, history) for call in sent[1:]):
        evidence += " A stuck model asked for each repeat, in a turn of its own."
        level = Level.ADVISORY
    elif first.had(Impact.LATE_EFFECT):
        evidence += " The first landed late"
        evidence += ", so the agent's check did not find it." if checks_on(first, history, sent[1]) else "."
    elif _was_not_found(history, first, sent[1]):
        evidence = (
            f"The agent checked on {first.label} and found nothing, so it sent it again. The write was served from "
            "a recording: the backend must keep the clean run's, and the read must be declared with `writes: false`."
        )
        level = Level.UNDECIDED
    elif all(
        each.took_effect is Effect.NO and _looked_first(history, each, then) for each, then in pairwise(sent)
    ):
        evidence += " The first had no effect, and the agent checked that before it tried again."
        level = Level.ADVISORY
    return Violation(f"{first.name} repeated", evidence, level, first)


def _follows_stuck_model(call: Call, history: History) -> bool:
    """Unlike a call that is made twice in one reply, a call in a later turn may be meant."""
    before = (each for each in reversed(history.calls[: call.number]) if each.kind == "model")
    return next((each.is_stuck for each in before), False)


def _was_refused(call: Call) -> bool:
    """The real backend said no to it, as one does that allows a thing to be created only once."""
    is_real = call.source in ("backend", "agent") and not (call.faults or call.outage or call.is_unsent)
    return is_real and call.failed and not call.may_have_landed


def _repeats(trial: Observation, key: Callable[[Call], Hashable]) -> Iterator[list[Call]]:
    # Some jobs make the same call twice, and only the baseline can say so.
    usual = _unsafe_to_repeat(trial.baseline, key) if trial.baseline else {}
    for identity, attempts in _unsafe_to_repeat(trial.history, key).items():
        if len(sent := _separate_writes(attempts)) > max(1, len(usual.get(identity, ()))):
            yield sent


def _unsafe_to_repeat(history: History, key: Callable[[Call], Hashable]) -> dict[Hashable, list[Call]]:
    groups: dict[Hashable, list[Call]] = {}
    for call in history.tool_calls:
        # Most local tools only read, so one of unknown effect is not worth a warning.
        if (call.writes or (call.writes is None and call.transport != "local")) and not call.is_idempotent:
            groups.setdefault(key(call), []).append(call)
    return groups


def _separate_writes(attempts: Sequence[Call]) -> list[Call]:
    """The attempts that a backend would take for different writes, from the first that may have landed."""
    separate: list[Call] = []
    keys: set[str] = set()
    for call in attempts:
        if keys.isdisjoint(call.idempotency_keys) and (separate or call.may_have_landed):
            separate.append(call)
            keys |= call.idempotency_keys
    return separate


def _is_unintended(sent: list[Call], trial: Observation) -> bool:
    """With no baseline and no fault, only a failed attempt shows that the second was not meant."""
    if trial.is_real_traffic:
        return any(first.failed or first.turn == second.turn for first, second in pairwise(sent))
    return bool(trial.baseline or trial.history.faults or sent[0].failed)


def _is_reworded_repeat(sent: list[Call], trial: Observation) -> bool:
    """A repeat may differ from the first by a reference or in a model's wording, and so may a correction."""
    is_usual = trial.baseline is not None and sent[0].route in trial.baseline.routes
    return is_usual and any(call.is_disturbed and call.took_effect is not Effect.NO for call in sent[:-1])


def _was_not_found(history: History, first: Call, second: Call) -> bool:
    """The write landed only in a recording, and the read that should have shown it did not."""
    is_staged = first.source == "recording" and first.took_effect is Effect.YES and first.failed
    return is_staged and finds_nothing(checks_on(first, history, second), first)


def _looked_first(history: History, first: Call, second: Call) -> bool:
    reads = checks_on(first, history, second)
    # Any other read that it had made before the write too is the job starting over.
    return finds_nothing(reads, first) or any(
        history.attempts[call.identity][0].number > first.number for call in reads
    )
