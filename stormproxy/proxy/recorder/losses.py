"""Marks in the session where exchanges are missing, so that an audit gives no verdict that they could change."""

import asyncio
from collections.abc import Callable

from stormproxy.session.records import LossRecord

_SECONDS_BETWEEN_TRIES = 1
_MOST_TIMES = 20_000


class Losses:
    def __init__(self, write: Callable[[LossRecord, Callable[[str], None]], None]) -> None:
        """`write` is given a record, and a function to call if that is lost too."""
        self.count = 0
        """How many are not yet marked."""
        self._write = write
        self._times: list[str] = []
        self._timer: asyncio.TimerHandle | None = None

    def add(self, began: str) -> None:
        self._keep(1, [began])

    def flush(self) -> None:
        count, times, self.count, self._times = self.count, self._times, 0, []
        if count:
            self._write(LossRecord(count=count, times=tuple(times)), lambda _: self._keep(count, times))

    def _keep(self, count: int, times: list[str]) -> None:
        self.count += count
        self._times += times[: _MOST_TIMES - len(self._times)]
        self._timer = self._timer or asyncio.get_running_loop().call_later(_SECONDS_BETWEEN_TRIES, self._try)

    def _try(self) -> None:
        self._timer = None
        self.flush()
