"""Finds the recorded answer to a request."""

import itertools
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from stormproxy.session.records import ExchangeRecord, RequestRecord
from stormproxy.session.shapes import differences, fingerprint, shape_of
from stormproxy.text import plural
from stormproxy.wire.json_values import Object

# How many recordings are compared to explain a miss.
_COMPARED = 500


@dataclass
class _Queue:
    """The recordings of one request, in their order."""

    shape: Object
    first: ExchangeRecord
    unused: deque[ExchangeRecord] = field(default_factory=deque)
    total: int = 0


class Recording:
    def __init__(self, exchanges: Iterable[ExchangeRecord]) -> None:
        self._queues: dict[str, _Queue] = {}
        self._by_route: dict[tuple[str, ...], list[_Queue]] = defaultdict(list)
        self.size = 0
        for exchange in exchanges:
            if exchange.source == "proxy":
                continue
            shape = shape_of(exchange.request)
            key = fingerprint(shape)
            if key not in self._queues:
                self._queues[key] = _Queue(shape, exchange)
                self._by_route[_route(shape)].append(self._queues[key])
            self._queues[key].unused.append(exchange)
            self._queues[key].total += 1
            self.size += 1

    def take(self, request: RequestRecord) -> ExchangeRecord | str:
        """The next recording of this request, or why there is none."""
        shape = shape_of(request)
        queue = self._queues.get(fingerprint(shape)) or self._nearest(shape)
        if queue is None:
            return "the session holds no exchanges"
        name = f"#{queue.first.id} ({queue.first.request.method} {queue.first.request.url})"
        if queue.shape != shape and (found := list(itertools.islice(differences(queue.shape, shape), 4))):
            more = "; and more" if len(found) > 3 else ""
            return f"the nearest recording is {name}, which differs at {'; '.join(map(str, found[:3]))}{more}"
        if not queue.unused:
            times = plural(queue.total, "time")
            return f"the nearest recording is {name}, but it was recorded {times} and is used up"
        exchange = queue.unused.popleft()
        if exchange.response.status == 101:
            return f"recording #{exchange.id} is a WebSocket or other upgrade, and those are not recorded"
        if exchange.response.omitted:
            return f"recording #{exchange.id} is incomplete: {exchange.response.omitted}"
        return exchange

    def _nearest(self, shape: Object) -> _Queue | None:
        def distance(queue: _Queue) -> tuple[int, bool]:
            found = itertools.islice(differences(queue.shape, shape), 50)
            return sum(10 if each.path in ("method", "path") else 1 for each in found), not queue.unused

        candidates = self._by_route.get(_route(shape)) or self._queues.values()
        unused_first = sorted(candidates, key=lambda queue: not queue.unused)
        return min(unused_first[:_COMPARED], key=distance, default=None)


def _route(shape: Object) -> tuple[str, ...]:
    return shape["method"], shape["host"], shape["path"]
