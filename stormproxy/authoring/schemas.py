"""Values that fit a JSON Schema: the schema's own examples where it has any, and plain ones otherwise."""

import math
import re
from collections.abc import Iterator
from typing import Any

import jsonschema
import referencing
import referencing.exceptions

from stormproxy.wire.json_values import Object, object_at, objects_at, parse

_DEEPEST = 6
# Dates lie far ahead, because services refuse a booking or a deadline in the past.
_BY_FORMAT = {
    "date": "2099-01-15",
    "date-time": "2099-01-15T09:30:00Z",
    "time": "09:30:00",
    "duration": "PT1H",
    "email": "test@example.com",
    "uri": "https://example.com/test",
    "url": "https://example.com/test",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uuid": "00000000-0000-4000-8000-000000000001",
    "byte": "dGVzdA==",
}
_BY_NAME = _BY_FORMAT | {"currency": "USD", "country": "US", "language": "en", "phone": "+12025550100"}
_PIECE_OF_A_PATTERN = re.compile(r"(\[(?:\\.|[^\]])+\]|\\.|[^\\])(?:\{(\d+)[\d,]*\}|([*?])|\+)?")
_CHARACTERS = "a1A-_.0bcdefghijklmnopqrstuvwxyzBCDEFGHIJKLMNOPQRSTUVWXYZ23456789 /:@+#$*"


def merged(schema: Any, depth: int = 0) -> Object:
    """The schema with its `allOf` folded in, and with the first of its alternatives that is not null."""
    if not isinstance(schema, dict) or depth > _DEEPEST:
        return {}
    choices = [
        each for key in ("oneOf", "anyOf") for each in objects_at(schema, key) if each.get("type") != "null"
    ]
    whole: Object = {}
    for part in (*(merged(each, depth + 1) for each in (*objects_at(schema, "allOf"), *choices[:1])), schema):
        required = part.get("required")
        whole |= part | {
            "properties": object_at(whole, "properties") | object_at(part, "properties"),
            "required": [*whole.get("required", ()), *(required if isinstance(required, list) else ())],
        }
    return {key: value for key, value in whole.items() if key not in ("allOf", "oneOf", "anyOf")}


def type_of(schema: Object) -> str:
    named = schema.get("type")
    types = [str(each).strip().lower() for each in (named if isinstance(named, list) else [named]) if each]
    implied = "object" if schema.get("properties") else "array" if "items" in schema else "string"
    return next((each for each in types if each != "null"), implied)


def stated_values(schema: Any) -> Iterator[Any]:
    """The values that the schema's author gave, the most telling first."""
    schema = merged(schema)
    for key in ("const", "example", "examples", "default", "enum"):
        given = schema.get(key)
        if key == "examples" and isinstance(given, dict):
            given = [object_at(each).get("value") for each in given.values()]
        values = given if key in ("examples", "enum") and isinstance(given, list) else [given]
        yield from (each for each in values if each is not None)


def example_of(schema: Any, name: str = "", *, is_reply: bool = False, depth: int = 0) -> Any:
    """A request has only the fields that are required, and a reply has all of them."""
    schema = merged(schema)
    kind = type_of(schema)
    if not (is_reply and schema.get("properties")):
        for value in stated_values(schema):
            return value
    if kind == "object":
        hidden = "writeOnly" if is_reply else "readOnly"
        fields = {
            key: each for key, each in object_at(schema, "properties").items() if not merged(each).get(hidden)
        }
        names = [key for key in fields if is_reply or key in schema["required"]]
        return {
            key: example_of(fields[key], key, is_reply=is_reply, depth=depth + 1)
            for key in (names if depth < (3 if is_reply else _DEEPEST) else ())
        }
    if kind == "array":
        count = min(int(_limit(schema, "minItems") or 1), 20) if depth < _DEEPEST else 0
        return [example_of(schema.get("items"), name, is_reply=is_reply, depth=depth + 1)] * count
    if kind in ("integer", "number"):
        return _number(schema, is_whole=kind == "integer")
    # A type that JSON Schema does not have gets no value, since any guess may be wrong.
    return _text(schema, name) if kind == "string" else (kind == "boolean") or None


def fits(value: Any, schema: Any) -> bool:
    """A schema that cannot be used, as one in a provider's own dialect may not be, refuses nothing."""
    try:
        # With an empty registry, no $ref is fetched from the network.
        return jsonschema.Draft202012Validator(schema, registry=referencing.Registry()).is_valid(value)
    except (
        jsonschema.exceptions.UnknownType,
        referencing.exceptions.Unresolvable,
        re.error,
        ArithmeticError,
        AttributeError,
        RecursionError,
        TypeError,
    ):
        return True


def _limit(schema: Object, key: str) -> float | None:
    value: Any = parse(given) if isinstance(given := schema.get(key), str) else given
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return value if is_number and math.isfinite(value) else None


def _number(schema: Object, *, is_whole: bool) -> float:
    # OpenAPI 3.0 writes an exclusive bound as a flag beside the bound.
    flags = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
    keys = (*flags, *flags.values(), "multipleOf")
    limits = {key: value for key in keys if (value := _limit(schema, key)) is not None}
    limits |= {
        key: limits[bound] for key, bound in flags.items() if schema.get(key) is True and bound in limits
    }
    step = limits.get("multipleOf") or 1
    bounds = [value for key, value in limits.items() if key != "multipleOf"]
    near = [(math.floor(bound / step) + more) * step for bound in bounds for more in (0, 1, -1)]
    options = [step, *near, *([] if is_whole or not bounds else [(min(bounds) + max(bounds)) / 2])]
    found = next((each for each in options if fits(each, limits)), step)
    return int(found) if found == int(found) else found


def _text(schema: Object, name: str) -> str:
    last = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower().rpartition("_")[2]
    text = _BY_FORMAT.get(str(schema.get("format"))) or _BY_NAME.get(last) or f"test-{last or 'value'}"
    longest, shortest = _limit(schema, "maxLength"), _limit(schema, "minLength") or 0
    text = text.ljust(min(int(shortest), 1000), "x")[: None if longest is None else int(longest)]
    pattern = schema.get("pattern")
    return _matching(pattern) if isinstance(pattern, str) and not fits(text, {"pattern": pattern}) else text


def _matching(pattern: str) -> str:
    """Text for a simple pattern of classes, counts and alternatives. The caller checks that it fits."""
    plain = re.sub(r"(?<!\\)\((?:\?:)?([^|()]*)[^()]*\)\??", r"\1", pattern).partition("|")[0]
    text = ""
    for piece, count, optional in _PIECE_OF_A_PATTERN.findall(plain.removeprefix("^").removesuffix("$")):
        options = (
            each
            for each in piece[-1] * (piece[-1] != "]") + _CHARACTERS
            if fits(each, {"pattern": f"^{piece}$"})
        )
        text += next(options, "") * (0 if optional else min(int(count or 1), 1000))
    return text
