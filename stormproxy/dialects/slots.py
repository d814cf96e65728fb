"""Places in a payload that can be read and written."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from stormproxy.wire.json_values import Object, text_at


class Piece(Protocol):
    @property
    def text(self) -> str: ...
    def put(self, value: str, /) -> None: ...


@dataclass(frozen=True, slots=True)
class Slot:
    holder: Object
    key: str

    @property
    def value(self) -> Any:
        return self.holder.get(self.key)

    @property
    def text(self) -> str:
        return text_at(self.holder, self.key)

    def put(self, value: Any) -> None:
        self.holder[self.key] = value


def filled(holders: Iterable[Object], key: str) -> list[Slot]:
    return [Slot(holder, key) for holder in holders if text_at(holder, key)]


def present(holders: Iterable[Any], *keys: str) -> list[Slot]:
    objects = (holder for holder in holders if isinstance(holder, dict))
    return [Slot(holder, key) for holder in objects for key in keys if holder.get(key) is not None]


def joined(pieces: Iterable[Piece]) -> str:
    return "".join(piece.text for piece in pieces)


def spread(pieces: Sequence[Piece], text: str) -> None:
    """Write text across the pieces, keeping their old lengths, so that an unchanged start stays in the same events."""
    start = 0
    for piece in pieces:
        end = len(text) if piece is pieces[-1] else start + len(piece.text)
        piece.put(text[start:end])
        start = end


def remove[T](items: list[T], unwanted: Iterable[object]) -> None:
    """Remove items by identity, because two different parts of a reply may be equal."""
    gone = set(map(id, unwanted))
    items[:] = [item for item in items if id(item) not in gone]


def position_of(items: Sequence[object], wanted: object) -> int:
    return next(at for at, item in enumerate(items) if item is wanted)


def list_at(holder: Object, key: str) -> list[Any]:
    """The list in that field, which is made if there is none."""
    if not isinstance(holder.get(key), list):
        holder[key] = []
    found: list[Any] = holder[key]
    return found
