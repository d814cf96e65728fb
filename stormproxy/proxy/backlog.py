"""Defers work so that traffic goes first. Recording a stream takes far longer than relaying one of its events."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

# A job waits no longer than this, so that an exchange is on disk within a second of its end.
_LONGEST_WAIT = 0.8


class Backlog:
    """Runs one job in each turn of the event loop, so that many streams ending at once do not delay the others."""

    def __init__(self) -> None:
        self._jobs: deque[tuple[float, Callable[[], None]]] = deque()
        self._is_resting = False

    def add(self, job: Callable[[], None]) -> None:
        self._jobs.append((time.monotonic() + _LONGEST_WAIT, job))
        if not self._is_resting:
            self._take_turn()

    def finish(self) -> None:
        while self._jobs:
            self._jobs.popleft()[1]()

    def _take_turn(self) -> None:
        self._is_resting = bool(self._jobs)
        if self._jobs:
            asyncio.get_running_loop().call_soon(self._take_turn)
            self._jobs.popleft()[1]()
        while self._jobs and self._jobs[0][0] < time.monotonic():
            self._jobs.popleft()[1]()
