"""Names for drafts, and the comparison of fields' names across APIs and databases."""

import re
from collections.abc import Container
from itertools import count
from typing import Any

from stormproxy.history.words import stem, words_in

_IDS = ("id", "uuid", "guid")


def slug(text: str, joint: str = "-") -> str:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return joint.join(words)[:60].rstrip(joint) or "scenario"


def singular(noun: str) -> str:
    return re.sub(r"(?<=ss|ch|sh)es$|(?<=x)es$|(?<![su])s$", "", re.sub(r"ies$", "y", noun))


def unused(name: str, taken: Container[str], joint: str = "_") -> str:
    return next(each for n in count(1) if (each := f"{name}{joint}{n}" if n > 1 else name) not in taken)


def key_of(name: str, resource: str = "") -> tuple[str, ...]:
    """Equal for `petId`, `pet_id`, and the `id` of a pet."""
    words = ["id" if word in _IDS else stem(word) for word in words_in(name)]
    return (resource, "id") if words == ["id"] else tuple(words) or (name,)


def resource_named_by(key: tuple[str, ...]) -> str | None:
    """What the field is the id of, if it is an id."""
    return key[-2] if len(key) > 1 and key[-1] == "id" else None


def unknown_id(known: Any) -> Any:
    """An id of the same form, which very likely names nothing."""
    if not isinstance(known, str):
        return 999_999_999
    if not re.search(r"\d", known):
        return "no-such-id"
    if known.isdecimal() and len(known) < 4:
        return "999999999"
    nines = re.sub(r"\d", "9", known)
    if len(known) == 36 and known.count("-") == 4:
        return "99999999-9999-4999-8999-999999999999"
    return nines if nines != known else re.sub(r"\d", "8", known)
