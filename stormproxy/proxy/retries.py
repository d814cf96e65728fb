"""Notices a request that repeats one that failed."""

from cachetools import FIFOCache

from stormproxy.wire.messages import Request

_REMEMBERED = 10_000
_SECONDS = 120
# A retry may seem to begin this much before the failure, because we can learn of a hang-up late.
_SLACK = 0.02


class Retries:
    def __init__(self) -> None:
        self._failed: FIFOCache[int, float] = FIFOCache(_REMEMBERED)

    def note(self, request: Request, *, began: float, ended: float, failed: bool) -> bool:
        """Whether this was a retry. Equal requests that overlap are not retries of each other."""
        if not (failed or self._failed):
            return False
        key = hash((request.method, request.host, request.port, request.target, request.body))
        last = self._failed.pop(key, None)
        if failed:
            self._failed[key] = ended
        return last is not None and -_SLACK <= began - last < _SECONDS
