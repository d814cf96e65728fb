"""Finds the recordings of a request, without scanning them all."""

import itertools
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from stormproxy.dialects.model_settings import without_model
from stormproxy.network.addresses import is_loopback
from stormproxy.redaction.markers import has_marker, without_labels
from stormproxy.replay.canonical import canonical
from stormproxy.replay.shapes import Difference, differences, fingerprint
from stormproxy.replay.stand_ins import StandIns, Swap, swaps_in
from stormproxy.replay.volatile import Change, changes_in, masked, outline
from stormproxy.session.records import ExchangeRecord, RequestRecord, Volatility
from stormproxy.wire.json_values import Object, as_text
from stormproxy.wire.messages import media_type

# At most this many recordings are compared with a request that has no exact match.
_COMPARED = 500


type Key = tuple[str, ...]


class Entry(ABC):
    __slots__ = ("buckets", "is_retired", "number")

    number: int
    buckets: tuple[dict["Entry", None], ...]
    is_retired: bool

    @property
    @abstractmethod
    def exchange(self) -> ExchangeRecord: ...

    @property
    @abstractmethod
    def shape(self) -> Object: ...

    @property
    def time(self) -> datetime:
        return time_of(self.exchange)


class _HeldEntry(Entry):
    def __init__(self, exchange: ExchangeRecord, shape: Object, number: int) -> None:
        self._exchange, self._shape = exchange, shape
        self.number, self.buckets, self.is_retired = number, (), False

    @property
    def exchange(self) -> ExchangeRecord:
        return self._exchange

    @property
    def shape(self) -> Object:
        return self._shape


def time_of(exchange: ExchangeRecord) -> datetime:
    try:
        return datetime.fromisoformat(exchange.time)
    except ValueError:
        return datetime.now(UTC)


@dataclass(frozen=True)
class RecordedMatch:
    entry: Entry
    changes: tuple[Change, ...] = ()
    is_edited: bool = False
    """The conversation is the same, and the prompt, the tools, the model or its parameters are not."""


