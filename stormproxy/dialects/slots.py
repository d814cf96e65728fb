"""Places in a payload that hold a piece of text."""

from collections.abc import Iterable
from dataclasses import dataclass

from stormproxy.wire.json_values import Object, text_at


@dataclass(frozen=True, slots=True)
class Slot:
    holder: Object
    key: str

    @property
    def text(self) -> str:
        return text_at(self.holder, self.key)

    def put(self, text: str) -> None:
        self.holder[self.key] = text


def filled(holders: Iterable[Object], key: str) -> list[Slot]:
    return [Slot(holder, key) for holder in holders if text_at(holder, key)]


def joined(slots: Iterable[Slot]) -> str:
    return "".join(slot.text for slot in slots)


def spread(slots: list[Slot], text: str) -> None:
    """Share text among the slots in their old sizes, so that an unchanged beginning stays where it was."""
    start = 0
    for slot in slots:
        end = len(text) if slot is slots[-1] else start + len(slot.text)
        slot.put(text[start:end])
        start = end
