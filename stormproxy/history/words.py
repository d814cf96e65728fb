"""The words in a tool's name or path, and the values in its arguments."""

import functools
import re
from collections.abc import Iterator
from typing import Any

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SUFFIX = re.compile(r"(?:ations?|ments?|ings?|ied|ies|ed|es|s|e|y)$")
_ID_IN_A_PATH = re.compile(r"/(?!v\d+\b)[^/\s,]*\d[^/\s,]*")
_EMPTY_WORDS = frozenset(
    "a all an and api by call calls for from http in mcp of on or the to tool tools v via with".split()  # noqa: SIM905
)
READING_VERBS = frozenset(
    """analyze analyse browse calculate check compute count describe download estimate explain fetch find get inspect
    list load look lookup preview query read resolve retrieve search show summarize validate verify view""".split()  # noqa: SIM905
)


@functools.lru_cache(maxsize=8192)
def stem(word: str) -> str:
    """Equal for `cancel`, `cancelled` and `cancellation`. It need not be a word itself."""
    word = word.lower()
    short = _SUFFIX.sub("", word)
    return re.sub(r"(.)\1$", r"\1", short if len(short) >= 3 else word)


def words_in(name: str) -> list[str]:
    """`sendEmail`, `send_email` and `/send-email` all give the same."""
    return [word for word in map(str.lower, _WORD.findall(name)) if word not in _EMPTY_WORDS]


def stems_in(name: str) -> set[str]:
    return set(map(stem, words_in(name)))


def is_reading_verb(name: str) -> bool:
    """Whether a name ends in a verb such as `get` or `search`."""
    return not READING_VERBS.isdisjoint(words_in(name)[-1:])


def without_ids(text: str) -> str:
    """The text with a `*` for each id in a path, so that it is the same for every user."""
    return _ID_IN_A_PATH.sub("/*", text)


def values_in(arguments: Any) -> Iterator[str]:
    """Every text and number at any depth."""
    if isinstance(arguments, dict | list):
        for item in arguments.values() if isinstance(arguments, dict) else arguments:
            yield from values_in(item)
    elif arguments not in (None, "") and not isinstance(arguments, bool):
        yield str(arguments)
