"""Lengths of time as people write them: `250ms`, `1.5s`, `1m30s`."""

import re
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer, WithJsonSchema

_UNITS = {
    "ms": 0.001,
    "s": 1,
    "sec": 1,
    "second": 1,
    "m": 60,
    "min": 60,
    "minute": 60,
    "h": 3600,
    "hour": 3600,
}
_PART = re.compile(r"(\d+(?:\.\d*)?|\.\d+)\s*(ms|seconds?|secs?|s|minutes?|mins?|m|hours?|h)\s*")


def parse_duration(value: object) -> float:
    """Returns seconds. A bare number is refused, because tools disagree on whether it means s or ms."""
    text = str(value).strip().lower()
    if text == "0":
        return 0.0
    if not text or _PART.sub("", text):
        example = f"{text}s or {text}ms" if re.fullmatch(r"[\d.]+", text) else "500ms, 2s or 1m"
        raise ValueError(f"'{value}' is not a duration; write it with a unit, such as {example}")
    parts = _PART.findall(text)
    return sum(float(number) * (_UNITS.get(unit) or _UNITS[unit[:-1]]) for number, unit in parts)


def format_duration(seconds: float) -> str:
    number, unit = (seconds * 1000, "ms") if 0 < seconds < 1 else (seconds, "s")
    return f"{number:.3f}".rstrip("0").rstrip(".") + unit


Duration = Annotated[
    float,
    BeforeValidator(parse_duration),
    PlainSerializer(format_duration),
    WithJsonSchema({"type": "string", "pattern": r"^\s*[0-9.].*[A-Za-z]\s*$", "examples": ["500ms", "2s"]}),
]
