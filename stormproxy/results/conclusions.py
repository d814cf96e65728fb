"""From trials to findings and a verdict: for one run, or for several shards of one."""

import shlex
from collections.abc import Iterable, Sequence
from typing import Literal

from stormproxy.checks.base import RISKS, Outcome
from stormproxy.core.errors import UserError
from stormproxy.network.environment import BYPASS_ADVICE
from stormproxy.results.format import Advisory, Comparison, Finding, Results, TrialResult
from stormproxy.results.scoring import (
    breakdown_of,
    cells_of,
    grouped,
    never_checked,
    overall,
    reliability_of,
    scores_of,
    weak_cases,
)
from stormproxy.results.shards import added, merged_findings
from stormproxy.results.spending import spending_of
from stormproxy.results.write_safety import most_telling
from stormproxy.rules.counting import RuleStats
from stormproxy.session.stacks import Location

WORST_FIRST = [
    *list(Outcome)[2:-2],
    Outcome.DEGRADED,
    Outcome.UNVERIFIED,
    Outcome.INCONCLUSIVE,
    Outcome.PASSED,
]


def conclude(draft: Results) -> Results:
    trials, gaps = draft.trials, _gaps(draft)
    cells = cells_of(trials)
    scores = scores_of(trials, cells)
    score = overall(scores, draft.weights)
    verdict = _verdict(draft, score, gaps)
    conclusions = {
        "verdict": verdict,
        "score": None if verdict == "inconclusive" else score,
        "scores": scores,
        "gaps": tuple(gaps),
        "findings": _findings(draft),
        "accepted": _accepted(draft),
        "advisories": _advisories(trials),
        "breakdown": breakdown_of(trials),
        "spending": spending_of(trials),
        "contract": cells,
        "reliability": reliability_of(trials, draft.repeat) if draft.repeat > 1 else None,
    }
    return draft.model_copy(update=conclusions)


def add_rule_stats(*sets: Iterable[RuleStats]) -> tuple[RuleStats, ...]:
    totals: dict[str, RuleStats] = {}
    for stats in (stats for rule_stats in sets for stats in rule_stats):
        totals[stats.rule] = stats + totals[stats.rule] if stats.rule in totals else stats
    return tuple(totals.values())


def merge(parts: Sequence[Results]) -> Results:
    """A baseline that several shards ran counts once, at its worst."""
    first = parts[0]
    if len(parts) == 1 and not first.shard:
        return first
    if (
        len({(part.seed, part.suite_digest, part.shard and part.shard[1]) for part in parts}) > 1
        or not first.shard
    ):
        raise UserError(
            "these results are not shards of one run. Give each `--shard I/N` the same suite, seed and N."
        )
    parts = list({part.shard: part for part in sorted(parts, key=lambda part: part.shard or ())}.values())
    copies = grouped((trial for part in parts for trial in part.trials), lambda trial: [trial.id])
    profiles = dict.fromkeys(name for part in parts for name in part.rules)
    present = {part.shard[0] for part in parts if part.shard}
    merged = {
        "shard": None,
        "missing_shards": tuple(index for index in range(1, first.shard[1] + 1) if index not in present),
        "seconds": max(part.seconds for part in parts),
        "notes": tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        "not_run": sum(part.not_run for part in parts),
        "interrupted": any(part.interrupted for part in parts),
        "comparison": None,
        "findings": merged_findings(parts),
        "untested": tuple(dict.fromkeys(gap for part in parts for gap in part.untested)),
        "coverage": added(part.coverage for part in parts),
        "writes": most_telling(each for part in parts for each in part.writes),
        "cost": added(part.cost for part in parts),
        "rules": {name: add_rule_stats(*(part.rules.get(name, ()) for part in parts)) for name in profiles},
        "trials": tuple(
            min(same, key=lambda trial: WORST_FIRST.index(trial.outcome)) for same in copies.values()
        ),
    }
    return conclude(first.model_copy(update=merged))


def compared(results: Results, old: Results, file: str) -> Results:
    def by_case(run: Results) -> dict[tuple[str | None, ...], list[TrialResult]]:
        """Not by id, which shifts when a prompt is added."""
        return grouped(
            run.trials,
            lambda each: [
                (each.kind, each.golden, each.profile, each.scenario, each.mutation and each.prompt)
            ],
        )

    before = {key for key, trials in by_case(old).items() if any(trial.failed for trial in trials)}
    now = by_case(results)
    newly = (trial.id for key, trials in now.items() if key not in before for trial in trials if trial.failed)
    fixed = (
        trials[0].id for key, trials in now.items() if key in before and all(map(_really_passed, trials))
    )
    comparison = Comparison(file=file, score=old.score, newly_failing=tuple(newly), fixed=tuple(fixed))
    return results.model_copy(update={"comparison": comparison})


