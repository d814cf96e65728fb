"""Opens a session for replay. A small one is read into memory, and a large one is served from its file."""

import asyncio
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

from stormproxy.core.errors import UserError
from stormproxy.replay.canonical import canonical
from stormproxy.replay.recording import Recording, as_sent
from stormproxy.replay.responses import Miss, Served
from stormproxy.replay.rough_keys import RoughKeys
from stormproxy.replay.stored_index import StoredEntry, StoredIndex
from stormproxy.session.children import without_children
from stormproxy.session.reader import Session, UnfinishedLine, header_of, read_session
from stormproxy.session.records import ExchangeRecord, RequestRecord, Source, Volatility
from stormproxy.session.scanner import Scanner

_MOST_BYTES_IN_MEMORY = 2_000_000


def load_recording(path: Path, volatile: tuple[str, ...], warn: Callable[[str], None]) -> Recording:
    """`volatile` names fields that do not count, beside those that the session names."""
    if header_of(path).bodies is False:
        raise UserError(f"{path} was recorded with --no-bodies, so it cannot be replayed. Record it again.")
    if path.stat().st_size > _MOST_BYTES_IN_MEMORY:
        return StoredRecording(path, volatile, warn)
    session = read_session(path)
    for warning in session.warnings:
        warn(warning)
    return Recording(session.exchanges, _volatility(session, volatile))


def _volatility(session: Session, volatile: tuple[str, ...]) -> Volatility:
    return session.volatility.model_copy(update={"fields": session.volatility.fields + volatile})


class _Request(TypedDict):
    method: str
    url: str
    body: NotRequired[str | None]
    body_base64: NotRequired[str | None]
    messages: NotRequired[list[Any] | None]


class _Summary(TypedDict):
    type: Literal["exchange"]
    id: int
    parent: NotRequired[int | None]
    trial: NotRequired[str | None]
    carried: NotRequired[bool | None]
    source: Source
    request: _Request


class StoredRecording(Recording):
    def __init__(self, path: Path, volatile: tuple[str, ...], warn: Callable[[str], None]) -> None:
        self._scanner, self._warn = Scanner(path, _Summary), warn
        self._refused: set[StoredEntry] = set()
        self._copies: set[StoredEntry] = set()
        assumed = Volatility(fields=volatile)
        entries = sorted(self._scan(assumed), key=lambda entry: entry.id)
        volatility = _volatility(Session(path, self._scanner.header, self._scanner.others), volatile)
        if (volatility.fields, volatility.patterns) != (assumed.fields, assumed.patterns):
            # A failed trial's file says what is volatile only after its exchanges.
            keys = RoughKeys(volatility)
            for entry in entries:
                entry.rough_key = self._key_from_shape(entry, keys, volatility)
        calls, self._stored_children = without_children(entries)
        calls = [entry for entry in calls if entry not in self._refused]
        self._stored = StoredIndex(calls, volatility, lambda place: as_sent(self._scanner.read(place)), warn)
        super().__init__((), volatility, self._stored)
        self.size = len(calls)
        for entry in filter(self._copies.__contains__, calls):
            self._carried.add(entry.exchange)

    def take(self, request: RequestRecord, *, keep: bool = False) -> Served | Miss:
        try:
            return super().take(request, keep=keep)
        except UserError as error:
            return Miss(str(error).removesuffix("."))

    async def finish_indexing(self) -> None:
        while self._stored.index_next():
            await asyncio.sleep(0)

    def _children_of(self, exchange: ExchangeRecord) -> tuple[ExchangeRecord, ...]:
        children = self._stored_children.get((exchange.trial, exchange.id), ())
        return tuple(self._scanner.read(child.location) for child in children)

    def _scan(self, volatility: Volatility) -> Iterator[StoredEntry]:
        keys = RoughKeys(volatility)
        for location, summary in self._scanner.scan(self._on_damage):
            entry, request = StoredEntry(location), summary["request"]
            entry.id, entry.parent, entry.trial = summary["id"], summary.get("parent"), summary.get("trial")
            entry.method, entry.url = request["method"], sys.intern(request["url"])
            key = None
            if request.get("body_base64") is None and not request.get("messages"):
                try:
                    key = keys.of_request(entry.method, entry.url, request.get("body") or "")
                except ValueError:
                    key = None  # The URL is damaged, and reading the whole line will say so.
            entry.rough_key = self._key_from_shape(entry, keys, volatility) if key is None else key
            if summary["source"] == "proxy":
                self._refused.add(entry)
            if summary.get("carried"):
                self._copies.add(entry)
            yield entry

    def _key_from_shape(self, entry: StoredEntry, keys: RoughKeys, volatility: Volatility) -> int:
        return keys.of_shape(canonical(self._scanner.read(entry.location).request, volatility))

    def _on_damage(self, error: UserError) -> None:
        if not isinstance(error, UnfinishedLine):
            raise error
        self._warn(str(error))
