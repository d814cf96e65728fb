"""An index that leaves its exchanges in their file, and gives the same answers as one that holds them.

An exact match is found at once, by its rough key. The other buckets need each request's outline, which is slow to
make, so they are filled in order: as far as a look-up needs, and by `index_next` when there is time.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from urllib.parse import urlsplit

from cachetools import LRUCache

from stormproxy.core.errors import UserError
from stormproxy.replay.index import Entry, Index, Key, loopback_port, route_of
from stormproxy.replay.rough_keys import RoughKeys
from stormproxy.replay.shapes import fingerprint
from stormproxy.replay.stand_ins import Swap
from stormproxy.session.records import ExchangeRecord, RequestRecord, Volatility
from stormproxy.session.scanner import Location
from stormproxy.wire.json_values import Object
from stormproxy.wire.messages import media_type

# The exchanges that were read last are kept, up to this many bytes of the file.
_CACHED_BYTES = 4_000_000
_MOST_WARNINGS = 10

type _Loaded = tuple[ExchangeRecord, Object]


class StoredEntry(Entry):
    __slots__ = ("digest", "id", "load", "location", "method", "parent", "rough_key", "trial", "url")

    id: int
    parent: int | None
    trial: str | None
    method: str
    url: str
    rough_key: int
    load: Callable[[Location], _Loaded]

    def __init__(self, location: Location) -> None:
        self.location = location
        self.buckets = ()
        self.is_retired = False
        self.digest: str | None = None

    @property
    def exchange(self) -> ExchangeRecord:
        return self.load(self.location)[0]

    @property
    def shape(self) -> Object:
        return self.load(self.location)[1]


class StoredIndex(Index):
    """A look-up raises UserError if a line that may be its exact match cannot be read."""

    def __init__(
        self,
        entries: Sequence[StoredEntry],
        volatility: Volatility,
        read: Callable[[Location], ExchangeRecord],
        warn: Callable[[str], None],
    ) -> None:
        super().__init__(volatility)
        self._entries, self._read, self._warn = entries, read, warn
        self._indexed = self._damaged = 0
        self._rough_keys = RoughKeys(volatility)
        self._by_rough_key: dict[int, list[StoredEntry]] = defaultdict(list)
        # The size of an exchange is capped, so that the largest too is read only once for a request.
        self._cache: LRUCache[Location, tuple[_Loaded, int]] = LRUCache(_CACHED_BYTES, lambda each: each[1])
        load = self._load
        for number, entry in enumerate(entries):
            entry.number, entry.load = number, load
            self._by_rough_key[entry.rough_key].append(entry)

    def index_next(self) -> bool:
        """Returns False if all are indexed."""
        if self._indexed == len(self._entries):
            return False
        entry = self._entries[self._indexed]
        self._indexed += 1
        try:
            self._file(entry)
        except UserError as error:
            self._damaged += 1
            if self._damaged <= _MOST_WARNINGS:
                self._warn(
                    f"{error} Later damaged lines are not listed."
                    if self._damaged == _MOST_WARNINGS
                    else str(error)
                )
        return True

    def retire(self, entry: Entry) -> None:
        assert isinstance(entry, StoredEntry)
        super().retire(entry)
        self._by_rough_key[entry.rough_key].remove(entry)

    def at_same_address(self, exchange: ExchangeRecord) -> list[ExchangeRecord]:
        # An exchange that is read again is another object, so it is told from the others by its value.
        return [each for each in super().at_same_address(exchange) if each != exchange]

    def is_handshake(self, path: str) -> bool | None:
        if path not in self._handshakes and path in self._gets:
            self._note_stream_at(path)
        return super().is_handshake(path)

    def ports_for(self, method: str, path: str) -> list[int]:
        if self._loopback_ports and not self._ports:
            for each_method, url in dict.fromkeys((entry.method, entry.url) for entry in self._entries):
                self._note_port(RequestRecord(method=each_method, url=url))
        return super().ports_for(method, path)

    def has_port(self, port: int) -> bool:
        return port in self._loopback_ports

    @functools.cached_property
    def _loopback_ports(self) -> set[int]:
        origins = {"/".join(url.split("/", 3)[:3]) for url in {entry.url for entry in self._entries}}
        return {port for each in origins if (port := loopback_port(RequestRecord(method="GET", url=each)))}

    @functools.cached_property
    def _gets(self) -> dict[str, list[StoredEntry]]:
        by_path = defaultdict(list)
        for entry in self._entries:
            if entry.method == "GET":
                by_path[urlsplit(entry.url).path].append(entry)
        return by_path

    def _note_stream_at(self, path: str) -> None:
        for entry in reversed(self._gets.pop(path)):
            try:
                exchange = self._read(entry.location)
            except UserError:
                continue  # The line is reported when it is indexed or asked for.
            if media_type(exchange.response.headers) == "text/event-stream":
                self._handshakes[path] = bool(exchange.handshake)
                return

    def _load(self, location: Location) -> _Loaded:
        if (found := self._cache.get(location)) is None:
            exchange = self._read(location)
            loaded = exchange, self.shape_of(exchange.request)
            found = self._cache[location] = loaded, min(location.size, _CACHED_BYTES // 4)
        return found[0]

    def _exact(self, shape: Object) -> Iterator[Entry]:
        digest = fingerprint(shape)
        for entry in self._by_rough_key.get(self._rough_keys.of_shape(shape), ()):
            entry.digest = entry.digest or fingerprint(entry.shape)
            if entry.digest == digest:
                yield entry

    def _bucket(self, key: Key) -> Iterable[Entry]:
        if self._indexed == len(self._entries):
            return super()._bucket(key)
        return self._growing(
            super()._bucket(key), lambda entry: any(each is self._buckets.get(key) for each in entry.buckets)
        )

    def _on_route(self, route: Key) -> Iterable[Entry]:
        if self._indexed == len(self._entries):
            return super()._on_route(route)
        return self._growing(
            super()._on_route(route), lambda entry: entry in self._all and route_of(entry.shape) == route
        )

    def _growing(self, known: Iterable[Entry], belongs: Callable[[Entry], bool]) -> Iterator[Entry]:
        """The entries that are known to belong, and then those that are found by indexing further."""
        start = self._indexed
        yield from list(known)
        for number in range(start, len(self._entries)):
            if number == self._indexed:
                self.index_next()
            if belongs(self._entries[number]):
                yield self._entries[number]

    def _allows(self, swap: Swap, entry: Entry, shape: Object) -> bool:
        # Whether one secret may stand in for another depends on every secret that was recorded.
        while self.index_next():
            pass
        return super()._allows(swap, entry, shape)
