"""Conditions on the fields of a tool's arguments or of a JSON body."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from fnmatch import fnmatchcase
from typing import Annotated, Any
from urllib.parse import parse_qs

from pydantic import BeforeValidator

from stormproxy.config.documents import OneOrMany, problem_at
from stormproxy.config.json_paths import checked_path, standard_path, values_at
from stormproxy.dialects import ApiCall
from stormproxy.wire.json_values import as_text, object_at
from stormproxy.wire.messages import media_type


def _checked(fields: Any) -> Any:
    if not isinstance(fields, dict):
        raise ValueError('should map fields to globs, as in {order_id: "A-*"}')
    for path, globs in fields.items():
        if not str(path).strip("$. "):
            raise ValueError("a field's path is empty; write one such as customer.id")
        if isinstance(globs, dict):
            inner = next(iter(globs), "FIELD")
            raise problem_at(str(path), f"should be a glob; name a field inside it as '{path}.{inner}'")
        if globs in (None, [], ()):
            raise problem_at(str(path), 'has no glob; give one, or write "*" for any value')
        try:
            checked_path(str(path), allow_dotted=True)
        except ValueError as error:
            raise problem_at(str(path), str(error)) from None
    return {str(path): globs for path, globs in fields.items()}


FieldGlobs = Annotated[dict[str, Annotated[tuple[str, ...], OneOrMany]], BeforeValidator(_checked)]


def has_fields(wanted: Mapping[str, Iterable[str]], *holders: Any) -> bool:
    """Whether each path leads, in one of the holders, to a value that fits one of the path's globs."""
    return all(
        any(_fits(value, glob) for holder in holders for value in _values(path, holder) for glob in globs)
        for path, globs in wanted.items()
    )


def arguments_of(call: ApiCall) -> list[Any]:
    """The values that hold a tool call's arguments. Plain HTTP has two: the query and the body."""
    if call.rpc:
        return [object_at(call.body, "params", "arguments")]
    request, body = call.request, call.body
    if body is None and media_type(request.headers) == "application/x-www-form-urlencoded":
        body = _parameters(request.body.decode(errors="replace"))
    return [_parameters(request.target.partition("?")[2]), body]


def _parameters(text: str) -> dict[str, list[str]]:
    return parse_qs(text, keep_blank_values=True)


def _values(path: str, holder: Any) -> Iterator[Any]:
    # A name may look like a path, as `metadata[order]` does in a form.
    is_name = isinstance(holder, dict) and path in holder
    for value in [holder[path]] if is_name else values_at(standard_path(path), holder):
        yield from value if isinstance(value, list) and value else [value]


def _fits(value: Any, glob: str) -> bool:
    text = as_text(value)
    if type(value) in (int, float):
        # JSON does not tell 20 from 20.0, and clients spell a number as they like.
        with suppress(InvalidOperation):
            return Decimal(text) == Decimal(glob)
    return fnmatchcase(text.lower(), glob.lower())
