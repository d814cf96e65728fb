"""How far compressed bytes may expand, so that a few of them cannot fill the memory or the disk."""

EXPANDS_TOO_FAR = "expands beyond the limit for its compressed size"

# Ordinary JSON shrinks 5 to 50 times. The free part lets a body of a few megabytes shrink by any ratio.
_FREE_BYTES = 8 * 1024 * 1024
_BYTES_PER_BYTE = 200
_FREE_ITEMS = 250_000
_ITEMS_PER_BYTE = 8

_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r"))
_ITEM_MARKS = b"\n\r{["


class Allowance:
    """Grows with the bytes that arrive, and shrinks with what they expand to.

    Size is counted as a session stores it, where a control character takes six bytes. Lines, objects and arrays are
    counted as well, because each takes a hundred bytes or more once it is parsed.
    """

    def __init__(self) -> None:
        self._bytes = _FREE_BYTES
        self._items = _FREE_ITEMS

    def earn(self, compressed_size: int) -> None:
        self._bytes += _BYTES_PER_BYTE * compressed_size
        self._items += _ITEMS_PER_BYTE * compressed_size

    def spend(self, expanded: bytes) -> bool:
        """Returns False if these bytes are more than is left."""
        self._bytes -= len(expanded) + 5 * _count(_CONTROLS, expanded)
        self._items -= _count(_ITEM_MARKS, expanded)
        return self._bytes >= 0 and self._items >= 0


def _count(wanted: bytes, content: bytes) -> int:
    return len(content) - len(content.translate(None, wanted))
