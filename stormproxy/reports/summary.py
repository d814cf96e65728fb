"""The figures of a run in words, for every form of report."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from stormproxy.checks.base import Outcome
from stormproxy.core.text import percent, plural
from stormproxy.history.inference import BY_THE_SUITE
from stormproxy.history.words import without_ids
from stormproxy.reports.costs import cost_remarks
from stormproxy.reports.coverage import coverage_remarks
from stormproxy.reports.phrases import (
    few,
    finding_sentence,
    outcome_words,
    story_phrase,
    trial_name,
    trial_phrase,
)
from stormproxy.results.format import Finding, Rate, Results, TrialResult
from stormproxy.results.scoring import grouped, never_checked, recovery_of, weak_cases

_WARNINGS = 10
_CALLERS = 4


def score_rows(results: Results) -> Iterator[tuple[str, float | None, str]]:
    parts = grouped(results.trials, lambda trial: [trial.part])
    for part, score in results.scores.model_dump().items():
        if part in parts:
            counts = Counter(trial.outcome for trial in parts[part])
            yield (
                "Conversations" if results.conversations else part.capitalize(),
                score,
                ", ".join(f"{counts[each]} {outcome_words(each)}" for each in Outcome if counts[each]),
            )
    if (recovery := recovery_of(results.trials)).rate is not None:
        met = plural(recovery.passed + recovery.failed, "trial")
        yield (
            "Recovery",
            recovery.rate,
            f"the job got done in {recovery.passed} of {met} with a passing fault",
        )


def interval(rate: Rate) -> str:
    return f"{rate.interval[0]:.0%} to {rate.interval[1]:.0%}" if rate.interval else "-"


def extent(finding: Finding, unit: str) -> str:
    risk = f", {finding.risk} risk" * (finding.risk != "benign")
    return f"{outcome_words(finding.outcome)}{risk}; {recurrence(finding, unit)}"


def recurrence(finding: Finding, unit: str) -> str:
    failures, runs = finding.confirmed or (0, 0)
    confirmed = {0: "", 1: "; not confirmed"}.get(runs, f"; failed {failures} of {runs} when repeated")
    return f"{plural(len(finding.trials), unit)}{confirmed}"


def place_of(finding: Finding) -> str:
    """Where in the code it is, or nothing."""
    if finding.located_call:
        return f"{finding.location}, where the call to {finding.located_call} is made"
    verb = "waiting" if finding.outcome is Outcome.HUNG else "raised"
    inner = f"{verb} at {finding.library_location}" if finding.library_location else ""
    return "; ".join(filter(None, [str(finding.location or ""), inner]))


def callers_of(finding: Finding) -> list[str]:
    """The user's own frames that lead to its place, from the nearest."""
    own = [frame for frame in finding.stack if not frame.library]
    return [str(frame) for frame in own[-2::-1][:_CALLERS]]


def occasion_of(finding: Finding, first: TrialResult) -> str:
    """What brings it about. A recorded conversation is named by its id, which `show --conversation` takes."""
    return story_phrase(finding.story) or trial_phrase(first)


def warned(results: Results) -> str:
    """For beside the verdict, which neither an unverified trial nor a warning changes."""
    unverified = sum(trial.outcome is Outcome.UNVERIFIED for trial in results.trials)
    count = sum(bool(trial.warnings) for trial in results.trials if not trial.failed)
    parts = [f"{unverified} unverified"] * bool(unverified) + [
        f"{plural(count, results.unit)} with a warning"
    ] * bool(count)
    return ", ".join(parts)


def inconclusive_of(results: Results) -> list[str]:
    """The cause of each inconclusive trial. An audit's also names the conversations, for `show` to be given."""
    unproven = (trial for trial in results.trials if trial.outcome is Outcome.INCONCLUSIVE)
    lines = []
    for cause, own in grouped(unproven, lambda trial: [trial.cause]).items():
        where = f" In {_names(own, 6)}" if results.conversations else ""
        lines += [cause + where] * len(own)
    return lines


def unverified_of(results: Results) -> list[str]:
    """One line for each cause, with the evidence of its first trial."""
    unverified = (trial for trial in results.trials if trial.outcome is Outcome.UNVERIFIED)
    groups = sorted(grouped(unverified, lambda trial: [trial.cause]).values(), key=len, reverse=True)
    return [f"{own[0].evidence[0]} In {_names(own)}" for own in groups[:_WARNINGS]]


def accepted_of(results: Results) -> list[str]:
    return [
        f"{finding_sentence(each).removesuffix('.')}{f' at {each.location}' if each.location else ''} "
        f"({plural(len(each.trials), results.unit)}). {each.reason}"
        for each in results.accepted
    ]


def advisories_of(results: Results) -> list[str]:
    return [
        f"{each.cause[:1].upper()}{each.cause[1:]} ({plural(len(each.trials), results.unit)}). "
        f"{each.evidence} {each.advice}"
        for each in results.advisories[:_WARNINGS]
    ]


def writes_of(results: Results) -> list[str]:
    verdicts = {True: "is safe to retry", False: "is not safe to retry", None: "may not be safe to retry"}
    return [f"{each.call} {verdicts[each.safe_to_retry]}: {each.reason}." for each in results.writes]


