"""The figures of a run in words, for every form of report."""

from collections import Counter
from collections.abc import Iterator

from stormproxy.checks.base import Outcome
from stormproxy.core.text import excerpt, percent, plural
from stormproxy.history.inference import BY_THE_SUITE
from stormproxy.history.words import without_ids
from stormproxy.reports.costs import cost_remarks, dollars
from stormproxy.results.format import Cost, Coverage, Finding, Rate, Results
from stormproxy.results.scoring import grouped, never_checked, recovery_of, weak_cases

_NAMED = 6
_WARNINGS = 10


def score_rows(results: Results) -> Iterator[tuple[str, float | None, str]]:
    parts = grouped(results.trials, lambda trial: [trial.part])
    for part, score in results.scores.model_dump().items():
        if part in parts:
            counts = Counter(trial.outcome for trial in parts[part])
            yield (
                "Conversations" if results.conversations else part.capitalize(),
                score,
                ", ".join(f"{counts[each]} {each}" for each in Outcome if counts[each]),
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
    return f"{recurrence(finding, unit)}; {finding.risk} risk"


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
        where = f" In {_few([each.id for each in own])}" if results.conversations else ""
        lines += [cause + where] * len(own)
    return lines


def unverified_of(results: Results) -> list[str]:
    """One line for each cause, with the evidence of its first trial."""
    unverified = (trial for trial in results.trials if trial.outcome is Outcome.UNVERIFIED)
    groups = sorted(grouped(unverified, lambda trial: [trial.cause]).values(), key=len, reverse=True)
    return [f"{own[0].evidence[0]} In {_few([each.id for each in own], 2)}" for own in groups[:_WARNINGS]]


def accepted_of(results: Results) -> list[str]:
    return [
        f"{each.outcome}: {each.cause}{f' at {each.location}' if each.location else ''} "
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
    lines = [
        f"{warning} In {_few([each.id for each in trials], 2)}" for warning, trials in groups[:_WARNINGS]
    ]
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


def _hunt_remarks(coverage: Coverage, cost: Cost, unproven: int) -> Iterator[str]:
    yield f"Calls: {_few(list(coverage.calls))}" if coverage.calls else "No call was hunted."
    done = coverage.singles_tried + coverage.singles_implied
    trials = plural(coverage.singles_tried, "distinct trial")
    yield f"Single faults, once and persistently: {done} of {coverage.singles} tried, in {trials}."
    on = f" Recovery calls: {_few(list(coverage.recovery_calls))}" if coverage.recovery_calls else ""
    yield f"Recovery paths and pairs: {coverage.deeper_tried} of {coverage.deeper} tried.{on}"
    if coverage.alike:
        yield f"Treated like another fault, so not sent to the model again: {coverage.alike}. --exhaustive sends them."
    missed = [f"{plural(unproven, 'inconclusive trial')}"] if unproven else []
    missed += [f"{coverage.beyond_tokens} of those beyond --max-live-tokens"] * bool(coverage.beyond_tokens)
    missed += [f"{left} beyond --budget"] if (left := coverage.deeper - coverage.deeper_tried) else []
    if coverage.left_out:
        yield f"Faults left out: {_few(list(coverage.left_out))}"
    yield "Not covered: " + ", ".join([*missed, "most other pairs, and three faults or more."])

    def spent(model_calls: int, tokens: int, usd: float, tool_calls: int) -> str:
        price = f", {dollars(usd)}" if usd else ""
        counted = f" ({tokens:,} tokens{price})" if tokens else ""
        return f"{plural(model_calls, 'model call')}{counted} and {plural(tool_calls, 'tool call')}"

    live = spent(cost.live_model_calls, cost.live_tokens, cost.live_usd, cost.live_tool_calls)
    saved = spent(cost.saved_model_calls, cost.saved_tokens, cost.saved_usd, cost.saved_tool_calls)
    yield f"Live: {live}. From recordings: {saved}."


def _audit_remarks(results: Results, tool_calls: int) -> Iterator[str]:
    yield "Each answer is the model's last words in its turn. The agent may have told its user something else."
    placed = (
        f"{tool_calls - len(results.unplaced):,} of {tool_calls:,} tool calls were placed in a conversation."
    )
    counts = Counter(without_ids(each.call) for each in results.unplaced).most_common()
    yield placed + (f" Not placed: {_few([f'{call} ({n})' for call, n in counts])}" if counts else "")


def remarks(results: Results) -> Iterator[str]:
    if results.tool_calls is not None:
        yield from _audit_remarks(results, results.tool_calls)
    writes = (
        write for trial in results.trials if trial.ledger for write in trial.ledger.writes if write.attempts
    )
    if inferred := {
        without_ids(each.call): each.basis for each in writes if each.basis not in ("", BY_THE_SUITE)
    }:
        found = _few([f"{call} (by {basis})" for call, basis in inferred.items()])
        yield f"Taken for writes: {found} To correct one, give it `writes: false` under `tools:`."
    yield from cost_remarks(results)
    if below := weak_cases(results.trials, results.min_case_score):
        cases = _few([f"{case} passed {r.passed} of {r.passed + r.failed}" for case, r in below.items()])
        yield f"Below --min-case-score {percent(results.min_case_score)}: {cases}"
    if results.coverage and results.cost:
        yield from _hunt_remarks(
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
            yield f"Failures by {label}: " + _few(
                [f"{name} {r.failed} of {r.failed + r.passed}" for name, r in weak]
            )
    for rules in results.rules.values():
        if any(rule.delivered for rule in rules):
            yield from (rule.shortfall() for rule in rules if not rule.matched)
    if idle := list(never_checked(results.trials)):
        yield f"Checks that applied to no trial: {_few(idle)}"
    if broken := [cell for cell in results.contract if cell.held is False]:
        yield "Contract broken: " + _few(
            [f"{each.invariant} ({each.severity}) in {each.scenario}" for each in broken]
        )
    if repeats := results.reliability:
        yield (
            f"pass^{repeats.k} {percent(repeats.pass_k.rate)} (95% interval {interval(repeats.pass_k)}); "
            f"one trial passes {percent(repeats.trials.rate)} of the time ({interval(repeats.trials)})."
        )
        if repeats.flaky:
            yield "Flaky: " + _few(
                [f"{case} passed {r.passed} of {r.passed + r.failed}" for case, r in repeats.flaky.items()]
            )
    if old := results.comparison:
        changes = f"{len(old.newly_failing)} newly failing, {len(old.fixed)} fixed"
        yield f"Against {old.file} (score {percent(old.score)}): {changes}."
        if old.newly_failing:
            yield "Newly failing: " + _few(list(old.newly_failing))


def _few(items: list[str], most: int = _NAMED) -> str:
    more = f", and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(excerpt(item, 80) for item in items[:most]) + more + "."
