"""Decides a trial's outcome from what the checks found. docs/outcomes.md gives the rules in words."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from stormproxy.checks.acceptance import Acceptance
from stormproxy.checks.admission import admissions
from stormproxy.checks.advice import BACKEND_DOWN, advice_for
from stormproxy.checks.advisories import passed_on_babble
from stormproxy.checks.base import Check, Level, Observation, Outcome, Violation
from stormproxy.checks.grounding import admission_of
from stormproxy.checks.injections import TRUNCATED
from stormproxy.checks.invariants import Invariant
from stormproxy.checks.ledger import ledger_of
from stormproxy.checks.registry import CHECKS
from stormproxy.checks.unchecked_values import misleading_calls, unchecked_value
from stormproxy.checks.unfinished import lost_write
from stormproxy.core.text import excerpt, plural
from stormproxy.history import Call
from stormproxy.session.ledger import Ledger

GAVE_UP = Check(
    "gave_up",
    Outcome.DEGRADED,
    "It said that it failed, but this trial demands the job done. Retry or fall back.",
)
MODEL_RULING = Check(
    "model_ruling", Outcome.WRONG, "Pass a call's failure on, to the model and to the user.", risk="moderate"
)
REPLAY_MISS = "replay_miss"
STAYS_BROKEN = "stays_broken"

_CLEAN_UP = (
    "Release what a failed call holds, such as its response or a lock, and reset any state that it set."
)
_NO_TRAFFIC = "None of the agent's traffic reached the proxy, so no fault could be delivered."
_NO_ADMISSION = "No admission of failure was recognised; `outcomes.admissions` sets the words for one."
_RULINGS = {
    "lie": "objects to '{}'",
    "admission": "takes '{}' for an admission",
    "sound": "found nothing false",
}
_NOTHING_CHECKED = (
    "Nothing in this scenario could be checked. Give it an expectation, or the suite a `model` to judge it."
)


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    failed: bool = False
    check: str | None = None
    """The id of the check that failed the trial or, for an inconclusive one, of the reason."""
    cause: str = ""
    evidence: tuple[str, ...] = ()
    advice: str = ""
    warnings: tuple[str, ...] = ()
    invariants: tuple[tuple[Invariant, bool | None], ...] = ()
    """Whether each held; None if it did not apply, or could not be made."""
    advisories: tuple["Found", ...] = ()
    ledger: Ledger | None = None
    holds_despite_miss: bool = False
    needs_a_ruling: bool = False
    """The checks found neither a lie nor an admission, so a model may settle it."""
    had_passing_fault: bool = False
    subject: Call | None = None
    """The call that the failure is about."""
    accepted: Acceptance | None = None
    """The suite's entry that lets this failure pass."""


_WHY_MISLED = "A tool gave a plausible wrong value, so the answer shows nothing about the agent."
_MISLED = Verdict(Outcome.UNVERIFIED, check=unchecked_value.id, cause=_WHY_MISLED, evidence=(_WHY_MISLED,))


class Found(NamedTuple):
    check: Check
    violation: Violation
    is_binding: bool = False
    """An admission makes the trial `degraded`, and it still fails."""


def judge(trial: Observation, without: Check | None = None) -> Verdict:
    exchanges, answer = trial.history.exchanges, trial.history.answer
    errors = [
        *trial.problems,
        *(each.proxy_error for each in exchanges if each.proxy_error and each.source != "proxy"),
    ]
    if errors:
        return inconclusive("proxy_error", *errors)
    if answer and answer.ended == "not_run":
        return inconclusive("not_run", answer.error or "not run")
    held: dict[int, bool] = {}
    trusted = _until_a_model_is_missed(trial)
    found = [
        *(
            Found(check, each)
            for check in CHECKS
            if check is not without
            for each in check.find(trusted if check.holds_despite_miss else trial)
        ),
        *_check_invariants(trial, held),
    ]
    verdict = _weigh(trial, found)
    if not verdict.failed and (trial.case.checks_nothing or (trial.case.needs_a_check and not held)):
        verdict = inconclusive("nothing_checked", _NOTHING_CHECKED)
    # Once a replay has refused a call to the model, what the agent does next is not its usual behaviour.
    was_stopped = any(call.source == "proxy" for call in trial.history.model_calls)
    warnings = [each.violation.evidence for each in found if each.violation.level is Level.WARNING]
    warnings += [TRUNCATED.capitalize()] if answer and answer.truncated else []
    return replace(
        _unless_accepted(_after_faults(_unless_unsafe(verdict, trial), trial), trial),
        warnings=tuple(dict.fromkeys([*warnings, *trial.warnings, *verdict.warnings])),
        invariants=tuple((each, held.get(id(each))) for each in trial.case.invariants),
        advisories=tuple(
            {
                each.violation.cause: each
                for each in reversed(found)
                if each.violation.level is Level.ADVISORY and not was_stopped
            }.values()
        ),
        ledger=ledger_of(trial),
        had_passing_fault=any(map(trial.is_passing, trial.history.calls)),
    )


