"""A game day for people: a live line for each stage, and a table that compares users in and out of scope."""

import time
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.live import Live
from rich.text import Text

from stormproxy.config.durations import format_duration
from stormproxy.core.text import excerpt, percent, plural, printable
from stormproxy.reports.markdown import as_code
from stormproxy.reports.terminal import VERDICT_STYLES
from stormproxy.results.game_days import GameDayResults, GroupResult, StageResult

_HEADINGS = ("Stage", "Users", "Calls", "Failed", "Faulted", "p50", "p95", "Conversations", "Failed")
_SECONDS_BETWEEN_LINES = 10


class StageLines:
    """On a terminal the lines are redrawn. Elsewhere a stage's line is printed as it begins, goes on and ends."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._live = Live(console=console, auto_refresh=False) if console.is_terminal else None
        self._printed: dict[int, tuple[str, float]] = {}

    def show(self, stages: Sequence[StageResult]) -> None:
        lines = [_line(number, len(stages), stage) for number, stage in enumerate(stages, 1)]
        if self._live:
            self._live.start()
            self._live.update(Text("\n".join(lines)), refresh=True)
            return
        for at, stage in enumerate(stages):
            status, when = self._printed.get(at, ("not_run", 0.0))
            is_due = status == "running" and time.monotonic() - when >= _SECONDS_BETWEEN_LINES
            if stage.status != status or is_due:
                self._printed[at] = stage.status, time.monotonic()
                self._console.print(f"{time.strftime('%H:%M:%S')} stage {lines[at]}")

    def close(self) -> None:
        if self._live:
            self._live.stop()


def print_comparison(results: GameDayResults, console: Console) -> None:
    if rows := [_HEADINGS, *_rows(results)][: None if results.seconds else 0]:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        console.print()
        for row in rows:
            cells = (
                cell.ljust(widths[at]) if at < 2 else cell.rjust(widths[at]) for at, cell in enumerate(row)
            )
            console.print("  ".join(cells), style="bold" if row is _HEADINGS else None)
    for line in (*recoveries_of(results), *results.notes):
        console.print(printable(line))


def print_verdict(results: GameDayResults, console: Console) -> None:
    console.print()
    for line in results.gaps:
        console.print(printable(line), style="yellow")
    if results.abort_reason:
        console.print(Text.assemble(("Aborted: ", "bold red"), printable(results.abort_reason)))
    verdict = (results.verdict.upper(), VERDICT_STYLES[results.verdict])
    console.print(Text.assemble("Game day: ", verdict, f"  seed {results.seed}  {results.seconds:.1f}s"))


def game_day_markdown(results: GameDayResults) -> bytes:
    lines = [f"## Game day {as_code(results.name)}: {results.verdict}", ""]
    lines += [f"**Aborted:** {as_code(results.abort_reason, 600)}", ""] if results.abort_reason else []
    lines += [f"Scope: {as_code(results.scope or 'all traffic')}. Seed {results.seed}.", ""]
    lines += [f"| {' | '.join(_HEADINGS)} |", "|---|---|" + "--:|" * (len(_HEADINGS) - 2)]
    for name, *cells in _rows(results):
        lines.append(f"| {' | '.join([name and as_code(name).replace('|', r'\|'), *cells])} |")
    lines += [
        "",
        *(f"- {as_code(each, 600)}" for each in (*recoveries_of(results), *results.notes, *results.gaps)),
    ]
    if results.audit:
        lines += ["", f"### Audit: {results.audit}", ""]
        lines += [
            f"- {each.outcome}: {as_code(each.cause)} ({plural(len(each.trials), 'conversation')})"
            for each in results.findings
        ]
        lines += ["", "[report.html](report.html) has the evidence."]
    return "\n".join([*lines, ""]).encode(errors="backslashreplace")


def groups_of(stage: StageResult) -> dict[str, GroupResult]:
    if stage.in_scope and stage.out_of_scope:
        return {"in scope": stage.in_scope, "out of scope": stage.out_of_scope}
    return {"all": stage.all}


def _line(number: int, count: int, stage: StageResult) -> str:
    """It fits 80 columns, unless the stage has a long name or a great many calls."""
    clock = f"{stage.seconds:.0f}/{stage.planned_seconds:.0f}s"
    clock = {"finished": "done", "aborted": "aborted", "not_run": "to come"}.get(stage.status, clock)
    start = f"{number}/{count} {excerpt(stage.name, 24):<13} {clock:<8}"
    if stage.status == "not_run":
        return start
    counts = [f"{each.failed}/{each.calls}" for each in groups_of(stage).values()]
    failed = "{} in scope, {} out".format(*counts) if len(counts) == 2 else counts[0]
    return f"{start} failed: {failed}; faulted: {stage.all.faulted}"


def _rows(results: GameDayResults) -> Iterator[tuple[str, ...]]:
    for number, stage in enumerate(results.stages, 1):
        label = f"{number} {excerpt(stage.name, 24)}{' (aborted)' * (stage.status == 'aborted')}"
        for name, each in groups_of(stage).items() if stage.status != "not_run" else ():
            times = ("-" if ms is None else format_duration(ms / 1000) for ms in (each.p50_ms, each.p95_ms))
            counts = ("-" if n is None else str(n) for n in (each.conversations, each.failed_conversations))
            yield (
                label,
                name,
                str(each.calls),
                percent(each.failure_rate),
                str(each.faulted),
                *times,
                *counts,
            )
            label = ""


def recoveries_of(results: GameDayResults) -> Iterator[str]:
    for number, stage in enumerate(results.stages, 1):
        start = f"Time to recover from stage {number}:"
        if stage.recovery_seconds is not None:
            yield f"{start} {stage.recovery_seconds:g}s."
        elif stage.recovered is False:
            yield f"{start} calls were still failing at the end of the calm that followed."
        elif stage.profiles and stage.status == "finished":
            yield f"{start} unknown, as no stage without faults followed it with calls in scope."
