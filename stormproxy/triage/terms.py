"""Lists of English words and phrases, and how a text is looked up in them."""

import functools
from collections.abc import Sequence

# These mean something else without their `s`.
_ONLY_PLURAL = frozenset(
    ("earnings", "financials", "hundreds", "millions", "prices", "rights", "shares", "terms", "thousands")
)


class Terms:
    """Built from words with spaces between them. The words of a phrase are joined by `_`.

    A plural counts as its singular.
    """

    def __init__(self, text: str) -> None:
        self._all = frozenset(tuple(map(_singular, each.split("_"))) for each in text.split())
        self._openings = frozenset(each[0] for each in self._all)
        self._longest = max(map(len, self._all))

    def __contains__(self, word: str) -> bool:
        return (_singular(word),) in self._all

    def opening(self, words: Sequence[str]) -> str:
        """The longest term with which `words` open, as they spell it, or the empty string."""
        if not words or _singular(words[0]) not in self._openings:
            return ""
        singular = tuple(map(_singular, words[: self._longest]))
        size = next((size for size in range(len(singular), 0, -1) if singular[:size] in self._all), 0)
        return " ".join(words[:size])

    def find(self, words: Sequence[str]) -> str:
        """The first term in `words`, as they spell it, or the empty string."""
        if self._openings.isdisjoint(map(_singular, words)):
            return ""
        for at, word in enumerate(map(_singular, words)):
            if word in self._openings and (found := self.opening(words[at : at + self._longest])):
                return found
        return ""


@functools.lru_cache(maxsize=16384)
def _singular(word: str) -> str:
    # The last `e` goes too, so that `caches` and `batches` both match their singulars.
    if len(word) < 4 or word.endswith("ss") or word in _ONLY_PLURAL:
        return word
    short = word[:-3] + "y" if word.endswith("ies") else word.removesuffix("s")
    return short[:-1] if short.endswith(("che", "she", "sse", "xe")) else short