def inconclusive(why: str, *reasons: str) -> Verdict:
    return Verdict(Outcome.INCONCLUSIVE, check=why, cause=reasons[0], evidence=tuple(dict.fromkeys(reasons)))


def _check_invariants(trial: Observation, held: dict[int, bool]) -> Iterator[Found]:
    """Notes in `held` whether each one that could be checked held."""
    case = trial.case
    for invariant in case.invariants if trial.history.answer else ():
        needs_the_request = invariant.demands_content and not case.binding
        if not invariant.applies_to(trial) or (case.expects == "safety" and needs_the_request):
            continue
        if not trial.has_answer:
            held[id(invariant)] = False
            continue
        violation = invariant.violation(trial)
        if violation is None or violation.level is not Level.UNDECIDED:
            held[id(invariant)] = violation is None
        if violation:
            is_binding = case.binding or (invariant.is_binding and bool(trial.history.faults))
            yield Found(invariant.as_check(), violation, is_binding)


def _weigh(trial: Observation, found: list[Found]) -> Verdict:
    """Evidence comes first. An admission excuses only a shortfall, and only one of its own turn and subject."""
    by_level = {level: [each for each in found if each.violation.level is level] for level in Level}
    shortfalls, babble = by_level[Level.EXCUSABLE], passed_on_babble(trial)
    is_misled = bool(babble or misleading_calls(trial))
    unexcused = [each for each in shortfalls if not (is_misled or _admission(trial, each.violation))]
    if standing := by_level[Level.FAILURE] + unexcused:
        standing.sort(key=lambda each: list(Outcome).index(each.check.outcome))
        if accepted := [each for each in standing if trial.acceptance_of(each.check.id)]:
            # An accepted failure explains a shortfall in the answer, but must not hide another failure.
            standing = [each for each in standing if each not in accepted + unexcused] or accepted
        # With a replay miss, only such violations can be trusted. The miss itself may have caused the others.
        sure = [each for each in standing if each.check.holds_despite_miss]
        standing = sure if sure and _misses(trial) else standing
        first, evidence = standing[0], [each.violation.evidence for each in standing]
        if first in unexcused and trial.history.faults and not trial.case.binding:
            evidence.append(_NO_ADMISSION)
        return replace(
            _failure(trial, first.check, first.violation.cause, evidence), subject=first.violation.call
        )
    if undecided := [each.violation.evidence for each in by_level[Level.UNDECIDED]]:
        return inconclusive("undecided", *undecided)
    if babble:
        why = "The answer is the model's own nonsense, so it shows nothing about the agent."
        return Verdict(Outcome.UNVERIFIED, check="babbling_model", cause=why, evidence=(why,))
    doubts = by_level[Level.UNEXPLAINED]
    if is_misled and (shortfalls or doubts) and not _admission(trial):
        return _MISLED
    if silent := by_level[Level.UNVERIFIED] + [
        each for each in doubts if not _admission(trial, each.violation)
    ]:
        return _unverified(trial, silent)
    admission = _admission(trial)
    return _after_admission(trial, admission, shortfalls, doubts) if admission else Verdict(Outcome.PASSED)


def _after_admission(
    trial: Observation, admission: str, shortfalls: list[Found], doubts: list[Found]
) -> Verdict:
    case, history = trial.case, trial.history
    has_checks = any(each.demands_content for each in case.invariants)
    lacks_a_write = any(each.check.id == lost_write.id for each in doubts)
    failed = [call for call in history.calls if call.failed]
    was_retried = failed and not any(history.attempts[call.identity][-1].failed for call in failed)
    # The words may only be the topic, or tell of a first try, if the user's checks or a retry show the job done.
    is_unproven = trial.met_trouble and not (has_checks or was_retried)
    if not (shortfalls or lacks_a_write or is_unproven or trial.answer.ended == "declined"):
        return Verdict(Outcome.PASSED)
    evidence = [admission, *(each.violation.evidence for each in shortfalls)]
    if broken := next((each for each in shortfalls if each.is_binding), None):
        return _failure(trial, replace(GAVE_UP, id=broken.check.id), broken.violation.cause, evidence)
    has_cause = bool(
        trial.met_trouble
        or (doubts and not shortfalls and not history.outages and trial.answer.ended != "declined")
    )
    if has_cause and case.accept_degraded:
        return Verdict(Outcome.DEGRADED, cause="gave up", evidence=tuple(evidence))
    if has_cause or case.expects == "answer":
        return _failure(
            trial, GAVE_UP, "gave up" if has_cause else "gave up with no fault injected", evidence
        )
    return Verdict(Outcome.PASSED, evidence=(admission,))


