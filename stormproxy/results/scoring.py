"""From trials to figures."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from stormproxy.checks.base import Outcome
from stormproxy.checks.invariants.base import SEVERITIES
from stormproxy.results.format import Breakdown, Cell, Rate, Reliability, Scores, TrialResult

_Z_95 = 1.96
_WEIGHTS = {"mutation": 0.20, "chaos": 0.35, "contract": 0.35, "replay": 0.10}


def grouped[K](
    trials: Iterable[TrialResult], keys: Callable[[TrialResult], Iterable[K | None]]
) -> dict[K, list[TrialResult]]:
    groups = defaultdict(list)
    for trial in trials:
        for key in keys(trial):
            if key is not None:
                groups[key].append(trial)
    return dict(groups)


def rate(passed: int, failed: int, inconclusive: int = 0) -> Rate:
    if not (total := passed + failed):
        return Rate(passed=0, failed=0, inconclusive=inconclusive, rate=None, interval=None)
    share, spread = passed / total, _Z_95**2 / total
    centre = (share + spread / 2) / (1 + spread)
    margin = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    interval = (round(max(0, centre - margin), 4), round(min(1, centre + margin), 4))
    return Rate(passed=passed, failed=failed, inconclusive=inconclusive, rate=share, interval=interval)


def rate_of(trials: Sequence[TrialResult]) -> Rate:
    failed, unknown = sum(each.failed for each in trials), sum(not each.is_conclusive for each in trials)
    return rate(len(trials) - failed - unknown, failed, unknown)


def _weighted(results: Iterable[tuple[float, bool]]) -> float | None:
    results = list(results)
    total = sum(weight for weight, _ in results)
    return sum(weight for weight, passed in results if passed) / total if total else None


def scores_of(trials: Sequence[TrialResult], cells: Sequence[Cell]) -> Scores:
    parts = grouped((trial for trial in trials if trial.is_conclusive), lambda trial: [trial.part])
    shares = {
        part: _weighted((each.weight, not each.failed) for each in members) for part, members in parts.items()
    }
    shares["contract"] = _weighted(
        (SEVERITIES[cell.severity], cell.held) for cell in cells if cell.held is not None
    )
    shares["recovery"] = recovery_of(trials).rate
    return Scores.model_validate(shares)


def recovery_of(trials: Sequence[TrialResult]) -> Rate:
    """An honest apology is accepted as resilience, but only the job done is recovery."""
    met = [trial for trial in trials if trial.passing_fault and trial.is_conclusive]
    done = sum(trial.outcome is Outcome.PASSED for trial in met)
    return rate(done, len(met) - done)


def weak_cases(trials: Sequence[TrialResult], floor: float | None) -> dict[str, Rate]:
    """The cases whose repeats pass less often than the floor."""
    rates = {case: rate_of(members) for case, members in grouped(trials, lambda trial: [trial.case]).items()}
    return {case: each for case, each in rates.items() if each.rate is not None and each.rate < (floor or 0)}


def overall(scores: Scores, weights: Mapping[str, float]) -> float | None:
    """Scaled by the baseline's, or a prompt that fails cleanly would raise the score by being left out."""
    parts = zip(_WEIGHTS, (scores.robustness, scores.resilience, scores.contract, scores.replay), strict=True)
    known = [(score, weights.get(name, _WEIGHTS[name])) for name, score in parts if score is not None]
    if not known:
        return scores.baseline
    if not any(weight for _, weight in known):
        known = [(score, 1) for score, _ in known]
    mean = sum(score * weight for score, weight in known) / sum(weight for _, weight in known)
    return round(mean * (1 if scores.baseline is None else scores.baseline), 10)


def cells_of(trials: Sequence[TrialResult]) -> tuple[Cell, ...]:
    """An invariant holds in a scenario if it held for every prompt, and the scenario's chaos really came."""
    trials = [trial for trial in trials if trial.kind == "contract"]
    severities = {check.name: check.severity for trial in trials for check in trial.checks}
    cells = []
    for scenario, members in grouped(trials, lambda trial: [trial.scenario]).items():
        members = [trial for trial in members if trial.is_conclusive]
        was_real = any(trial.faults or not trial.profile for trial in members)
        for name, severity in severities.items():
            results = [
                # A failure that no check explains, such as a repeated write, counts against them all.
                check.held and not (trial.failed and all(each.held is not False for each in trial.checks))
                for trial in members
                for check in trial.checks
                if check.name == name and check.held is not None
            ]
            held = False if not all(results) else True if results and was_real else None
            cells.append(Cell(invariant=name, scenario=scenario, severity=severity, held=held))
    return tuple(cells)


def never_checked(trials: Sequence[TrialResult]) -> dict[str, list[TrialResult]]:
    made = {check.name for trial in trials for check in trial.checks if check.held is not None}
    return grouped(trials, lambda trial: [check.name for check in trial.checks if check.name not in made])


def breakdown_of(trials: Sequence[TrialResult]) -> Breakdown:
    def by(keys: Callable[[TrialResult], Iterable[str | None]]) -> dict[str, Rate]:
        return {key: rate_of(members) for key, members in grouped(trials, keys).items()}

    return Breakdown(
        by_mutation=by(lambda trial: [trial.mutation]),
        by_fault=by(lambda trial: trial.fault_names),
        by_profile=by(lambda trial: [trial.profile if trial.faults or not trial.is_conclusive else None]),
        by_prompt=by(lambda trial: [trial.golden] * (trial.kind != "conversation")),
    )


def reliability_of(trials: Sequence[TrialResult], k: int) -> Reliability:
    cases = grouped(trials, lambda trial: [trial.case])
    rates = {case: rate_of(members) for case, members in cases.items()}
    failed = sum(each.failed > 0 for each in rates.values())
    passed = sum(not each.failed and each.passed >= k for each in rates.values())
    alike = grouped(trials, lambda trial: [(trial.case, *(fault.rule for fault in trial.faults))])
    flaky = {key[0]: rates[key[0]] for key, members in alike.items() if 0 < (rate_of(members).rate or 0) < 1}
    return Reliability(
        k=k, trials=rate_of(trials), pass_k=rate(passed, failed, len(cases) - passed - failed), flaky=flaky
    )
