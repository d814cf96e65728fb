"""Finds the recordings of a request, without scanning them all."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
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


@dataclass(eq=False)
class Entry:
    exchange: ExchangeRecord
    shape: Object
    number: int
    buckets: list[dict["Entry", None]] = field(default_factory=list)

    @property
    def time(self) -> datetime:
        return time_of(self.exchange)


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
        self._buckets: dict[tuple[str, ...], dict[Entry, None]] = defaultdict(dict)
        self._stand_ins = StandIns()
        self._all: dict[Entry, None] = {}
        self._by_route: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
        self._ports: dict[tuple[str, str], dict[int, None]] = defaultdict(dict)
        self._handshakes: dict[str, bool] = {}

    def add(self, exchange: ExchangeRecord) -> Entry:
        entry = Entry(exchange, self.shape_of(exchange.forwarded or exchange.request), len(self._all))
        keys = _keys(entry.shape)
        if is_redacted := has_marker(as_text(entry.shape)):
            self._stand_ins.add(exchange.trial, entry.shape)
        if has_marker(entry.shape["path"]):
            keys[2] = _route(entry.shape)[:2]
        entry.buckets = [self._buckets[key] for key in (keys if is_redacted else keys[:2])]
        for bucket in (*entry.buckets, self._all):
            bucket[entry] = None
        self._by_route[_route(entry.shape)].append(entry)
        if (port := exchange.request.port) and is_loopback(exchange.request.hostname):
            self._ports[exchange.request.method, outline({"": without_model(exchange.request.path)})][
                port
            ] = None
        if exchange.request.method == "GET" and media_type(exchange.response.headers) == "text/event-stream":
            self._handshakes[exchange.request.path] = bool(exchange.handshake)
        return entry

    def is_handshake(self, path: str) -> bool | None:
        """Whether the event stream that was recorded at this path was an MCP server's. None if there was none."""
        return self._handshakes.get(path)

    def at_same_address(self, exchange: ExchangeRecord) -> list[ExchangeRecord]:
        """The other recordings with this one's method, host and path, whether or not they are used up."""
        entries = self._by_route.get(_route(self.shape_of(exchange.request)), ())
        return [entry.exchange for entry in entries if entry.exchange is not exchange]

    def retire(self, entry: Entry) -> None:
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
        exact, *alike = (self._buckets.get(key, {}) for key in _keys(shape))
        yield from map(RecordedMatch, exact)
        alike.append(self._buckets.get(_route(shape)[:2], {}))  # Those whose path was redacted.
        if has_marker(as_text(shape)):
            alike.append(
                {
                    entry: None
                    for entry in self._by_route.get(_route(shape), ())[:_COMPARED]
                    if entry in entry.buckets[0]
                }
            )
        seen = set()
        for entry in itertools.islice(itertools.chain(*alike), _COMPARED):
            if entry not in exact and entry not in seen:
                seen.add(entry)
                changes = self._changes(entry, shape)
                if changes is not None and all(
                    self._is_volatile(each, shape) or (each.old, each.new) in known for each in changes
                ):
                    yield RecordedMatch(entry, changes)

    def learn_from(self, shape: Object, used: set[Entry]) -> RecordedMatch | None:
        """Match a second clean run with the first, and learn that the words which differ change in every run."""
        entries = (entry for entry in self._buckets.get(_keys(shape)[1], {}) if entry not in used)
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
            return sum(
                10 if each.path in ("method", "path") else 1 for each in found
            ), entry not in entry.buckets[0]

        candidates = itertools.islice(self._by_route.get(_route(shape)) or self._all, _COMPARED)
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


def _route(shape: Object) -> tuple[str, ...]:
    return shape["method"], shape["host"], without_labels(shape["path"])


def _change(swap: Swap) -> Change:
    return Change(swap.place, swap.recorded, swap.sent, is_incidental=True)


def _keys(shape: Object) -> list[tuple[str, ...]]:
    """The keys of a request's buckets, from the narrowest: the exact request, its outline, and its route."""
    return [(fingerprint(shape),), (fingerprint({"": outline(shape)}), ""), _route(shape)]


def _place(change: Change, shape: Object) -> str:
    return f"{shape['method']} {outline({'': shape['path']})[6:-2]} {change.place}"
