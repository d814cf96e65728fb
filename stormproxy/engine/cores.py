"""Lets only as many trials work at once as the machine has cores for, so that no trial slows another."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import psutil

_SECONDS_BETWEEN_LOOKS = 0.04
# If this much of one core has lain idle since the last look, there is room for another trial.
_SPARE = 0.5


def _idle_seconds() -> float:
    return float(psutil.cpu_times().idle)


class Cores:
    def __init__(self, count: int | None = None, idle_seconds: Callable[[], float] = _idle_seconds) -> None:
        """`idle_seconds` tells how long the cores have been idle so far, all together."""
        self._free = asyncio.Semaphore(count or os.cpu_count() or 1)
        self._idle_seconds = idle_seconds
        self._working: list[Callable[[], None]] = []
        self._next_look: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def take(self) -> AsyncIterator[Callable[[], None]]:
        """Waits for a core. The function that it yields gives the core up early, and may be called again.

        While the machine has time to spare, some trial is only waiting, as in a backoff. The one that has held
        its core the longest is taken for it, and loses the core.
        """

        def give_up() -> None:
            if give_up in self._working:
                self._working.remove(give_up)
                self._free.release()

        await self._free.acquire()
        self._working.append(give_up)
        try:
            if self._next_look is None:
                self._look_later()
            yield give_up
        finally:
            give_up()

    def _look_later(self) -> None:
        now = time.monotonic(), self._idle_seconds()
        self._next_look = asyncio.get_running_loop().call_later(_SECONDS_BETWEEN_LOOKS, self._look, *now)

    def _look(self, since: float, idle_before: float) -> None:
        self._next_look = None
        if self._working:
            if self._idle_seconds() - idle_before >= _SPARE * (time.monotonic() - since):
                self._working[0]()
            self._look_later()
