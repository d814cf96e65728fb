"""Times one stream's waits, so that none ends early and their small overruns do not add up."""

import asyncio
import math
import time

# The loop's timers count whole milliseconds.
_TICK = 0.001
# At most this much lateness is made up in the next wait, since more would send a slow stream in a burst.
_MOST_MADE_UP = 0.01


class Pauses:
    def __init__(self) -> None:
        self._over: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._due = 0.0

    def start(self, seconds: float, *, follows_another: bool) -> asyncio.Future[None]:
        now = time.monotonic()
        late = min(max(now - self._due, 0), _MOST_MADE_UP) if follows_another else 0
        self._due = now + seconds - late
        self._over = asyncio.get_running_loop().create_future()
        if math.isfinite(seconds):
            self._check()
        return self._over

    def end(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._over and not self._over.done():
            self._over.set_result(None)

    def _check(self) -> None:
        # The loop reads its clock once a turn, so a timer set late in a long turn fires early.
        if (left := self._due - time.monotonic()) > 0:
            self._timer = asyncio.get_running_loop().call_later(max(left, _TICK), self._check)
        else:
            self.end()
