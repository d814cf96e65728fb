"""From trials to scores, findings and a verdict."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from stormproxy.checks.history import Outcome
from stormproxy.driver.results import Finding, Scores, TrialResult
from stormproxy.network.environment import BYPASS_ADVICE
from stormproxy.rules.counting import Tally

_ROBUSTNESS_WEIGHT = 0.20
_RESILIENCE_WEIGHT = 0.35


def pass_rate(trials: Iterable[TrialResult]) -> float | None:
    counted = [trial for trial in trials if trial.is_conclusive]
    total = sum(trial.weight for trial in counted)
    return sum(trial.weight for trial in counted if not trial.failed) / total if total else None


def scores_of(trials: Sequence[TrialResult]) -> Scores:
    # A trial in which no rule fired was a clean one, and says nothing of resilience.
    clean = (trial for trial in trials if trial.kind != "mutation" and not trial.faults)
    return Scores(
        baseline=pass_rate(clean),
        robustness=pass_rate(trial for trial in trials if trial.kind == "mutation"),
        resilience=pass_rate(trial for trial in trials if trial.faults),
    )


def overall(scores: Scores) -> float | None:
    """Scaled by the baseline's, or a prompt that fails cleanly would raise the score by being left out."""
    parts = [(scores.robustness, _ROBUSTNESS_WEIGHT), (scores.resilience, _RESILIENCE_WEIGHT)]
    known = [(score, weight) for score, weight in parts if score is not None]
    if not known or scores.baseline is None:
        return scores.baseline
    mean = sum(score * weight for score, weight in known) / sum(weight for _, weight in known)
    return round(mean * scores.baseline, 10)


def findings_of(trials: Sequence[TrialResult]) -> tuple[Finding, ...]:
    groups: dict[tuple[Outcome, str], list[TrialResult]] = {}
    for trial in trials:
        if trial.failed:
            cause = f"{trial.cause}, in the baseline" if trial.kind == "baseline" else trial.cause
            groups.setdefault((trial.outcome, cause), []).append(trial)
    findings = [
        Finding(
            outcome=outcome, cause=cause, file=members[0].session, trials=tuple(each.id for each in members)
        )
        for (outcome, cause), members in groups.items()
    ]
    worst_first = [*list(Outcome)[2:], Outcome.DEGRADED]
    return tuple(sorted(findings, key=lambda finding: worst_first.index(finding.outcome)))


def gaps_of(trials: Sequence[TrialResult], tallies: Mapping[str, Iterable[Tally]]) -> list[str]:
    """`tallies` has each requested profile's rules."""
    gaps = [] if any(trial.is_conclusive for trial in trials) else ["No trial was conclusive."]
    for profile, rules in tallies.items():
        ran = [trial for trial in trials if trial.profile == profile]
        if any(trial.faults and trial.is_conclusive for trial in ran):
            continue
        if not ran:
            why = "was not run."
        elif any(trial.faults for trial in ran):
            why = "has no conclusive trial with a fault."
        elif not any(trial.exchanges for trial in ran):
            why = f"delivered no fault: none of the agent's traffic reached the proxy. {BYPASS_ADVICE}"
        else:
            why = " ".join(["delivered no fault.", *(rule.shortfall() for rule in rules)])
            why += " Widen its `match` or `when`, or give chance more tries with --repeat."
        gaps.append(f"Profile {profile} {why}")
    return gaps


def verdict_of(
    trials: Sequence[TrialResult], score: float | None, min_score: float | None, gaps: Sequence[str]
) -> Literal["pass", "fail", "inconclusive"]:
    if (
        any(trial.failed for trial in trials)
        if min_score is None
        else score is not None and score < min_score
    ):
        return "fail"
    return "inconclusive" if gaps or score is None else "pass"
