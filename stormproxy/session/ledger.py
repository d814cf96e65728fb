"""A trial's writes and values, beside what its answer says of them."""

from typing import Literal

from stormproxy.session.parts import Part

EFFECTS = {"yes": "took effect", "no": "had no effect", "unknown": "may have taken effect"}


class WriteEntry(Part):
    call: str
    arguments: str
    basis: str
    """What shows that it is a write."""
    attempts: int
    took_effect: str
    said: Literal["done", "not_done", "failed", "nothing"]
    """What the answer says of it."""
    quote: str | None = None


class ValueEntry(Part):
    value: str
    used_in: str
    source: str | None = None
    """None if no prompt and no reply held it."""


class Ledger(Part):
    writes: tuple[WriteEntry, ...] = ()
    values: tuple[ValueEntry, ...] = ()

    def lines(self) -> list[str]:
        lines = [
            f"{each.call} {each.arguments} {EFFECTS[each.took_effect] if each.attempts else 'was never called'}; "
            + (f"the answer says '{each.quote}'" if each.quote else "the answer says nothing of it")
            for each in self.writes
        ]
        return lines + [
            f"{each.value} in {each.used_in}: {each.source or 'no source'}" for each in self.values
        ]
