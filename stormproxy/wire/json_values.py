"""Reads JSON from the wire, which may have any shape. An unexpected shape gives an empty value, not an error."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

type Object = dict[str, Any]


DEPTH_LIMIT = 128


def parse(text: bytes | str) -> Any:
    """The value, or None if the text is not JSON or is nested so deeply that code which walks it would fail."""
    try:
        value = from_json(text)
    except (ValueError, TypeError):
        # The standard parser is slower, but it reads a lone surrogate, a byte order mark and UTF-16.
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            return None
    if len(text) <= 2 * DEPTH_LIMIT:
        return value
    brackets = (
        text.count("[") + text.count("{") if isinstance(text, str) else text.count(b"[") + text.count(b"{")
    )
    return None if brackets > DEPTH_LIMIT and is_too_deep(value) else value


def object_in(text: str) -> Object:
    """The JSON object in a model's reply, which may have words or a code fence around it."""
    return object_at(parse(text[text.find("{") : text.rfind("}") + 1])) if "{" in text else {}


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(DEPTH_LIMIT + 1):
        if not (parents := [each for each in level if type(each) in (dict, list)]):
            return False
        level = [item for each in parents for item in (each.values() if type(each) is dict else each)]
    return True


def serialise(value: Any, indent: int | None = None) -> bytes:
    # A stream may split an emoji between deltas. A lone surrogate is written as an escape, as it arrived.
    text = json.dumps(value, ensure_ascii=False, indent=indent, separators=None if indent else (",", ":"))
    return text.encode(errors="backslashreplace")


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def object_at(value: Any, *keys: str) -> Object:
    found = dig(value, *keys)
    return found if isinstance(found, dict) else {}


def objects_at(value: Any, *keys: str) -> list[Object]:
    found = dig(value, *keys)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def text_at(value: Any, *keys: str) -> str:
    found = dig(value, *keys)
    return found if isinstance(found, str) else ""


def count_at(value: Any, *keys: str) -> int | None:
    found = dig(value, *keys)
    return found if type(found) is int and found >= 0 else None


def strings_in(value: Any) -> Iterator[str]:
    """Every string at any depth, keys aside."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict | list):
            pending += reversed(item.values() if isinstance(item, dict) else item)


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else serialise(value).decode()


def unescaped(text: str) -> str:
    """The text followed, if it is JSON, by its decoded strings, so that a search finds words that hold escapes."""
    value = parse(text)
    return "\n".join([text, *strings_in(value)]) if isinstance(value, dict | list) else text


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each value that holds no other, as its dotted path, its holder and its key. A path leaves list positions out."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        own = f"{path}.{key}".lstrip(".") if isinstance(value, dict) else path
        if isinstance(value[key], dict | list):
            yield from leaves(value[key], own)
        else:
            yield own, value, key
