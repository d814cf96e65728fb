"""What a run shows while it is under way."""

import math
import time
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple, Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
from rich.text import Text

from stormproxy.core.text import plural, printable
from stormproxy.engine import events
from stormproxy.reports.phrases import finding_sentence, trial_name
from stormproxy.reports.terminal import outcome_of
from stormproxy.results.format import Results, TrialResult

_SECONDS_BETWEEN_LINES = 20
# The first few trials include the agent's start, and say little about the pace.
_TRIALS_FOR_AN_ESTIMATE = 3


class _Stage(NamedTuple):
    began: float
    done_before: int = 0
    most_seconds: float = math.inf
    is_one_of_several: bool = False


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
        self._stage = _Stage(clock())
        columns = (
            TextColumn("{task.description}"),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[left]}"),
        )
        self._bar = Progress(*columns, console=console, transient=True)
        self._task = self._bar.add_task("Trials", left="")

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
            case events.StageEntered(name, most_seconds):
                self._stage = _Stage(self._clock(), self._done, most_seconds, is_one_of_several=True)
                # A budget may have left trials of the last stage untried.
                self._total = self._done or self._total
                self._bar.update(self._task, description=name, total=self._total, left="")
                self._say(f"{name}…")
            case events.TrialFinished(result):
                self._finished(result)
            case events.FindingConfirmed(finding) if not self._quiet:
                self._console.print(f"  Found: {printable(finding_sentence(finding))}")

    def _start(self, lanes: int, shared_proxy: str | None) -> None:
        self._stage = _Stage(self._clock())
        if not (self._quiet or self._terse):
            proxy = f", through the running proxy at {shared_proxy}" if shared_proxy else ""
            self._console.print(f"Running {plural(self._total, 'trial')}, {lanes} at a time{proxy}.")
        if self._console.is_terminal:
            self._bar.start()

    def _finished(self, trial: TrialResult) -> None:
        self._advance(1)
        unremarkable = trial.is_conclusive and not trial.failed
        self._failed += trial.failed
        if not (self._terse or self._quiet or (self._console.is_terminal and unremarkable)):
            count = f"[{self._done:>{len(str(self._total))}}/{self._total}] "
            self._console.print(
                Text.assemble((count, "dim"), outcome_of(trial, 16), printable(trial_name(trial)))
            )
        if self._clock() - self._last_line >= _SECONDS_BETWEEN_LINES:
            left = f"; {words}" if (words := self._time_left()) else ""
            self._say(
                f"  {self._done} of {self._total} planned trials are done, and {self._failed} failed{left}."
            )

    def _time_left(self) -> str:
        """At the pace of this stage so far. A later stage's trials are not planned yet."""
        stage = self._stage
        done, spent = self._done - stage.done_before, self._clock() - stage.began
        if done < _TRIALS_FOR_AN_ESTIMATE or self._done >= self._total:
            return ""
        seconds = min(spent / done * (self._total - self._done), stage.most_seconds - spent)
        span = (
            f"{max(5, 5 * round(seconds / 5))} seconds" if seconds < 90 else f"{round(seconds / 60)} minutes"
        )
        return f"about {span} left" + " in this stage" * stage.is_one_of_several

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
        self._bar.update(self._task, completed=self._done, left=self._time_left())
