"""Plausible wrong names and types for a JSON field."""

import re
from typing import Any

from stormproxy.wire.json_values import as_text, parse


def other_name(name: str) -> str:
    camel = re.sub(r"(?<=[a-z\d])_([a-z])", lambda found: found[1].upper(), name)
    snake = re.sub(r"(?<=[a-z\d])[A-Z]", lambda found: f"_{found[0].lower()}", name)
    return next(other for other in (camel, snake, f"{name}_value") if other != name)


def other_type(value: Any) -> Any:
    if not isinstance(value, str):
        return as_text(value)
    is_number = re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", value)
    return parse(value) if is_number else [value]
