"""Notices a request that repeats one that failed."""

from cachetools import FIFOCache

from stormproxy.dialects import ApiCall
from stormproxy.dialects.normalising import normalise
from stormproxy.wire.json_values import as_text, dig, serialise

_REMEMBERED = 10_000
_SECONDS = 120
# A retry may seem to begin this much before the failure, because we can learn of a hang-up late.
_SLACK = 0.02


class Retries:
    def __init__(self) -> None:
        self._failed: FIFOCache[int, float] = FIFOCache(_REMEMBERED)

    def note(self, call: ApiCall, *, began: float, ended: float, failed: bool) -> bool:
        """Whether this was a retry. Equal requests that overlap are not retries of each other."""
        if not (failed or self._failed):
            return False
        request = call.request
        key = hash((request.method, request.host, request.port, request.target, _content(call)))
        last = self._failed.pop(key, None)
        if failed:
            self._failed[key] = ended
        return last is not None and -_SLACK <= began - last < _SECONDS


def _content(call: ApiCall) -> bytes:
    """The body, without the id and the metadata that a JSON-RPC client makes anew for each sending."""
    if dig(call.body, "jsonrpc") is None:
        return call.request.body
    body = dict(call.body)
    normalise(body, as_text)
    # Parameters that are given by position are a list, which `normalise` does not keep.
    return serialise([body, call.body["params"]] if isinstance(call.body.get("params"), list) else body)
