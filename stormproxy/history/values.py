"""The values in a call, in a form in which a model's request can be compared with the traffic that it caused."""

import itertools
import re
import string
import sys
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from stormproxy.dialects.idempotency import is_idempotency_key
from stormproxy.wire.json_values import leaves, parse

_MOST_VALUES = 60
_LONGEST_VALUE = 80
_LONGEST_RESULT = 20_000
_WORD_WITH_A_DIGIT = re.compile(r"(?<![\w-])[\w-]*\d[\w-]*|[\w.+-]{1,64}@[\w.-]+")
_PUNCTUATION = re.compile(r"[\W_]+")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_ID = re.compile(r"(?=\S*\d)\S*[A-Za-z]\S*|\d{4,}|\S+@\S+")
_MOMENT_OR_VERSION = re.compile(r"\d{4}-\d\d-\d\dT\S+|v\d\w{0,6}")
_NAMES_AN_ID = re.compile(r"(?:^|_|[a-z](?=[A-Z]))(?i:id|number|no|order|account|ticket)$")
_NAMES_AN_AMOUNT = re.compile(r"amount|price|total|cents|limit|count$|quantity|year|size", re.IGNORECASE)


class Values(NamedTuple):
    """Each value is without its letter case and punctuation, since tools often change those."""

    every: frozenset[str]
    ids: frozenset[str]
    """The values that name one thing, such as an order's number."""
    by_field: Mapping[str, str]
    """The ids that fill a whole field, by the field's name."""

    def contradict(self, other: "Values") -> bool:
        """Whether the two name different things in the same field."""
        pairs = ((own, other.by_field.get(name, own)) for name, own in self.by_field.items())
        return any(not (own.endswith(theirs) or theirs.endswith(own)) for own, theirs in pairs)


def values_of(arguments: Any, segments: Iterable[str] = ()) -> Values:
    """`segments` are those of a URL's path."""
    every, ids, by_field = set[str](), set[str](), dict[str, str]()
    fields = ((path.rpartition(".")[2], holder[key]) for path, holder, key in leaves(arguments))
    for name, value in itertools.chain(
        (("", each) for each in segments), itertools.islice(fields, _MOST_VALUES)
    ):
        if value is None or isinstance(value, bool) or is_idempotency_key(name, value):
            continue
        text = str(value)[:1000]
        if not (plain := _plain(text)):
            continue
        every.add(plain)
        # A number in a path, as in /orders/17, names a thing.
        if _is_id(text, name) or (not name and text.isdecimal()):
            ids.add(plain)
            by_field |= {_plain(name): plain} if name else {}
        elif " " in text:
            ids.update(ids_in(text))
    return Values(frozenset(every | ids), frozenset(ids), by_field)


def ids_in(text: str) -> frozenset[str]:
    words = itertools.islice(_WORD_WITH_A_DIGIT.finditer(text[:_LONGEST_RESULT]), _MOST_VALUES)
    return frozenset(_plain(found[0]) for found in words if _is_id(found[0]))


def ids_in_result(text: str) -> frozenset[str]:
    value = parse(text) if len(text) <= _LONGEST_RESULT else None
    if not isinstance(value, dict | list):
        return ids_in(text)
    values = values_of(value)
    # A number with many decimals, such as a latitude, is as telling as an id.
    return values.ids.union(each for each in values.every if "." in each[:-3])


def number_in(an_id: str) -> str:
    """The id without the letters before its number, which a tool may add or strip."""
    number = an_id.lstrip(string.ascii_lowercase)
    return number if number.isdecimal() else an_id


def _is_id(text: str, name: str = "") -> bool:
    if text.isdecimal() and _NAMES_AN_ID.search(name):
        return True
    return bool(_ID.fullmatch(text)) and not (
        _NAMES_AN_AMOUNT.search(name) or _MOMENT_OR_VERSION.fullmatch(text)
    )


def _plain(text: str) -> str:
    if _NUMBER.fullmatch(text):
        return sys.intern(text.rstrip("0").rstrip(".") if "." in text else text)
    return sys.intern(_PUNCTUATION.sub("", text[:_LONGEST_VALUE]).lower())
