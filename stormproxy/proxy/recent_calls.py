"""Counts calls and their failures over a sliding window."""

from bisect import bisect_right
from typing import NamedTuple

from stormproxy.rules.timetable import LONGEST_WINDOW

_STEPS_PER_SECOND = 10


class _Totals(NamedTuple):
    step: int
    calls: int
    failed: int


class RecentCalls:
    def __init__(self) -> None:
        self._totals = [_Totals(-(2**62), 0, 0)]
        """The running totals at the end of each step in which a call ended."""

    def add(self, now: float, *, failed: bool) -> None:
        last, step = self._totals[-1], int(now * _STEPS_PER_SECOND)
        if last.step == step:
            self._totals.pop()
        self._totals.append(_Totals(step, last.calls + 1, last.failed + failed))
        if len(self._totals) > 1.2 * LONGEST_WINDOW * _STEPS_PER_SECOND:
            del self._totals[: self._position(now - LONGEST_WINDOW)]

    def since(self, moment: float) -> tuple[int, int]:
        """How many calls have ended since then, and how many of them failed."""
        then, last = self._totals[self._position(moment)], self._totals[-1]
        return last.calls - then.calls, last.failed - then.failed

    def _position(self, moment: float) -> int:
        step = int(moment * _STEPS_PER_SECOND)
        return max(0, bisect_right(self._totals, step, key=lambda each: each.step) - 1)
