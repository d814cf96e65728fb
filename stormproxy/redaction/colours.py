"""A terminal's colour codes, which may stand between a name and its value."""

import re
from bisect import bisect_left, bisect_right

_CODE = re.compile(r"(?:\x1b|\\(?<!\\\\)\\*+u001[bB])\[[\d;]{0,40}+[mK]")


class Uncoloured:
    """A text without its colour codes, and the way back to positions in the original."""

    def __init__(self, original: str) -> None:
        self.text = original
        self._places: list[int] = []
        self._removed = [0]
        if "\x1b" in original or "\\u001" in original:
            self.text = _CODE.sub(self._remove, original)

    def _remove(self, code: re.Match[str]) -> str:
        self._places.append(code.start() - self._removed[-1])
        self._removed.append(self._removed[-1] + len(code[0]))
        return ""

    def original_span(self, start: int, end: int) -> tuple[int, int]:
        """The codes on each side are left outside the span."""
        return (
            start + self._removed[bisect_right(self._places, start)],
            end + self._removed[bisect_left(self._places, end)],
        )