class Index:
    def __init__(self, volatility: Volatility) -> None:
        self.volatility = volatility
        self.learned = set(volatility.learned)
        self._buckets: dict[Key, dict[Entry, None]] = defaultdict(dict)
        self._stand_ins = StandIns()
        self._all: dict[Entry, None] = {}
        self._by_route: dict[Key, list[Entry]] = defaultdict(list)
        self._ports: dict[tuple[str, str], dict[int, None]] = defaultdict(dict)
        self._handshakes: dict[str, bool] = {}

    def add(self, exchange: ExchangeRecord) -> Entry:
        entry = _HeldEntry(exchange, self.shape_of(exchange.forwarded or exchange.request), len(self._all))
        self._file(entry, (fingerprint(entry.shape),))
        self._note_port(exchange.request)
        if exchange.request.method == "GET" and media_type(exchange.response.headers) == "text/event-stream":
            self._handshakes[exchange.request.path] = bool(exchange.handshake)
        return entry

    def _file(self, entry: Entry, *keys: Key) -> None:
        """Puts the entry in these buckets, in that of its outline and, if it was redacted, in that of its route."""
        shape = entry.shape
        route = route_of(shape)
        keys += (_outline_key(shape),)
        if has_marker(as_text(shape)):
            self._stand_ins.add(entry.exchange.trial, shape)
            keys += (route[:2] if has_marker(shape["path"]) else route,)
        if not entry.is_retired:
            entry.buckets = tuple(self._buckets[key] for key in keys)
        for bucket in (*entry.buckets, self._all):
            bucket[entry] = None
        self._by_route[route].append(entry)

    def _note_port(self, request: RequestRecord) -> None:
        if port := loopback_port(request):
            self._ports[request.method, outline({"": without_model(request.path)})][port] = None

    def _exact(self, shape: Object) -> Iterable[Entry]:
        return self._bucket((fingerprint(shape),))

    def _bucket(self, key: Key) -> Iterable[Entry]:
        return self._buckets.get(key, ())

    def _on_route(self, route: Key) -> Iterable[Entry]:
        """This includes the entries that are retired."""
        return self._by_route.get(route, ())

    def is_handshake(self, path: str) -> bool | None:
        """Whether the event stream that was recorded at this path was an MCP server's. None if there was none."""
        return self._handshakes.get(path)

    def at_same_address(self, exchange: ExchangeRecord) -> list[ExchangeRecord]:
        """The other recordings with this one's method, host and path, whether or not they are used up."""
        entries = self._on_route(route_of(self.shape_of(exchange.request)))
        return [entry.exchange for entry in entries if entry.exchange is not exchange]

    def retire(self, entry: Entry) -> None:
        entry.is_retired = True
        for bucket in entry.buckets:
            del bucket[entry]

    def shape_of(self, request: RequestRecord) -> Object:
        return canonical(request, self.volatility)

    def matches(self, shape: Object, renamed: Iterable[tuple[str, str]] = ()) -> Iterator[RecordedMatch]:
        """The recordings that match. `renamed` holds words and secrets that are known to have changed in this run.

        A recording with other secrets is offered only if none has the same ones.
        """
        known, has_same = set(renamed), False
        taken = {old for old, _ in known}
        others: dict[int, list[RecordedMatch]] = defaultdict(list)
        for match in self._matches_but_for_secrets(shape, known):
            swaps = list(swaps_in(match.entry.shape, shape))
            if not swaps:
                has_same = True
                yield match
            elif not has_same and all(self._allows(swap, match.entry, shape) for swap in swaps):
                # Recordings are preferred in which each secret replaces the same recorded one as it did before.
                new = [swap for swap in swaps if (swap.recorded, swap.sent) not in known]
                distance = sum(2 if swap.recorded in taken else 1 for swap in new)
                others[distance].append(
                    RecordedMatch(match.entry, match.changes + tuple(map(_change, swaps)))
                )
        if others and not has_same:
            yield from others[min(others)]

    def _allows(self, swap: Swap, entry: Entry, shape: Object) -> bool:
        is_learned = _place(_change(swap), shape) in self.learned
        return is_learned or self._stand_ins.allows(swap, entry.exchange.trial, entry.shape)

    def _matches_but_for_secrets(self, shape: Object, known: set[tuple[str, str]]) -> Iterator[RecordedMatch]:
        seen = set()
        for entry in self._exact(shape):
            seen.add(entry)
            yield RecordedMatch(entry)
        for entry in itertools.islice(self._alike(shape), _COMPARED):
            if entry not in seen:
                seen.add(entry)
                changes = self._changes(entry, shape)
                if changes is not None and all(
                    self._is_volatile(each, shape) or (each.old, each.new) in known for each in changes
                ):
                    yield RecordedMatch(entry, changes)

    def _alike(self, shape: Object) -> Iterator[Entry]:
        route = route_of(shape)
        yield from self._bucket(_outline_key(shape))
        yield from self._bucket(route)
        yield from self._bucket(route[:2])  # Those whose path was redacted.
        if has_marker(as_text(shape)):
            yield from (
                each for each in itertools.islice(self._on_route(route), _COMPARED) if not each.is_retired
            )

    def learn_from(self, shape: Object, used: set[Entry]) -> RecordedMatch | None:
        """Match a second clean run with the first, and learn that the words which differ change in every run."""
        entries = (entry for entry in self._bucket(_outline_key(shape)) if entry not in used)
        found = [
            RecordedMatch(entry, changes + tuple(map(_change, swaps_in(entry.shape, shape))))
            for entry in entries
            if (changes := self._changes(entry, shape)) is not None
        ]
        nearest = min(found, key=lambda match: len(match.changes), default=None)
        self.learned |= {_place(each, shape) for each in (nearest.changes if nearest else ())}
        return nearest

    def nearest(self, shape: Object) -> tuple[Entry, list[Difference]] | None:
        def unexplained(entry: Entry) -> list[Difference]:
            now = datetime.now(UTC)
            found = itertools.islice(differences(entry.shape, shape), 50)
            refused = (swap for swap in swaps_in(entry.shape, shape) if not self._allows(swap, entry, shape))
            return [Difference(*swap) for swap in refused] + [
                self._masked(each, entry.time, now)
                for each in found
                if not all(
                    change and self._is_volatile(change, shape)
                    for change in changes_in(each, entry.time, now)
                )
            ]

        def distance(pair: tuple[Entry, list[Difference]]) -> tuple[int, bool]:
            entry, found = pair
            return sum(10 if each.path in ("method", "path") else 1 for each in found), entry.is_retired

        on_route = list(itertools.islice(self._on_route(route_of(shape)), _COMPARED))
        candidates = on_route or itertools.islice(self._all, _COMPARED)
        return min(((entry, unexplained(entry)) for entry in candidates), key=distance, default=None)

    def _masked(self, difference: Difference, then: datetime, now: datetime) -> Difference:
        """Blanks the words that do not count, so that a miss quotes those that do."""
        path, recorded, sent = difference.path, difference.recorded, difference.sent
        if not (isinstance(recorded, str) and isinstance(sent, str)):
            return difference
        old, new = masked(recorded, path, then, self.learned)[0], masked(sent, path, now, self.learned)[0]
        return difference if old == new else Difference(path, old, new)

    def ports_for(self, method: str, path: str) -> list[int]:
        return list(self._ports.get((method, outline({"": without_model(path)})), ()))

    def has_port(self, port: int) -> bool:
        return any(port in ports for ports in self._ports.values())

    def _changes(self, entry: Entry, shape: Object) -> tuple[Change, ...] | None:
        changes, now = [], datetime.now(UTC)
        for difference in differences(entry.shape, shape):
            for change in changes_in(difference, entry.time, now):
                if change is None or difference.path == "host":
                    return None
                changes.append(change)
        return tuple(changes)

    def _is_volatile(self, change: Change, shape: Object) -> bool:
        return change.is_incidental or _place(change, shape) in self.learned


class Ports:
    """Loopback ports may change between runs. A new port is paired with a recorded one that served the same path."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._recorded: dict[int, int] = {}

    def had_a_backend(self, host: str, port: int) -> bool:
        return self._index.has_port(port) and is_loopback(host)

    def recorded(self, method: str, host: str, port: int, path: str) -> int:
        if not is_loopback(host):
            return port
        if port not in self._recorded:
            free = (
                each for each in self._index.ports_for(method, path) if each not in self._recorded.values()
            )
            if (found := port if self._index.has_port(port) else next(free, None)) is None:
                return port
            self._recorded[port] = found
        return self._recorded[port]


def loopback_port(request: RequestRecord) -> int | None:
    return request.port if request.port and is_loopback(request.hostname) else None


def route_of(shape: Object) -> Key:
    return shape["method"], shape["host"], without_labels(shape["path"])


def _change(swap: Swap) -> Change:
    return Change(swap.place, swap.recorded, swap.sent, is_incidental=True)


def _outline_key(shape: Object) -> Key:
    return fingerprint({"": outline(shape)}), ""


def _place(change: Change, shape: Object) -> str:
    return f"{shape['method']} {outline({'': shape['path']})[6:-2]} {change.place}"
