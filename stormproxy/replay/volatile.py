"""Tells a word that changes from run to run from one that changes the meaning."""

import functools
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime

from stormproxy.redaction.markers import without_labels
from stormproxy.replay.dates import DATE, is_now
from stormproxy.replay.shapes import Difference
from stormproxy.wire.json_values import Object

# A date, or a word that holds a digit.
_WORD = re.compile(
    rf"(?<![\w-])({DATE}|(?=[^\W\d]{{0,64}}(?:-[^\W\d]{{0,16}}){{0,4}}\d)[\w-]+(?:[.:+]\d[\w-]*)*)",
    re.ASCII,
)
_INCIDENTAL = re.compile(r"(?:trace|span|correlation)[-_]?id$|nonce$|traceparent$", re.IGNORECASE)
_CONTEXT = 16
_TELLING = 4
_LONGEST_CACHED = 4096


@dataclass(frozen=True)
class Change:
    """One word that differs between two requests that are otherwise alike."""

    place: str
    """Where the word is: its field, and the text on either side of it."""
    old: str
    new: str
    is_incidental: bool


def outline(shape: Object) -> str:
    """The request with its volatile words and secrets blanked, which is equal for requests that are alike."""
    text = without_labels(json.dumps(shape, sort_keys=True, ensure_ascii=False))
    # No word spans a quotation mark. Most strings recur from request to request, so each is searched only once.
    pieces = text.replace("\\", " \\ ").split('"')
    return '"'.join(
        [_blanked(each) if len(each) <= _LONGEST_CACHED else _WORD.sub("#", each) for each in pieces]
    )


@functools.lru_cache(maxsize=2048)
def _blanked(text: str) -> str:
    return _WORD.sub("#", text)


def changes_in(difference: Difference, then: datetime, now: datetime) -> Iterator[Change | None]:
    """Yields each volatile word that changed, or None if the values differ in any other way."""
    values = (difference.recorded, difference.sent)
    if not all(type(value) in (str, int, float) for value in values):
        yield None
        return
    old, new = (_WORD.split(str(value)) for value in values)
    if old[::2] != new[::2] or old == new:
        yield None
        return
    field = re.sub(r"\[\d+\]", "[]", difference.path)
    for at in range(1, len(old), 2):
        if old[at] != new[at]:
            is_port = (old[at - 1].endswith("localhost:") and old[at].isdecimal()) or _are_loopback(
                old[at], new[at]
            )
            is_clock = is_now(old[at], then) and is_now(new[at], now)
            is_tracing = bool(_INCIDENTAL.search(field)) and min(len(old[at]), len(new[at])) >= 16
            place = f"{field} {old[at - 1][-_CONTEXT:]}#{old[at + 1][:_CONTEXT]}"
            yield Change(place, old[at], new[at], is_port or is_clock or is_tracing)


def masked(text: str, field: str, moment: datetime, learned: Collection[str]) -> tuple[str, list[str]]:
    """The text with the words that change in every run blanked, and those of them that the agent made up.

    An edit may have changed what stands on one side of a learned word, so the other side is enough to know it by.
    """
    parts, made_up = _WORD.split(text), []
    for at in range(1, len(parts), 2):
        word, before, after = parts[at], parts[at - 1][-_CONTEXT:], parts[at + 1][:_CONTEXT]
        if any(_is_at(place, field, before, after) for place in learned):
            made_up.append(word)
        elif not (is_now(word, moment) or _are_loopback(word) or before.endswith("localhost:")):
            continue
        parts[at] = "…"
    return "".join(parts), made_up


def _is_at(place: str, field: str, before: str, after: str) -> bool:
    if not (before or after):
        return place.endswith(f"{field} #")
    return (
        place.endswith(f" {before}#{after}")
        or (len(before.strip()) >= _TELLING and f" {before}#" in place)
        or (len(after.strip()) >= _TELLING and place.endswith(f"#{after}"))
    )


def _are_loopback(*words: str) -> bool:
    return all(word.startswith("127.0.0.1:") for word in words)
