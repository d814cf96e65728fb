"""Values that pass from a tool's result into a later write."""

import re
from collections.abc import Iterator
from typing import Any

from stormproxy.history.calls import Call
from stormproxy.history.words import values_in
from stormproxy.wire.json_values import as_text, leaves, parse

_NUMBER = re.compile(r"(?<![\w.-])\d{1,15}(?:,\d{3})*(?:\.\d+)?(?![\w-])")


def fields_of(result: str) -> Iterator[tuple[str, Any]]:
    """Each value of a result, with its dotted path. Plain text has its figures and dates, which have no path."""
    value = parse(result)
    if isinstance(value, dict | list):
        return ((path, holder[key]) for path, holder, key in leaves(value))
    return (("", found) for found in re.findall(rf"\d{{4}}-\d\d-\d\d|{_NUMBER.pattern}", result))


def carries(call: Call, value: Any) -> bool:
    """Whether a call's arguments or path hold the value."""
    return holds("\n".join([call.label, *values_in(call.arguments)]), value)


def holds(text: str, value: Any) -> bool:
    """An amount counts in any notation, and in cents."""
    if value is None or isinstance(value, bool) or not (wanted := as_text(value)):
        return False
    if not _NUMBER.fullmatch(wanted):
        return re.search(rf"(?<!\w){re.escape(wanted)}(?!\w)", text) is not None
    number = _amount(wanted)
    forms = {number, round(number * 100, 6), round(number / 100, 6)}
    return any(_amount(found) in forms for found in _NUMBER.findall(text))


def _amount(figure: str) -> float:
    return float(figure.replace(",", ""))
