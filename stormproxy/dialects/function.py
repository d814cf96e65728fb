"""A Python function in the agent's process. The request holds its arguments, and the reply its result or exception."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, unquote

from stormproxy.dialects.api_errors import Allowances, ApiError, ErrorKind, json_response, status_phrase
from stormproxy.dialects.base import ApiCall, ToolDialect
from stormproxy.dialects.framing import Event
from stormproxy.dialects.mcp import with_strings
from stormproxy.dialects.plain_http import STATUSES
from stormproxy.dialects.reply import Reply
from stormproxy.dialects.slots import Slot
from stormproxy.wire.json_values import as_text, object_at, strings_in, text_at
from stormproxy.wire.messages import Data, End, Head, Headers, Request, Response, Step

SCHEME = "function"
_HEADERS = (("content-type", "application/json"),)


def request_of(tool: str, arguments: bytes) -> Request:
    return Request("CALL", SCHEME, "agent", 80, f"/{quote(tool, safe='')}", _HEADERS, arguments)


def reply_steps(reply: bytes) -> list[Step]:
    return [Head(200, _HEADERS), Data(reply), End()]


class Function(ToolDialect):
    name = "function"
    title = "Function"
    stream_type = None
    is_http = False
    has_bytes = False

    def recognise(self, request: Request, body: Any) -> ApiCall:
        return ApiCall(request, self, "tool", body, tool=unquote(request.path[1:]), stream=False)

    def error(self, call: ApiCall, api_error: ApiError) -> Response:
        kind = "PermissionError" if api_error.error_kind is ErrorKind.AUTH else "RuntimeError"
        message = api_error.message or status_phrase(api_error.status or api_error.pick(STATUSES))
        return json_response(200, {"error": {"classes": [f"builtins:{kind}"], "message": message}})

    def limit_headers(self, allowances: Allowances, now: float) -> Headers:
        return ()

    def failure(self, call: ApiCall, message: str, status: int) -> Response:
        return self.error(call, ApiError(ErrorKind.SERVER, message=message))

    def output(self, call: ApiCall, value: Any, status: int) -> Response:
        return (
            self.failure(call, as_text(value), status)
            if status >= 400
            else json_response(200, {"result": value})
        )

    def read(self, events: list[Event]) -> Reply:
        reply = object_at(events[0].data) if events else {}
        if error := object_at(reply, "error"):
            kind = next(strings_in(error.get("classes")), "").rpartition(":")[2]
            return Reply(error=f"{kind}: {text_at(error, 'message')}")
        return Reply(as_text(reply.get("result", "")))

    def omission(self, events: list[Event]) -> str | None:
        why = text_at(events[0].data, "unrecordable") if events else ""
        cure = "Name a function that returns plain data, dataclasses or pydantic models"
        return f"the function's result cannot be recorded, because {why}. {cure}" if why else None

    def outputs(self, call: ApiCall, event: Event) -> list[list[Slot]]:
        """A result keeps its types, which no real failure could change. So in a typed one only text is offered."""
        reply = object_at(event.data)
        if reply.get("result") is None or "unrecordable" in reply:
            return []
        if not reply.get("types"):
            return [[Slot(reply, "result")]]
        typed = [path for path, _ in reply["types"]]
        texts = [slot for path, slot in _texts(reply["result"], ["result"]) if path not in typed]
        return [sorted(texts, key=lambda slot: -len(slot.text))]

    def values(self, call: ApiCall, event: Event) -> list[list[Slot]]:
        return [[Slot(event.data, "result")]] if self.outputs(call, event) else []

    def overwrite(self, call: ApiCall, event: Event, text: str) -> bool:
        parts = [part for copy in self.outputs(call, event) for part in copy]
        changed = [part for part in parts if with_strings(part.value, text) != part.value]
        for part in changed:
            part.put(with_strings(part.value, text))
        return bool(changed)


def _texts(value: Any, path: list[Any]) -> Iterator[tuple[list[Any], Slot]]:
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        if isinstance(value, dict) and isinstance(value[key], str):
            yield [*path, key], Slot(value, str(key))
        yield from _texts(value[key], [*path, key])
