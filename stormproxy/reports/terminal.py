"""A run's results on a terminal: what failed and why, then the scores, the verdict and what to do next."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from rich.console import Console
from rich.text import Text

from stormproxy.checks.base import Outcome
from stormproxy.core.text import excerpt, percent, plural, printable
from stormproxy.reports.costs import amount
from stormproxy.reports.phrases import call_phrase, few, finding_sentence, outcome_words, trial_name
from stormproxy.reports.summary import (
    callers_of,
    extent,
    inconclusive_of,
    notices,
    occasion_of,
    place_of,
    remarks,
    score_rows,
    warned,
)
from stormproxy.results.format import Cost, Finding, Plan, Results, TrialResult

VERDICT_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}


def plain_console(*, stderr: bool = False) -> Console:
    """Users' text is never read as markup, and a line is never broken inside a path."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def outcome_of(trial: TrialResult, width: int = 0) -> Text:
    style = "red" if trial.failed else "green" if trial.is_conclusive else "yellow"
    return Text(outcome_words(trial.outcome).ljust(width), style)


def short_path(path: str | Path) -> str:
    path = Path(path)
    return printable(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))


def viewer_command(path: str | Path) -> str:
    return f"stormproxy ui {shlex.quote(short_path(path))}"


def print_findings(results: Results, console: Console) -> None:
    """The worst comes first."""
    trials = {trial.id: trial for trial in results.trials}
    for number, finding in enumerate(results.findings, 1):
        own = [trials[name] for name in finding.trials]
        console.print("", *_describe_finding(number, finding, own), sep="\n")


def print_results(results: Results, console: Console) -> None:
    print_findings(results, console)
    lines: list[Text | str] = []
    lines += _counted("Inconclusive", inconclusive_of(results))
    for label, texts in notices(results).items():
        lines += (
            ["", *(Text.assemble((f"{label}: ", "yellow"), printable(text)) for text in texts)]
            if texts
            else []
        )
    lines += [
        "",
        *(f"{label:<10} {percent(score):>6}  {words}" for label, score, words in score_rows(results)),
    ]
    lines += ["", *said] if (said := [printable(line) for line in remarks(results)]) else []
    lines += [Text(printable(line), "yellow") for line in (*results.notes, *results.gaps)]
    score = "" if results.score is None else f"  score {percent(results.score)}"
    gate = "" if results.min_score is None else f" (at least {percent(results.min_score)} required)"
    verdict = (results.verdict.upper(), VERDICT_STYLES[results.verdict])
    seed = f"  seed {results.seed}" * (results.unit == "trial")
    caveat = (warned(results) and f"  {warned(results)}", "yellow")
    lines += [
        "",
        Text.assemble(verdict, score, gate, caveat, f"{seed}  {results.seconds:.1f}s"),
    ]
    for line in lines:
        console.print(line)


def print_next_steps(results: Results, out: Path | None, console: Console) -> None:
    """The findings may have scrolled out of sight, so the worst is named again."""
    for worst in results.findings[:1]:
        count = len(results.findings)
        label = f"The worst of {count} findings: " if count > 1 else "The finding: "
        console.print(Text.assemble(label, (printable(finding_sentence(worst)), "bold")))
        if worst.command:
            console.print(f"To reproduce it: {printable(worst.command)}")
    if out:
        console.print(f"To see each {results.unit}: {viewer_command(out)}")
        console.print(f"The report to share is {short_path(out / 'report.html')}", style="dim")


def print_plan(plan: Plan, results: Results, cost: Cost, console: Console) -> None:
    clean_runs = {trial.id: trial for trial in results.trials}
    width = max((len(call_phrase(each.call)) for each in plan.calls), default=0)
    for target, calls in groupby(plan.calls, lambda each: each.target):
        console.print(f"\nFor {printable(clean_runs[f'{target}-baseline'].prompt_phrase)}:")
        for each in calls:
            counts = f"{each.faults:>3} faults  {'writes' * each.writes:<6}"
            console.print(
                printable(f"  {call_phrase(each.call):<{width}}  {counts}  --at {shlex.quote(each.call)}")
            )
    minutes = max(1, round(plan.likely_seconds / 60))
    console.print(
        f"\nEach fault at each call makes {plan.trials} trials, or up to {plan.most_trials} if the agent retries."
    )
    console.print(
        f"That is likely to use about {amount(plan.likely_tokens, plan.likely_usd)}, and pairs of faults add to it."
    )
    console.print(f"The hunt is likely to take about {plural(minutes, 'minute')}.")
    console.print(
        f"The clean runs for this plan used {amount(cost.live_tokens, cost.live_usd)}. No fault was tried."
    )
    console.print("To hunt, leave out --plan. To hunt one call alone, add its --at.")


def _describe_finding(number: int, finding: Finding, trials: list[TrialResult]) -> Iterator[Text]:
    first = trials[0]
    unit = "conversation" if first.kind == "conversation" else "trial"
    yield Text(f"{number}. {printable(finding_sentence(finding))}", "bold red")
    yield Text(f"   ({extent(finding, unit)})", "dim")
    if place := place_of(finding):
        yield _field("Where", place)
    yield from (_field("", f"called from {caller}", "dim") for caller in callers_of(finding))
    yield _field("When", occasion_of(finding, first))
    yield _field("Prompt", excerpt(first.prompt, 160))
    if first.answer and first.outcome is not Outcome.CRASHED:
        yield _field("Answer", excerpt(first.answer, 160))
    yield from (_field("" if at else "Evidence", line) for at, line in enumerate(first.evidence))
    names = list(
        dict.fromkeys("+".join(each.fault_names) if finding.story else trial_name(each) for each in trials)
    )
    if others := names[1:]:
        are_short = finding.story or unit == "conversation"
        listed = few(others) if are_short else few(others, 3, "; ")
        yield _field("Also", f"{'under' if finding.story else 'in'} {listed}", "dim")
    yield _field("Fix", finding.advice)
    if finding.command:
        yield _field("Reproduce", finding.command)
    if first.session and not finding.story:
        yield _field("Traffic", f"stormproxy show {shlex.quote(short_path(first.session))}", "dim")
    if finding.other_files:
        ways, folder = plural(len(finding.other_files), "other way"), Path(finding.other_files[0]).parent
        yield _field("", f"It shows in {ways}, with files in {short_path(folder)}", "dim")


def _field(label: str, text: str, style: str = "") -> Text:
    return Text.assemble((f"   {label + ':' * bool(label):<11}", "bold"), (printable(text), style))


def _counted(label: str, messages: Iterable[str]) -> list[Text | str]:
    lines: list[Text | str] = [
        Text.assemble((f"{label}{f' (x{times})' if times > 1 else ''}: ", "yellow"), printable(message))
        for message, times in Counter(messages).most_common()
    ]
    if len(lines) > 10:
        lines[10:] = [f"… and {len(lines) - 10} more, which --json lists."]
    return ["", *lines] if lines else []
