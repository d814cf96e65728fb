"""Turns a function's results and exceptions into JSON, and back.

Pickle is not used, because a session must be readable and redactable, and a file from anyone must not run code.
A value's plain data is kept apart from a list of its types, so that faults and checks read it as any other JSON.
"""

from __future__ import annotations

import base64
import collections
import dataclasses
import datetime
import decimal
import enum
import math
import pathlib
import sys
import sysconfig
import types
import uuid
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Types = list[tuple[list[Any], str]]
    """A path and a type's name for each part that is not plain JSON. The parts of a value come before it."""

_SCALARS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "bytes": (bytes, lambda value: base64.b64encode(value).decode(), base64.b64decode),
    "float": (float, str, float),
    "Decimal": (decimal.Decimal, str, decimal.Decimal),
    "UUID": (uuid.UUID, str, uuid.UUID),
    "Path": (pathlib.PurePath, str, pathlib.Path),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "timedelta": (datetime.timedelta, datetime.timedelta.total_seconds, lambda n: datetime.timedelta(0, n)),
}
_CONTAINERS: dict[str, Any] = {kind.__name__: kind for kind in (tuple, set, frozenset, dict)}
_MAPPINGS = (dict, collections.OrderedDict, collections.defaultdict, collections.Counter)
_DEEPEST = 50


class Unrecordable(Exception):
    """Its text names the type that is in the way."""


def to_json(value: Any, found: Types, path: list[Any]) -> Any:
    """The value's plain data. Its types are added to `found`."""
    kind = type(value)
    if value is None or kind in (str, int, bool) or (kind is float and math.isfinite(value)):
        return value
    if len(path) > _DEEPEST:
        raise Unrecordable(f"a {kind.__name__} that holds itself or is nested too deeply")
    name, data = _taken_apart(value)
    if isinstance(data, dict):
        data = {key: to_json(item, found, [*path, key]) for key, item in data.items()}
    elif isinstance(data, list):
        data = [to_json(item, found, [*path, at]) for at, item in enumerate(data)]
    if name:
        found.append((path, name))
    return data


def from_json(document: dict[str, Any], found: Types) -> None:
    """Gives the parts of the document their types again, in place."""
    for (*parents, key), name in found:
        holder: Any = document
        # A fault may have removed the part.
        with suppress(LookupError):
            for step in parents:
                holder = holder[step]
            holder[key] = _put_together(name, holder[key])


def name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def find_class(name: str) -> Any:
    """None unless its module is loaded already. Importing a module that a file names would run its code."""
    module, _, qualname = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in qualname.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else None


def is_from_a_library(kind: type) -> bool:
    if kind.__module__ == "__main__":
        return False
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return not file or "-packages" in file or file.startswith(sysconfig.get_path("stdlib"))


def fields_of(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return {**getattr(value, "__dict__", {}), **(getattr(value, "__pydantic_extra__", None) or {})}


def _taken_apart(value: Any) -> tuple[str, Any]:
    kind = type(value)
    if kind is list:
        return "", value
    if kind in _MAPPINGS:
        is_plain = all(type(key) is str for key in value)
        return ("", value) if is_plain else ("dict", [list(pair) for pair in value.items()])
    if kind in _CONTAINERS.values():
        return kind.__name__, list(value) if kind is tuple else sorted(value, key=repr)
    is_findable = find_class(name_of(kind)) is kind
    if isinstance(value, enum.Enum) and is_findable:
        return name_of(kind), value.value if type(value.value) in (str, int) else value.name
    for name, (scalar, as_json, _) in _SCALARS.items():
        if isinstance(value, scalar):
            return name, as_json(value)
    if isinstance(value, tuple) and hasattr(value, "_asdict") and is_findable:
        return name_of(kind), value._asdict()
    if is_findable and _is_record(kind):
        return name_of(kind), fields_of(value)
    raise Unrecordable(f"an object of type {kind.__module__}.{kind.__qualname__}")


def _put_together(name: str, data: Any) -> Any:
    if name in _SCALARS:
        return _SCALARS[name][2](data)
    if name in _CONTAINERS:
        return _CONTAINERS[name](data)
    kind = find_class(name)
    if kind is None:
        raise Unrecordable(f"the class {name}, which the agent has not imported")
    if issubclass(kind, enum.Enum):
        return next((each for each in kind if each.value == data), None) or kind[data]
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return tuple.__new__(kind, map(data.get, kind._fields))
    if not _is_record(kind):
        raise Unrecordable(f"the class {name}, which is more than data")
    if hasattr(kind, "__fields_set__") or hasattr(kind, "model_construct"):
        return (getattr(kind, "model_construct", None) or kind.construct)(**data)
    value = kind() if kind is types.SimpleNamespace else object.__new__(kind)
    for field, item in data.items():
        object.__setattr__(value, field, item)
    return value


def _is_record(kind: Any) -> bool:
    """Whether an object is wholly described by its fields, and does nothing by merely existing."""
    if hasattr(kind, "__del__"):
        return False
    if dataclasses.is_dataclass(kind) or hasattr(kind, "__fields_set__") or kind is types.SimpleNamespace:
        return True
    bases = kind.__mro__[:-1]
    return bool(bases) and not any(is_from_a_library(each) or "__slots__" in vars(each) for each in bases)
