"""Reads the endpoints of an OpenAPI 3 or Swagger 2 file."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from stormproxy.authoring.interfaces import Argument, Interface
from stormproxy.authoring.schemas import merged
from stormproxy.config.documents import Document
from stormproxy.config.scalars import Scalar
from stormproxy.core.errors import UserError
from stormproxy.core.text import excerpt
from stormproxy.wire.json_values import Object, object_at, objects_at, text_at

_METHODS = ("get", "post", "put", "patch", "delete")
_VALUES = ("example", "examples", "default", "enum", "const")


def is_openapi(document: Document) -> bool:
    return "openapi" in document.data or "swagger" in document.data


def plain(value: Any, *, is_text: bool = False) -> Any:
    """A file's data with ordinary numbers. An unquoted example of a string, such as 02134, stays text."""
    if isinstance(value, dict):
        of_text = value.get("type") == "string"
        return {str(key): plain(item, is_text=of_text and key in _VALUES) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item, is_text=is_text) for item in value]
    if isinstance(value, Scalar):
        return value.text if is_text and value.value is not None else value.value
    return value


class OpenApi:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.notes: list[str] = []
        self._files: dict[Path, Any] = {}
        self._linked: set[int] = set()
        if not is_openapi(document := Document(path)):
            raise UserError(f"{path}:1: not an OpenAPI file, as it has no `openapi` key. Name another file.")
        self._data: Object = plain(document.data)
        self._files[path.resolve()] = self._data
        self._link(self._data, path.resolve())

    @property
    def base_url(self) -> str:
        server = next(iter(objects_at(self._data, "servers")), {})
        url = re.sub(
            r"\{(\w+)\}",
            lambda found: text_at(server, "variables", found[1], "default"),
            text_at(server, "url"),
        )
        host = text_at(self._data, "host")
        return (url or f"{'https://' * bool(host)}{host}{text_at(self._data, 'basePath')}").rstrip("/")

    def interfaces(self, service: str, base_url: str) -> Iterator[Interface]:
        """Their paths follow the service's `base_url`, which may or may not hold the file's own prefix."""
        is_bare = re.fullmatch(r"\w+://[^/]+/?", base_url)
        prefix = re.sub(r"^(\w+:)?//[^/]*", "", self.base_url) if is_bare else ""
        for path, item in object_at(self._data, "paths").items():
            item = merged(item)
            for method in (each for each in _METHODS if each in item and path.startswith("/")):
                operation = object_at(item, method)
                tags = operation.get("tags")
                interface = Interface(
                    f"{method.upper()} {prefix}{path}",
                    service,
                    text_at(operation, "summary") or text_at(operation, "description"),
                    tuple(map(str, tags)) if isinstance(tags, list) else (),
                    is_described=True,
                )
                schemes = objects_at(operation if "security" in operation else self._data, "security")
                interface.needs_credentials = bool(schemes) and all(schemes)
                _read_request(interface, objects_at(item, "parameters"), operation)
                _read_replies(interface, object_at(operation, "responses"))
                yield interface

    def _link(self, root: Any, file: Path) -> None:
        """Replace each `$ref` with its target. A schema that refers to itself then holds itself, and is not copied."""
        pending = [(root, file)]
        while pending:
            holder, file = pending.pop()
            if not isinstance(holder, dict | list) or id(holder) in self._linked:
                continue
            self._linked.add(id(holder))
            for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
                value, home, seen = holder[key], file, set()
                beside = {name: each for name, each in object_at(value).items() if name != "$ref"}
                while (reference := text_at(value, "$ref")) and (home, reference) not in seen:
                    seen.add((home, reference))
                    value, home = self._target(reference, home)
                pending.append((value, home))
                if seen:
                    holder[key] = {"allOf": [value], **beside} if beside else value

    def _target(self, reference: str, file: Path) -> tuple[Any, Path]:
        name, _, pointer = reference.partition("#")
        if re.match(r"(\w+:)?//", name):
            note = f"{self.path}: a $ref to a URL is not fetched. Save {excerpt(Path(name).name)} beside it."
            self.notes += [note] * (note not in self.notes)
            return {}, file
        home = (file.parent / unquote(name)).resolve() if name else file
        if home not in self._files:
            self._files[home] = plain(Document(home).data)
        value = self._files[home]
        for part in (unquote(each).replace("~1", "/").replace("~0", "~") for each in pointer.split("/")[1:]):
            items = {str(at): each for at, each in enumerate(value)} if isinstance(value, list) else value
            if part not in object_at(items):
                raise UserError(f"{file}: the $ref '{excerpt(reference)}' leads nowhere. Correct it.")
            value = items[part]
        return value, home


def _read_request(interface: Interface, shared: list[Object], operation: Object) -> None:
    for written in (*shared, *objects_at(operation, "parameters")):
        parameter = next(iter(objects_at(written, "allOf")), {}) | written
        name, place = text_at(parameter, "name"), text_at(parameter, "in")
        # Swagger 2 writes a parameter's type beside its name, and not under `schema`.
        own = {key: value for key, value in parameter.items() if key not in ("required", "schema", "allOf")}
        if place == "body":
            interface.take(parameter.get("schema"))
        elif place == "formData":
            interface.media_type = "a form"
        elif place in ("path", "query", "header"):
            is_required = place == "path" or parameter.get("required") is True
            schema = merged(parameter.get("schema")) | own
            interface.arguments[name] = Argument(place, is_required, schema)  # type: ignore[arg-type]
    content = object_at(merged(operation.get("requestBody")), "content")
    if content and (body := _json_in(content)) is None:
        interface.media_type = next(iter(content))
    elif content and body:
        interface.take(merged(body.get("schema")) | {key: body[key] for key in _VALUES if key in body})


def _read_replies(interface: Interface, responses: Object) -> None:
    interface.statuses = tuple(sorted(int(code) for code in responses if code.isdecimal()))
    reply = merged(next((responses[code] for code in sorted(responses) if code.startswith("2")), None))
    body = _json_in(object_at(reply, "content")) or reply
    interface.reply_schema = object_at(body, "schema") or {key: body[key] for key in _VALUES if key in body}


def _json_in(content: Object) -> Object | None:
    return next((object_at(each) for kind, each in content.items() if "json" in kind or kind == "*/*"), None)
