"""MCP's older HTTP+SSE transport. A GET stream names an endpoint to POST to, and carries the replies."""

import re
from dataclasses import replace
from typing import Any
from urllib.parse import urljoin, urlsplit

from stormproxy.dialects.api_errors import ApiError, ErrorKind
from stormproxy.dialects.base import ApiCall
from stormproxy.dialects.framing import Event
from stormproxy.dialects.mcp import Mcp
from stormproxy.wire.json_values import dig, object_at, text_at
from stormproxy.wire.messages import Request, Response, header

ACCEPTED = Response(202, (("content-type", "text/plain"),), b"Accepted")
NO_SESSION = Response(404, (("content-type", "text/plain"),), b"Could not find session")

# A server meets these errors after it has accepted the POST, so it can report them only on the stream.
_AFTER_ACCEPTING = (ErrorKind.SERVER, ErrorKind.OVERLOADED, ErrorKind.QUOTA, ErrorKind.REJECTED)
_GENERATED = re.compile(r"(?=.*\d)[\w.=~-]{16,}|.*REDACTED.*")


class McpSse(Mcp):
    """A response with status 200 stands for a message on the stream, and any other for the answer to the POST."""

    def error(self, call: ApiCall, api_error: ApiError) -> Response:
        response = super().error(call, api_error)
        if request_id(call.body) and api_error.error_kind in _AFTER_ACCEPTING and not api_error.status:
            return replace(response, status=200)
        return response


MCP_SSE = McpSse()


def may_open_stream(call: ApiCall) -> bool:
    request = call.request
    # A GET with a session's id is the listening stream of Streamable HTTP.
    if request.method != "GET" or call.backend != "tool" or call.session:
        return False
    return "text/event-stream" in header(request.headers, "accept")


def as_stream(call: ApiCall) -> ApiCall:
    return ApiCall(call.request, MCP_SSE, "tool", stream=True, handshake=True)


def as_message(call: ApiCall, stream: Request, session: str) -> ApiCall:
    """A POST to a stream's endpoint. Its address loses the session's id, so that it is the same in every session."""
    fixed = stream.path.split("/")
    parts = (
        "session" if part not in fixed and _GENERATED.fullmatch(part) else part
        for part in call.request.path.split("/")
    )
    request, rpc = replace(call.request, target="/".join(parts)), text_at(call.body, "method")
    known = MCP_SSE.recognise(request, call.body) or ApiCall(
        request, MCP_SSE, "tool", call.body, rpc=rpc or None, handshake=not request_id(call.body)
    )
    return replace(known, session=session)


def endpoint_in(event: Event, stream_url: str) -> str | None:
    """The path and query that the event tells the client to POST to."""
    if event.name != "endpoint" or not event.payload:
        return None
    try:
        url = urlsplit(urljoin(stream_url, event.payload.decode(errors="replace").strip()))
    except ValueError:
        return None
    return f"{url.path}?{url.query}"


def request_id(message: Any) -> str:
    """The id of a message that expects a reply. It is empty for any other message."""
    return _as_id(dig(message, "id")) if text_at(message, "method") else ""


def answered_id(message: Any) -> str:
    is_reply = not {"result", "error"}.isdisjoint(object_at(message))
    return _as_id(dig(message, "id")) if is_reply else ""


def cancelled_id(message: Any) -> str:
    is_cancellation = dig(message, "method") == "notifications/cancelled"
    return _as_id(dig(message, "params", "requestId")) if is_cancellation else ""


def may_be_part_of(message: Any, call: ApiCall) -> bool:
    """Whether a server may have sent this in the course of the call: progress, a log line, or a question."""
    method = text_at(message, "method")
    if method == "notifications/progress":
        return bool(
            dig(message, "params", "progressToken") == dig(call.body, "params", "_meta", "progressToken")
        )
    return method == "notifications/message" or (method != "ping" and bool(request_id(message)))


def _as_id(value: Any) -> str:
    return "" if value is None else f"#{value}"
