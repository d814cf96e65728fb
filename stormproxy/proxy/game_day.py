"""A game day on one proxy, which keeps the deadlines itself so that no fault outlives `stormproxy gameday`."""

import asyncio
import itertools
import time
from typing import Any

from stormproxy.proxy.game_counts import GameCounts
from stormproxy.proxy.interceptor import Interceptor
from stormproxy.proxy.profile_manager import ProfileManager
from stormproxy.proxy.recent_calls import RecentCalls
from stormproxy.proxy.recorder.jobs import Jobs
from stormproxy.results.tallies import Ended, Progress
from stormproxy.rules.schedule import Schedule
from stormproxy.rules.timetable import LEAD_SECONDS, LEASE_SECONDS, Timetable
from stormproxy.session.recorder import Excerpt


class GameDay:
    """It holds the proxy from the moment when it is made, and changes nothing until its first stage."""

    def __init__(
        self,
        name: str,
        timetable: Timetable,
        interceptor: Interceptor,
        manager: ProfileManager,
        unfaulted: RecentCalls,
    ) -> None:
        self.name = name
        self.counts = GameCounts(timetable, unfaulted)
        self.ended: Ended | None = None
        self.mark: Excerpt | None = None
        """Where its part of the recording begins."""
        self._timetable = timetable
        self._interceptor = interceptor
        self._manager = manager
        self._standing = [each.name for each in manager.profiles]
        self._loop = asyncio.get_running_loop()
        self._lease: asyncio.TimerHandle | None = None
        self._next_stage: asyncio.TimerHandle | None = None
        self._started: float | None = None
        self._origin = self._due = 0.0
        self._seconds: float | None = None
        self._is_confirmed = False
        """The lease was renewed after the order to start, so `gameday` could still have taken that back."""
        manager.end_game_day = self.end
        self.renew()

    def renew(self) -> None:
        self._is_confirmed = self._next_stage is not None
        if self._lease:
            self._lease.cancel()
        if not self.ended:
            self._lease = self._loop.call_later(LEASE_SECONDS, self.end, "lease_lapsed")

    def start(self) -> None:
        self.renew()
        if not (self.ended or self._next_stage):
            self._origin = self._due = time.monotonic() + LEAD_SECONDS
            self._next_stage = self._loop.call_later(LEAD_SECONDS, self._advance)

    def end(self, why: Ended) -> None:
        if self.ended:
            return
        self.ended, self._seconds, self._manager.end_game_day = why, self._elapsed(), None
        for timer in filter(None, (self._lease, self._next_stage)):
            timer.cancel()
        self.counts.end()
        if self.counts.stages:
            # After anything but a planned end, the system may be in trouble, so no fault at all comes back.
            self._manager.leave_stage(f"game day {why.replace('_', ' ')}", restore=why == "finished")

    def progress(self, *, in_full: bool) -> Progress:
        (accounting := self._interceptor.accounting).count_overdue()
        under_way = self._manager.main.standing.open
        uncounted = (*under_way, *accounting.uncounted)
        stages = [
            {group: tally if in_full else tally.totals() for group, tally in stage.items()}
            for stage in self.counts.stages
        ]
        return Progress(
            ended=self.ended,
            started=self._started,
            seconds=self._elapsed() if self._seconds is None else self._seconds,
            stages=stages,
            windows=self.counts.windows(under_way),
            open=sum(self.counts.covers(each) and each.call.ends_by_itself for each in uncounted),
            standing=self._standing,
        )

    def status(self) -> dict[str, Any]:
        timetable, shown = self._timetable, {"calls", "failed", "faulted"}
        stages = [
            {
                "seconds": stage.seconds,
                "profiles": [each.name for each in stage.profiles],
                "counts": {group: tally.model_dump(include=shown) for group, tally in (counts or {}).items()},
            }
            for stage, counts in itertools.zip_longest(timetable.stages, self.counts.stages)
        ]
        return {
            "stage": len(self.counts.stages),
            "stages": len(stages),
            "seconds": round(self._elapsed(), 1),
            "scope": timetable.scope and str(timetable.scope),
            "timetable": stages,
        }

    def _elapsed(self) -> float:
        return 0 if self._started is None else max(0, time.monotonic() - self._origin)

    def _advance(self) -> None:
        timetable, number = self._timetable, len(self.counts.stages)
        if number == len(timetable.stages):
            self.end("finished")
            return
        if not self._is_confirmed:
            self.end("lease_lapsed")
            return
        stage, now = timetable.stages[number], time.monotonic()
        self._due += stage.seconds
        self._next_stage = self._loop.call_later(self._due - now, self._advance)
        if number == 0:
            self._started, recorder = time.time(), self._interceptor.accounting.recorder
            if recorder.path:
                # If the recorder loses the job, the whole of the present file stands in for the mark.
                self.mark = whole = Excerpt(recorder.path)
                recorder.send(Jobs.mark, done=lambda mark, _: setattr(self, "mark", mark or whole))
        known = self._manager.main.standing.schedule.conversations
        # Each stage has a seed of its own, so that two with one profile do not draw the same faults.
        schedule = Schedule(
            stage.profiles, timetable.seed + number, now, scope=timetable.scope, conversations=known
        )
        self.counts.begin_stage()
        self._manager.enter_stage(f"game day stage {number + 1}", stage.profiles, schedule)
