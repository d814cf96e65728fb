"""What a run shows while it is under way."""

import time
from collections.abc import AsyncIterator, Callable
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from stormproxy.core.text import plural, printable
from stormproxy.engine import events
from stormproxy.reports.terminal import outcome_of
from stormproxy.results.format import Results, TrialResult

_SECONDS_BETWEEN_LINES = 20


class ProgressDisplay:
    """A bar on a terminal, with a line for each trial that did not pass. Elsewhere, a line for every trial.

    Each finding gets a line on both, as it is confirmed.
    """

    def __init__(
        self,
        console: Console,
        *,
        quiet: bool = False,
        terse: bool = False,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`terse` is for a hunt, whose hundreds of trials are summed up afterwards."""
        self._terse = terse
        self._console = console
        self._quiet = quiet
        self._total = self._done = self._failed = 0
        self._clock, self._last_line = clock, clock()
        columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
        self._bar = Progress(*columns, console=console, transient=True)
        self._task = self._bar.add_task("Trials")

    async def follow(
        self, stream: AsyncIterator[events.Event], *others: Callable[[events.Event], None]
    ) -> Results:
        """Show each event, pass it to the `others`, and return the results that the last one holds."""
        async for event in stream:
            if isinstance(event, events.Finished):
                results = event.results
            for take in (self.show, *others):
                take(event)
        return results

    def show(self, event: events.Event) -> None:
        match event:
            case events.Noted(message):
                self._console.print(f"Warning: {printable(message)}", style="bold yellow")
            case events.TrialsPlanned(count):
                self._total += count
                self._bar.update(self._task, total=self._total)
            case events.TrialsSkipped(count):
                self._advance(count)
            case events.Started(lanes, shared_proxy):
                self._start(lanes, shared_proxy)
            case events.StageEntered(name):
                # A budget may have left trials of the last stage untried.
                self._total = self._done or self._total
                self._bar.update(self._task, description=name, total=self._total)
                self._say(f"{name}…")
            case events.TrialFinished(result):
                self._finished(result)
            case events.FindingConfirmed(finding) if not self._quiet:
                self._console.print(f"  {finding.outcome}: {printable(finding.cause)}")

    def _start(self, lanes: int, shared_proxy: str | None) -> None:
        if not (self._quiet or self._terse):
            proxy = f", through the running proxy at {shared_proxy}" if shared_proxy else ""
            self._console.print(f"{plural(self._total, 'trial')} on {plural(lanes, 'lane')}{proxy}.")
        if self._console.is_terminal:
            self._bar.start()

    def _finished(self, trial: TrialResult) -> None:
        self._advance(1)
        unremarkable = trial.is_conclusive and not trial.failed
        if self._terse:
            self._failed += trial.failed
            if self._clock() - self._last_line >= _SECONDS_BETWEEN_LINES:
                self._say(f"  {self._done} of {self._total} planned trials are done; {self._failed} failed.")
        elif not self._quiet and not (self._console.is_terminal and unremarkable):
            count = f"[{self._done:>{len(str(self._total))}}/{self._total}] "
            self._console.print(Text.assemble((count, "dim"), outcome_of(trial, 16), printable(trial.id)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def _say(self, line: str) -> None:
        self._last_line = self._clock()
        if not (self._quiet or self._console.is_terminal):
            self._console.print(line, style="dim")

    def _advance(self, trials: int) -> None:
        self._done += trials
        self._bar.update(self._task, completed=self._done)