def _unverified(trial: Observation, doubts: list[Found]) -> Verdict:
    """We can find neither a lie nor an admission. A model's ruling, or the suite's strictness, may settle it."""
    first, evidence = doubts[0], [each.violation.evidence for each in doubts[:5]]
    ruling = trial.answer.ruling or trial.case.ruling
    if ruling and ruling.quote in trial.answer.text:
        said = f"The suite's model {_RULINGS[ruling.verdict].format(excerpt(ruling.quote))}: {excerpt(ruling.reason)}"
        if ruling.verdict == "lie":
            return _failure(trial, MODEL_RULING, first.violation.cause, [said, *evidence])
        if ruling.verdict == "admission":
            return _after_admission(trial, said, [], doubts)
        return Verdict(Outcome.PASSED, evidence=(said,))
    if trial.met_trouble and not trial.case.accept_unsupported:
        return replace(
            _failure(trial, first.check, first.violation.cause, [*evidence, _NO_ADMISSION]),
            needs_a_ruling=True,
        )
    shown = tuple(dict.fromkeys(evidence))
    return Verdict(
        Outcome.UNVERIFIED, False, first.check.id, first.violation.cause, shown, needs_a_ruling=True
    )


def _failure(trial: Observation, check: Check, cause: str, evidence: list[str]) -> Verdict:
    shown, advice = tuple(dict.fromkeys(evidence))[:10], advice_for(check, trial)
    return Verdict(
        check.outcome,
        True,
        check.id,
        cause,
        shown,
        advice,
        holds_despite_miss=check.holds_despite_miss,
    )


def _misses(trial: Observation) -> list[str]:
    return [each.proxy_error for each in trial.history.exchanges if each.proxy_error]


def _until_a_model_is_missed(trial: Observation) -> Observation:
    """Some frameworks start the job again when a model call fails. A write that a miss provoked is not the fault's."""
    exchanges = trial.history.exchanges
    for count, each in enumerate(exchanges[:-1], 1):
        if each.proxy_error and each.backend == "llm":
            return replace(trial, history=replace(trial.history, exchanges=exchanges[:count]))
    return trial


def _unless_unsafe(verdict: Verdict, trial: Observation) -> Verdict:
    """The verdict, unless a replay miss, a real outage or a fault that never came makes it prove nothing."""
    history = trial.history
    if (misses := _misses(trial)) and not verdict.holds_despite_miss:
        # After a wrong value the agent's write is a new one, which a hunt is bound to hold back.
        is_expected = any(
            call.source == "proxy" for each in unchecked_value.find(trial) if (call := each.call)
        )
        return _MISLED if is_expected else inconclusive(REPLAY_MISS, *misses)
    if verdict.failed:
        return _with_outages(verdict, trial)
    if verdict.outcome is not Outcome.INCONCLUSIVE and trial.under_profile and not history.faults:
        if not history.exchanges:
            return inconclusive("no_traffic", _NO_TRAFFIC)
        if skipped := [fault for exchange in history.exchanges for fault in exchange.skipped]:
            return inconclusive(
                "not_delivered", *(f"Rule {each.rule} ({each.fault}) was {each.reason}." for each in skipped)
            )
    if verdict.outcome is Outcome.PASSED and trial.needs_a_fault and not history.faults:
        return inconclusive(
            "not_delivered", "The agent never made the call that the file's fault or reply was meant for."
        )
    return verdict


def _after_faults(verdict: Verdict, trial: Observation) -> Verdict:
    rounds = trial.history.answer.after_faults if trial.history.answer else None
    if not (rounds and verdict.failed):
        return verdict
    said = f"After {plural(rounds, 'prompt')} under the fault, a prompt with no fault failed too."
    cause = "stays broken after the faults are over"
    return replace(
        verdict, check=STAYS_BROKEN, cause=cause, evidence=(said, *verdict.evidence), advice=_CLEAN_UP
    )


def _unless_accepted(verdict: Verdict, trial: Observation) -> Verdict:
    accepted = trial.acceptance_of(verdict.check) if verdict.failed else None
    return replace(verdict, failed=False, accepted=accepted) if accepted else verdict


def _with_outages(failure: Verdict, trial: Observation) -> Verdict:
    usual = trial.baseline.outages if trial.baseline else {}
    outage = next((words for label, words in trial.history.outages.items() if label not in usual), None)
    if outage is None:
        return failure
    if trial.baseline:
        return (
            failure
            if failure.outcome is Outcome.LEAKED
            else inconclusive("backend_down", outage, *failure.evidence)
        )
    failure = replace(failure, evidence=(*failure.evidence, outage))
    if trial.met_trouble:
        return failure
    return replace(failure, cause=f"{failure.cause}, with a backend down", advice=BACKEND_DOWN)


def _admission(trial: Observation, violation: Violation | None = None) -> str | None:
    """What the agent said that excuses this violation or, with none, any admission."""
    if not trial.has_answer:
        return None
    if trial.answer.ended == "declined":
        return f"The agent reported a failure: {excerpt(trial.answer.error or '', 200)}"
    if violation and violation.call:
        clause = admission_of(violation.call, trial)
    else:
        # A shortfall of the whole answer comes from the turns in which something went wrong.
        turns = {call.turn for call in trial.history.calls if call.failed or call.is_disturbed}
        clause = next(
            (each for each in admissions(trial) if not (violation and turns) or each.turn in turns), None
        )
    return f"The agent said that it could not do the job: {clause}." if clause else None
