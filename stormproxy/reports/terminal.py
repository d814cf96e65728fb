"""A run's results on a terminal: what failed and why, then the scores and the verdict."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from rich.console import Console
from rich.text import Text

from stormproxy.checks.base import Outcome
from stormproxy.core.text import excerpt, percent, plural, printable
from stormproxy.reports.costs import amount
from stormproxy.reports.summary import extent, inconclusive_of, notices, place_of, remarks, score_rows, warned
from stormproxy.results.format import Cost, Finding, Plan, Results, TrialResult

VERDICT_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}


def plain_console(*, stderr: bool = False) -> Console:
    """Users' text is never read as markup, and a line is never broken inside a path."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def outcome_of(trial: TrialResult, width: int = 0) -> Text:
    style = "red" if trial.failed else "green" if trial.is_conclusive else "yellow"
    return Text(trial.outcome.ljust(width), style)


def short_path(path: str | Path) -> str:
    path = Path(path)
    return printable(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))


def print_results(results: Results, console: Console) -> None:
    trials = {trial.id: trial for trial in results.trials}
    lines: list[Text | str] = []
    for finding in results.findings:
        lines += ["", *describe_finding(finding, [trials[name] for name in finding.trials])]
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
    lines += [printable(line) for line in remarks(results)]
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


def print_plan(plan: Plan, cost: Cost, console: Console) -> None:
    console.print()
    for each in plan.calls:
        console.print(
            f"{each.target}: {printable(each.call):<50} {each.faults:>3} faults{'  writes' * each.writes}"
        )
    minutes = max(1, round(plan.likely_seconds / 60))
    console.print(f"\nThe sweep has {plan.trials} trials, and up to {plan.most_trials} if the agent retries.")
    console.print(
        f"It is likely to use about {amount(plan.likely_tokens, plan.likely_usd)}, and deeper trials add to that."
    )
    console.print(f"The hunt is likely to take about {plural(minutes, 'minute')}.")
    console.print(
        f"The clean runs for this plan used {amount(cost.live_tokens, cost.live_usd)}. No fault was tried."
    )


def describe_finding(finding: Finding, trials: list[TrialResult], most: int = 3) -> Iterator[Text]:
    unit = "conversation" if trials[0].kind == "conversation" else "trial"
    count = f"  ({extent(finding, unit)})"
    yield Text.assemble(
        (finding.outcome, "bold red"), ": ", (printable(finding.cause), "bold"), (count, "dim")
    )
    if place := place_of(finding):
        yield Text.assemble(("  Where: ", "bold"), printable(place))
    callers = [frame for frame in finding.stack if not frame.library][-2::-1]
    yield from (Text(f"    called from {printable(str(frame))}", "dim") for frame in callers[:4])
    if finding.story:
        most = 1
        yield Text(f"  Under {printable(finding.story)}")
    for trial in trials[:most]:
        faults = Counter(fault.fault for fault in trial.faults)
        under = ", ".join(name if times == 1 else f"{name} x{times}" for name, times in faults.items())
        yield Text(f"  {printable(trial.id)}{f' [{under}]' if under else ''}: {excerpt(trial.prompt, 90)!r}")
        yield from (Text(f"    {printable(line)}") for line in trial.evidence)
        if trial.answer and trial.outcome is not Outcome.CRASHED:
            yield Text(f"    Answer: {excerpt(trial.answer, 160)}")
        if trial.session and not finding.story:
            yield Text(f"    stormproxy show {shlex.quote(short_path(trial.session))}", "dim")
    names = ["+".join(each.fault_names) if finding.story else each.id for each in trials]
    if others := dict.fromkeys(name for name in names[most:] if name not in names[:most]):
        yield Text(f"  Also: {excerpt(', '.join(others), 300 if unit == 'trial' else 90)}", "dim")
    yield Text.assemble(("  Fix: ", "bold"), finding.advice)
    if finding.command:
        yield Text.assemble(("  Reproduce: ", "bold"), printable(finding.command))
    elif finding.story:
        yield Text.assemble(("  File: ", "bold"), short_path(finding.file))
    if finding.other_files:
        folder = short_path(Path(finding.other_files[0]).parent)
        yield Text(
            f"  It shows in {plural(len(finding.other_files), 'other way')}, with files in {folder}", "dim"
        )


def _counted(label: str, messages: Iterable[str]) -> list[Text | str]:
    lines: list[Text | str] = [
        Text.assemble((f"{label}{f' (x{times})' if times > 1 else ''}: ", "yellow"), printable(message))
        for message, times in Counter(messages).most_common()
    ]
    if len(lines) > 10:
        lines[10:] = [f"… and {len(lines) - 10} more, which --json lists."]
    return ["", *lines] if lines else []