def _really_passed(trial: TrialResult) -> bool:
    return trial.is_conclusive and not trial.failed and bool(trial.faults or not trial.profile)


def _findings(results: Results) -> tuple[Finding, ...]:
    def cause_of(trial: TrialResult) -> list[tuple[Outcome, str | None, str, Location | None]]:
        cause = trial.cause + ", in the baseline" * (trial.kind == "baseline")
        return [(trial.outcome, trial.check, cause, trial.location)]

    # Older results hold the advice only in their findings.
    advice = {name: finding.advice for finding in results.findings for name in finding.trials}
    # Only a hunt's or a shrinking's findings cannot be made again from the trials.
    confirmed = [finding for finding in results.findings if finding.confirmed]
    given = {name for finding in confirmed for name in finding.trials}
    rest = (each for each in results.trials if each.failed and each.id not in given)
    findings = confirmed + [
        Finding(
            outcome=outcome,
            check=check,
            cause=cause,
            advice=members[0].advice or advice.get(members[0].id, ""),
            command=shlex.join([*results.command, "--only", members[0].id]) if results.command else "",
            file=members[0].session,
            location=location,
            library_location=members[0].library_location,
            trials=tuple(each.id for each in members),
        )
        for (outcome, check, cause, location), members in grouped(rest, cause_of).items()
    ]
    risks = {trial.id: trial.risk for trial in results.trials}
    findings = [
        each.model_copy(
            update={"risk": max((risks.get(name, "benign") for name in each.trials), key=RISKS.index)}
        )
        for each in findings
    ]
    return tuple(
        sorted(findings, key=lambda each: (-RISKS.index(each.risk), WORST_FIRST.index(each.outcome)))
    )


def _accepted(results: Results) -> tuple[Finding, ...]:
    groups = grouped(results.trials, lambda each: [each.accepted_by and (each.accepted_by, each.location)])
    return tuple(
        Finding(
            **members[0].model_dump(include={"outcome", "check", "cause", "advice", "risk"}),
            file=members[0].session,
            trials=tuple(each.id for each in members),
            location=members[0].location,
            reason=results.accept.get(members[0].accepted_by or ""),
        )
        for members in groups.values()
    )


def _gaps(results: Results) -> list[str]:
    gaps = ["The run was interrupted."] if results.interrupted else []
    gaps += results.untested
    gaps += ["This is only a plan, and no fault was tried."] if results.plan else []
    gaps += [f"The results of shard {index} are missing." for index in results.missing_shards]
    gaps += (
        [] if any(trial.is_conclusive for trial in results.trials) else [f"No {results.unit} was conclusive."]
    )
    for name, trials in never_checked(results.trials).items():
        if not any(trial.is_conclusive for trial in trials):
            gaps.append(f"Check '{name}' was never made. {trials[0].cause}")
    by_profile = grouped(results.trials, lambda trial: [trial.profile])
    for profile, rules in results.rules.items():
        ran = by_profile.get(profile, [])
        if any(trial.tested_a_fault for trial in ran):
            continue
        if not ran:
            why = "was not run."
        elif any(trial.faults and trial.outcome is Outcome.UNVERIFIED for trial in ran):
            why = "left every answer unverified. Give the suite an invariant, or a `model` to rule on them."
        elif any(trial.faults for trial in ran):
            why = "has no conclusive trial with a fault."
        elif not any(trial.exchanges for trial in ran):
            why = f"delivered no fault: none of the agent's traffic reached the proxy. {BYPASS_ADVICE}"
        else:
            unseen = [rule for rule in rules if rule.unseen_tool and not rule.matched]
            why = " ".join(["delivered no fault.", *(rule.shortfall() for rule in unseen[:1] or rules)])
            why += " Widen its `match` or `when`, or give chance more tries with --repeat." * (not unseen)
        gaps.append(f"Profile {profile} {why}")
    return gaps


def _advisories(trials: Sequence[TrialResult]) -> tuple[Advisory, ...]:
    first = {each.cause: each for trial in reversed(trials) for each in trial.advisories}
    members = grouped(trials, lambda trial: [each.cause for each in trial.advisories])
    return tuple(
        first[cause].model_copy(update={"trials": tuple(each.id for each in own)})
        for cause, own in members.items()
    )


def _verdict(
    results: Results, score: float | None, gaps: Sequence[str]
) -> Literal["pass", "fail", "inconclusive"]:
    if results.min_score is None and results.min_case_score is None:
        failed = any(trial.failed for trial in results.trials)
    else:
        is_low = score is not None and score < (results.min_score or 0)
        failed = is_low or bool(weak_cases(results.trials, results.min_case_score))
    return "fail" if failed else "inconclusive" if gaps or score is None else "pass"
