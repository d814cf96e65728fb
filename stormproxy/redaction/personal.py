"""Personal data that can be told by its shape."""

import re
from collections.abc import Iterator

_OCTET = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"
# Digits with no separators are more often an order number or a time, unless they pass a card's checksum.
_SHAPES = {
    "an email address": re.compile(r"(?<![\w.%+-])[\w.%+-]{1,64}@(?:[A-Za-z\d-]{1,63}\.){1,8}[A-Za-z]{2,}"),
    "a card number": re.compile(
        r"(?<![\w-])(?:(?:\d{4}[ -]){3}\d{4}|\d{4}[ -]\d{6}[ -]\d{5}|[2-6]\d{14,15})(?![\w-])"
    ),
    "a social security number": re.compile(r"(?<![\w-])\d{3}-\d{2}-\d{4}(?![\w-])"),
    "a phone number": re.compile(
        r"(?<![\w-])(?:(?:\+?1[ .-]?)?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}|\+1\d{10})(?![\w-])"
    ),
    "an IP address": re.compile(rf"(?<![\w.])(?:{_OCTET}\.){{3}}{_OCTET}(?!\w|\.\d)"),
}


def personal_data(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    for kind, shape in _SHAPES.items():
        if "@" in shape.pattern and "@" not in text:
            continue
        for found in shape.finditer(text):
            if not found[0].isdecimal() or _passes_luhn(found[0]):
                yield kind, found


def _passes_luhn(digits: str) -> bool:
    weighted = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(value // 10 + value % 10 for value in weighted) % 10 == 0
