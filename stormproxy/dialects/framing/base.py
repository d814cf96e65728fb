"""What every framing has in common."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from stormproxy.wire.json_values import parse, serialise


@dataclass(eq=False)
class Event:
    """One event of a stream, or the whole of an unstreamed body. Edits change `data` in place."""

    data: Any = None
    name: str = ""
    payload: bytes | None = b""
    """The bytes that `data` was parsed from. None marks filler, such as a comment, which is not counted."""
    raw: bytes = b""
    """The bytes as they arrived, with their framing. This is empty for an event that we made."""
    whole: bool = False

    @property
    def is_filler(self) -> bool:
        return self.payload is None

    def copy(self) -> "Event":
        return replace(self, data=copy.deepcopy(self.data))


class Framing(ABC):
    """Splits one body into events. Joining the `raw` bytes of all the events gives the body back."""

    streamed: ClassVar[bool] = True
    binary: ClassVar[bool] = False
    comment: ClassVar[bytes] = b""
    """Bytes that keep a connection busy and mean nothing, if the framing has any."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._scanned = 0

    def feed(self, data: bytes) -> list[Event]:
        self._buffer += data
        events = []
        while (end := self._find_end()) is not None:
            events.append(self._read(bytes(self._buffer[:end])))
            del self._buffer[:end]
            self._scanned = 0
        self._scanned = len(self._buffer)
        return events

    def close(self) -> list[Event]:
        """Returns the bytes that are left when the body ends, as a last event."""
        rest, self._buffer = bytes(self._buffer), bytearray()
        return [self._read(rest)] if rest else []

    def split(self, body: bytes) -> list[Event]:
        return self.feed(body) + self.close()

    @property
    def held(self) -> int:
        return len(self._buffer)

    def render(self, event: Event) -> bytes:
        """The event's bytes. An event that was not edited keeps exactly the bytes that arrived."""
        if event.raw and event.data is None:
            return event.raw
        # The payloads are compared as text, because in Python 1, 1.0 and True are equal.
        payload = serialise(event.data)
        unchanged = event.raw and payload == serialise(parse(event.payload or b""))
        return event.raw if unchanged else self.wrap(payload, event)

    @abstractmethod
    def wrap(self, payload: bytes, like: Event) -> bytes:
        """Frame a payload, keeping whatever else the event carries."""

    @abstractmethod
    def _find_end(self) -> int | None:
        """Where the first event in the buffer ends. The first `_scanned` bytes held no end before."""

    @abstractmethod
    def _read(self, raw: bytes) -> Event: ...


class Whole(Framing):
    streamed = False

    def wrap(self, payload: bytes, like: Event) -> bytes:
        return payload

    def _find_end(self) -> int | None:
        return None

    def _read(self, raw: bytes) -> Event:
        return Event(parse(raw), payload=raw, raw=raw, whole=True)
