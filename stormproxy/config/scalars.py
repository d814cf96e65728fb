"""Unquoted values such as 02134, 19.90 and `no`, whose meaning depends on the field that holds them.

The parser keeps each as a `Scalar`. `resolve` then makes it text, a number or a boolean, by the field's type.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAliasType, Union, get_args, get_origin

from pydantic import BaseModel, GetJsonSchemaHandler
from pydantic.fields import FieldInfo
from pydantic_core import CoreSchema

from stormproxy.wire.json_values import as_text

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d*)?([eE][-+]?\d+)?|-?\.\d+")
_OCTAL_OR_BASE_60 = re.compile(r"[-+]?0[\d_]|.*:")


@dataclass(frozen=True)
class OrElse:
    """Adds to a field's JSON Schema the other types that its validator accepts."""

    types: tuple[str, ...]

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> Any:
        return {"anyOf": [handler(schema), {"type": list(self.types)}]}


class KeepScalars:
    """Marks a field whose own validator resolves the scalars in it."""


@dataclass(frozen=True)
class Scalar:
    text: str
    value: bool | int | float | None
    """The number, boolean or null that YAML reads the text as."""
    place: str = ""
    """The file and line, for warnings."""

    def __str__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        return bool(self.value)


class WrittenNumber(float):
    """A number in free-form JSON, such as 19.90, that Python would print in another way."""

    def __init__(self, text: str) -> None:
        self.text = text


class AmbiguousText(str):
    """Text in free-form JSON, such as `yes` or 1_000, that is also equal to what YAML 1.1 takes it for."""

    value: object

    def __eq__(self, other: object) -> bool:
        return other == self.value if type(other) is type(self.value) else str(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def unwrap(value: Any) -> Any:
    """The number, boolean or null that a scalar stands for. Any other value is returned as it is."""
    return value.value if isinstance(value, Scalar) else value


def as_typed(value: Any) -> str:
    """A free-form value as text, with a number spelled as it was in the file."""
    return value.text if isinstance(value, WrittenNumber) else as_text(value)


def resolve_field(value: Any, field: FieldInfo, notes: list[str]) -> Any:
    """The word `null` leaves out a field that is optional, and is text in one that is required."""
    if isinstance(value, Scalar) and value.value is None and not field.is_required():
        return None
    return resolve(value, field.annotation, notes, field.metadata)


def resolve(value: Any, expected: Any, notes: list[str], metadata: Iterable[Any] = ()) -> Any:
    """Replaces the scalars in a value with what a field of the `expected` type needs."""
    origin, arguments = get_origin(expected), get_args(expected)
    if value is None or isinstance(value, str) or KeepScalars in metadata:
        return value
    if isinstance(expected, TypeAliasType):
        return resolve(value, expected.__value__, notes, metadata)
    if origin is Annotated:
        return resolve(value, arguments[0], notes, [*metadata, *arguments[1:]])
    if origin in (Union, UnionType):
        return resolve(value, _member_for(value, arguments), notes, metadata)
    plain = unwrap(value)
    if isinstance(plain, bool) and any("boolean" in each.types for each in metadata if type(each) is OrElse):
        return plain
    if origin in (tuple, list, set, frozenset):
        if isinstance(value, list | tuple):
            return [resolve(item, arguments[0], notes) for item in value]
        return resolve(value, arguments[0], notes)
    if isinstance(value, dict | list):
        return _resolve_items(value, expected, notes)
    if expected is Any:
        return _free_form(value, notes) if isinstance(value, Scalar) else value
    if expected is NoneType or _takes_numbers(expected):
        if isinstance(value, Scalar) and ":" in value.text:
            notes.append(
                f"{value.place}: {value} is read as the number {plain}; write the number that you mean"
            )
        return plain
    if isinstance(value, Scalar):
        return value.text
    return as_typed(value) if isinstance(value, bool | WrittenNumber) else value


def _resolve_items(value: dict[Any, Any] | list[Any], expected: Any, notes: list[str]) -> Any:
    if get_origin(expected) is dict:
        expected = get_args(expected)[1]
    elif isinstance(value, dict) and _is_plain_model(expected):
        fields = expected.model_fields
        return {
            key: resolve_field(item, fields[key], notes) if key in fields else resolve(item, Any, notes)
            for key, item in value.items()
        }
    elif expected not in (Any, str):
        return value  # A section resolves its own fields, once it is known which section it is.
    if isinstance(value, list):
        return [resolve(item, expected, notes) for item in value]
    return {key: resolve(item, expected, notes) for key, item in value.items()}


def _is_plain_model(expected: Any) -> bool:
    is_model = isinstance(expected, type) and issubclass(expected, BaseModel)
    return is_model and not hasattr(expected, "_resolve_scalars")


def _bare(expected: Any) -> Any:
    return get_args(expected)[0] if get_origin(expected) is Annotated else expected


def _takes_numbers(expected: Any) -> bool:
    if get_origin(expected) is Literal:
        return not all(isinstance(each, str) for each in get_args(expected))
    return isinstance(expected, type) and issubclass(expected, int | float)


def _member_for(value: Any, members: tuple[Any, ...]) -> Any:
    """The member of a union that has the value's shape."""

    def fits(member: Any) -> bool:
        origin = get_origin(member)
        if isinstance(value, dict):
            return origin is dict or (isinstance(member, type) and issubclass(member, BaseModel))
        if isinstance(value, list | tuple):
            return origin in (tuple, list)
        if isinstance(value, Scalar) and value.value is None:
            return member is NoneType
        return _takes_numbers(member)

    fitting = (each for each in members if fits(_bare(each)))
    return next(fitting, str if str in members else members[0])


def _free_form(scalar: Scalar, notes: list[str]) -> Any:
    """Only plain decimal numbers, true, false and null are not text."""
    if scalar.value is None or scalar.text.lower() in ("true", "false"):
        return scalar.value
    if _PLAIN_NUMBER.fullmatch(scalar.text):
        is_respelled = isinstance(scalar.value, float) and repr(scalar.value) != scalar.text
        return WrittenNumber(scalar.text) if is_respelled else scalar.value
    if _OCTAL_OR_BASE_60.match(scalar.text):
        return scalar.text
    other = as_text(scalar.value)
    notes.append(
        f"{scalar.place}: {scalar} is read as text; put quotes around it, or write {other} if you mean that"
    )
    text = AmbiguousText(scalar.text)
    text.value = scalar.value
    return text