def notices(results: Results) -> dict[str, list[str]]:
    """What a report shows apart from the findings, by its label."""
    return {
        "Write": writes_of(results),
        "Accepted": accepted_of(results),
        "Unverified": unverified_of(results),
        "Advisory": advisories_of(results),
        "Warning": warnings_of(results),
    }


def warnings_of(results: Results) -> list[str]:
    """The commonest first, each with the trials that drew it."""
    groups = sorted(
        grouped(results.trials, lambda trial: trial.warnings).items(), key=lambda pair: -len(pair[1])
    )
    lines = [f"{warning} In {_names(trials)}" for warning, trials in groups[:_WARNINGS]]
    more = len(groups) - _WARNINGS
    return (
        lines
        + unused_acceptances(results)
        + ([f"… and {more} more, which --json lists."] if more > 0 else [])
    )


def unused_acceptances(results: Results) -> list[str]:
    # One shard, or a few files, could not show that an entry is of no use.
    if results.shard or results.plan or any(each.kind == "replay" for each in results.trials):
        return []
    used = {each.accepted_by for each in results.trials}
    return [f"Nothing matched {each} under `outcomes.accept`." for each in results.accept if each not in used]


def _audit_remarks(results: Results, tool_calls: int) -> Iterator[str]:
    yield "Each answer is the model's last words in its turn. The agent may have told its user something else."
    placed = (
        f"{tool_calls - len(results.unplaced):,} of {tool_calls:,} tool calls were placed in a conversation."
    )
    counts = Counter(without_ids(each.call) for each in results.unplaced).most_common()
    yield placed + (f" Not placed: {few([f'{call} ({n})' for call, n in counts])}" if counts else "")


def remarks(results: Results) -> Iterator[str]:
    if results.tool_calls is not None:
        yield from _audit_remarks(results, results.tool_calls)
    writes = (
        write for trial in results.trials if trial.ledger for write in trial.ledger.writes if write.attempts
    )
    if inferred := {
        without_ids(each.call): each.basis for each in writes if each.basis not in ("", BY_THE_SUITE)
    }:
        found = few([f"{call} (by {basis})" for call, basis in inferred.items()])
        yield f"Taken for writes: {found} To correct one, give it `writes: false` under `tools:`."
    yield from cost_remarks(results)
    if below := weak_cases(results.trials, results.min_case_score):
        yield f"Below --min-case-score {percent(results.min_case_score)}: {_cases(results, below)}"
    if results.coverage and results.cost:
        yield from coverage_remarks(
            results.coverage,
            results.cost,
            sum(each.outcome is Outcome.INCONCLUSIVE for each in results.trials),
        )
        return
    if users := Counter(trial.user for trial in results.trials if trial.user):
        yield (
            "Conversations, by who played the user: "
            + ", ".join(f"{name} {count}" for name, count in users.items())
            + "."
        )
    if results.not_run:
        why = "the run was interrupted" if results.interrupted else "the prompt's baseline did not pass"
        if not results.interrupted and any(
            each.failed and each.kind == "mutation" for each in results.trials
        ):
            why += ", or the mutation failed with no fault"
        yield f"{plural(results.not_run, 'trial')} not run, because {why}."
    for label, rates in (("mutation", results.breakdown.by_mutation), ("fault", results.breakdown.by_fault)):
        weak = sorted(
            ((name, rate) for name, rate in rates.items() if rate.failed), key=lambda pair: pair[1].rate or 0
        )
        if weak:
            yield f"Failures by {label}: " + few(
                [f"{name} {r.failed} of {r.failed + r.passed}" for name, r in weak]
            )
    for rules in results.rules.values():
        if any(rule.delivered for rule in rules):
            yield from (rule.shortfall() for rule in rules if not rule.matched)
    if idle := list(never_checked(results.trials)):
        yield f"Checks that applied to no trial: {few(idle)}"
    if broken := [cell for cell in results.contract if cell.held is False]:
        yield "Contract broken: " + few(
            [f"{each.invariant} ({each.severity}) in {each.scenario}" for each in broken]
        )
    if repeats := results.reliability:
        yield (
            f"pass^{repeats.k} {percent(repeats.pass_k.rate)} (95% interval {interval(repeats.pass_k)}); "
            f"one trial passes {percent(repeats.trials.rate)} of the time ({interval(repeats.trials)})."
        )
        if repeats.flaky:
            yield f"Flaky: {_cases(results, repeats.flaky)}"
    if old := results.comparison:
        changes = f"{len(old.newly_failing)} newly failing, {len(old.fixed)} fixed"
        yield f"Against {old.file} (score {percent(old.score)}): {changes}."
        if old.newly_failing:
            names = {trial.id: trial_name(trial) for trial in results.trials}
            newly = [f"{names.get(each, 'a trial')} ({each})" for each in old.newly_failing]
            yield f"Newly failing: {few(newly, separator='; ')}"


def _names(trials: Sequence[TrialResult], most: int = 2) -> str:
    names = list(dict.fromkeys(map(trial_name, trials)))
    return few(names, most, ", " if trials[0].kind == "conversation" else "; ")


def _cases(results: Results, rates: Mapping[str, Rate]) -> str:
    """Each has its id too, which `--only` takes."""
    names = {trial.case: trial_name(trial) for trial in results.trials}
    lines = [
        f"{names.get(case, 'a case')} ({case}) passed {rate.passed} of {rate.passed + rate.failed}"
        for case, rate in rates.items()
    ]
    return few(lines, separator="; ")
