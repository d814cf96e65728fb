"""Counts a game day's calls on one proxy: by stage for the report, and over recent seconds for `abort_if`."""

import time
from bisect import bisect_right
from collections.abc import Iterable

from stormproxy.proxy.exchange import Exchange
from stormproxy.proxy.recent_calls import RecentCalls
from stormproxy.results.tallies import STEP_SECONDS, Group, Tally
from stormproxy.rules.timetable import Timetable
from stormproxy.session.records import ExchangeRecord
from stormproxy.wire.messages import BODY_LIMIT

# A call that `hang` or `stall` holds is known to be stuck, so it counts sooner than one that is merely slow.
_HELD_SECONDS = 1.0
_GROUPS: dict[bool | None, Group] = {True: "in_scope", False: "out_of_scope", None: "unscoped"}


class GameCounts:
    """A call that has hung counts as failed from then on, even if it is answered in the end."""

    def __init__(self, timetable: Timetable, unfaulted: RecentCalls) -> None:
        """`unfaulted` is the proxy's own count, which reaches back to before the game day."""
        self.stages: list[dict[Group, Tally]] = []
        self._timetable = timetable
        self._unfaulted = unfaulted
        self._faulted = RecentCalls()
        self._starts: list[float] = []
        self._end = float("inf")
        self._hung: set[Exchange] = set()

    def begin_stage(self) -> None:
        self._starts.append(time.monotonic())
        self.stages.append({})

    def end(self) -> None:
        self._end = time.monotonic()

    def covers(self, exchange: Exchange) -> bool:
        return bool(self._starts) and self._starts[0] <= exchange.started < self._end

    def has_failed(self, exchange: Exchange, *, ended_badly: bool) -> bool:
        return ended_badly or exchange in self._hung

    def add(self, exchange: Exchange, record: ExchangeRecord, *, failed: bool) -> None:
        self._hung.discard(exchange)
        if not self.covers(exchange):
            return
        if record.faults:
            self._faulted.add(time.monotonic(), failed=failed)
        number = bisect_right(self._starts, exchange.started) - 1
        tally = self.stages[number].setdefault(_GROUPS[record.in_scope], Tally())
        tally.calls += 1
        tally.failed += failed
        tally.faulted += bool(record.faults)
        tally.model_calls += exchange.call.conversation is not None
        if exchange.call.ends_by_itself:
            tally.note_latency(record.response.end_ms)
        if not self._timetable.stages[number].profiles:
            step = int((exchange.started - self._starts[0]) / STEP_SECONDS)
            tally.calls_by_step[step] += 1
            tally.failed_by_step[step] += failed

    def windows(self, under_way: Iterable[Exchange]) -> list[tuple[int, int]]:
        """The calls and the failures in each of the timetable's windows."""
        now = time.monotonic()
        self._hung.update(each for each in under_way if self._is_hung(each, now))
        counts = []
        for seconds in self._timetable.windows:
            clean, faulted = self._unfaulted.since(now - seconds), self._faulted.since(now - seconds)
            counts.append((clean[0] + faulted[0] + len(self._hung), clean[1] + faulted[1] + len(self._hung)))
        return counts

    def _is_hung(self, exchange: Exchange, now: float) -> bool:
        call, given = exchange.call, exchange.given
        if exchange.is_over or not call.ends_by_itself or (exchange.shots and not self.covers(exchange)):
            return False
        if any(shot.pausing and shot.fault.traits.waits for shot in exchange.shots):
            return now - exchange.started >= _HELD_SECONDS
        # A feed of events may rightly be quiet, and the times of a very large body's parts are not kept.
        if (exchange.is_streamed and call.dialect.name == "http") or given.size > BODY_LIMIT:
            return False
        last_heard = given.chunks[-1][0] if given.chunks else given.head_at or 0
        return now - exchange.started - last_heard >= self._timetable.hung_after
