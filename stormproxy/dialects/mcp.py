"""The Model Context Protocol over Streamable HTTP, with sessions or stateless."""

import re
from collections.abc import Mapping
from typing import Any

from stormproxy.dialects.api_errors import (
    ApiError,
    ErrorKind,
    json_response,
    retry_after_header,
    status_phrase,
)
from stormproxy.dialects.base import ApiCall, ToolDialect
from stormproxy.dialects.framing import Event
from stormproxy.dialects.model_input import text_of
from stormproxy.dialects.plain_http import STATUSES
from stormproxy.dialects.reply import INPUT_REQUIRED, Reply, ToolHints, error_in
from stormproxy.dialects.slots import Slot, filled, present
from stormproxy.wire.json_values import Object, as_text, dig, object_at, objects_at, text_at
from stormproxy.wire.messages import Headers, Request, Response, header

_WORK = ("tools/call", "resources/read", "prompts/get", "completion/complete")
_UPKEEP = re.compile(
    r"initialize|ping|server/discover|logging/setLevel|subscriptions/listen|resources/(?:un)?subscribe"
    r"|(?:tools|prompts|resources|resources/templates)/list|tasks/(?:get|list|result)"
    r"|notifications/(?:initialized|cancelled|progress|roots/list_changed)"
)
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint")
_FIRST_STATELESS = "2026"
_INTERNAL_ERROR, _INVALID_REQUEST = -32603, -32600


class Mcp(ToolDialect):
    name = "mcp"
    title = "MCP"
    methods = ("POST", "GET", "DELETE")

    def recognise(self, request: Request, body: Any) -> ApiCall | None:
        rpc = text_at(body, "method") if dig(body, "jsonrpc") == "2.0" else ""
        session = header(request.headers, "mcp-session-id")
        # The version header alone is not enough, because OAuth discovery requests carry it too.
        announced = header(request.headers, "mcp-protocol-version") and (body or request.method != "POST")
        if (
            not (_is_mcp_method(rpc, request, body) or session or announced)
            or "/.well-known/" in request.path
        ):
            return None
        if request.method == "POST" and dig(body, "jsonrpc") is None:
            return None
        tool = text_at(body, "params", "name") if rpc == "tools/call" else None
        handshake = not rpc or _UPKEEP.fullmatch(rpc) is not None
        return ApiCall(
            request,
            self,
            "tool",
            body,
            tool=tool,
            rpc=rpc or None,
            handshake=handshake,
            session=session or None,
        )

    def error(self, call: ApiCall, api_error: ApiError) -> Response:
        if api_error.error_kind is ErrorKind.SESSION:
            error = {"code": _INVALID_REQUEST, "message": api_error.message or "Session not found"}
            return json_response(404, {"jsonrpc": "2.0", "id": None, "error": error})
        status, headers = api_error.status or api_error.pick(STATUSES), retry_after_header(api_error)
        if status == 401:
            headers += (("www-authenticate", 'Bearer error="invalid_token"'),)
        return json_response(status, _error(call, api_error), headers)

    def stream_error(self, call: ApiCall, api_error: ApiError, sent: list[Event]) -> Event:
        return Event(_error(call, api_error), "message")

    def failure(self, call: ApiCall, message: str, status: int) -> Response:
        return self.output(call, message, 500)

    def output(self, call: ApiCall, value: Any, status: int) -> Response:
        if call.rpc != "tools/call":
            return json_response(200, _error(call, ApiError(ErrorKind.SERVER, message=as_text(value))))
        result: Object = {"content": [{"type": "text", "text": as_text(value)}], "isError": status >= 400}
        if status < 400:
            result["structuredContent"] = value if isinstance(value, dict) else {"result": value}
        if protocol_version(call.request.headers, call.body) >= _FIRST_STATELESS:
            result["resultType"] = "complete"
        return json_response(200, {"jsonrpc": "2.0", "id": dig(call.body, "id"), "result": result})

    def is_last(self, event: Event) -> bool:
        return not {"result", "error"}.isdisjoint(object_at(event.data))

    def read(self, events: list[Event]) -> Reply:
        data = next((event.data for event in events if self.is_last(event)), None)
        result = object_at(data, "result")
        if result.get("resultType") == INPUT_REQUIRED:
            return Reply(finish=INPUT_REQUIRED)
        text = text_of(result, "content") or text_of(result, "contents")
        text = text or as_text(result.get("structuredContent", ""))
        return Reply(error=text or "error") if result.get("isError") else Reply(text, error=error_in(data))

    def outputs(self, call: ApiCall, event: Event) -> list[list[Slot]]:
        result = object_at(event.data, "result")
        if call.rpc not in ("tools/call", "resources/read"):
            return [[Slot(event.data, "result")]] if result else []
        texts = filled(objects_at(result, "content") + objects_at(result, "contents"), "text")
        return (
            []
            if result.get("isError")
            else list(filter(None, (texts, present([result], "structuredContent"))))
        )

    def overwrite(self, call: ApiCall, event: Event, text: str) -> bool:
        parts = [part for copy in self.outputs(call, event) for part in copy]
        for part in parts:
            part.put(with_strings(part.value, text))
        return bool(parts)

    def hints(self, call: ApiCall, events: list[Event]) -> Mapping[str, ToolHints]:
        tools = (tool for event in events for tool in objects_at(event.data, "result", "tools"))
        return {text_at(tool, "name"): _hints(tool) for tool in tools}


def protocol_version(headers: Headers, body: Any) -> str:
    """The version that a request names. It is empty if only the session knows."""
    in_body = text_at(body, "params", "_meta", "io.modelcontextprotocol/protocolVersion")
    return in_body or header(headers, "mcp-protocol-version")


def _is_mcp_method(rpc: str, request: Request, body: Any) -> bool:
    """A2A has `tasks/get` and `tasks/list` too, so for these the parameters decide."""
    params = object_at(body, "params")
    if rpc == "tasks/get":
        return "taskId" in params
    if rpc == "tasks/list":
        return params.keys() <= {"cursor", "_meta"} and not header(request.headers, "a2a-version")
    return rpc in _WORK or _UPKEEP.fullmatch(rpc) is not None


def with_strings(value: Any, text: str) -> Any:
    """Replace every string in the value. The shape is kept, because a client checks it against the tool's schema."""
    if isinstance(value, dict):
        return {key: with_strings(item, text) for key, item in value.items()}
    if isinstance(value, list):
        return [with_strings(item, text) for item in value] if text else []
    return text if isinstance(value, str) else value


def _hints(tool: Object) -> ToolHints:
    annotations = object_at(tool, "annotations")
    is_closed = '"additionalProperties":false' in as_text(tool.get("outputSchema"))
    # By the specification's defaults every tool writes, which would be wrong for most servers that say nothing.
    if not any(isinstance(annotations.get(name), bool) for name in _HINTS):
        return ToolHints(is_closed=is_closed)
    writes = annotations.get("readOnlyHint") is not True
    destructive = writes and annotations.get("destructiveHint") is not False
    return ToolHints(writes, annotations.get("idempotentHint") is True, destructive, is_closed)


def _error(call: ApiCall, api_error: ApiError) -> Object:
    message = api_error.message or status_phrase(api_error.status or api_error.pick(STATUSES))
    return {
        "jsonrpc": "2.0",
        "id": dig(call.body, "id"),
        "error": {"code": _INTERNAL_ERROR, "message": message},
    }
