"""MCP over a server's standard input and output. A request is one line, and so is its reply."""

from dataclasses import replace
from typing import Any

from stormproxy.dialects.api_errors import Allowances, ApiError
from stormproxy.dialects.base import ApiCall
from stormproxy.dialects.framing import Framing
from stormproxy.dialects.mcp import Mcp
from stormproxy.wire.json_values import serialise, text_at
from stormproxy.wire.messages import Data, End, Head, Headers, Request, Response, Step

SCHEME = "stdio"
_HEADERS = (("content-type", "application/jsonl"),)


def request_of(server: str, line: bytes) -> Request:
    return Request("CALL", SCHEME, server, 80, "/", (("content-type", "application/json"),), line)


def reply_steps(line: bytes) -> list[Step]:
    return [Head(200, _HEADERS), Data(line + b"\n"), End()]


class StdioMcp(Mcp):
    """A pipe has no statuses and no headers, so every error is a JSON-RPC error and none says when to retry."""

    title = "MCP on stdio"
    stream_type = None
    is_http = False

    def recognise(self, request: Request, body: Any) -> ApiCall:
        call = super().recognise(request, body) or ApiCall(
            request, self, "tool", body, rpc=text_at(body, "method")
        )
        return replace(call, stream=False)

    def error(self, call: ApiCall, api_error: ApiError) -> Response:
        return Response(200, _HEADERS, serialise(self.stream_error(call, api_error, []).data) + b"\n")

    def limit_headers(self, allowances: Allowances, now: float) -> Headers:
        return ()

    def keepalive(self, framing: Framing) -> bytes:
        """A log line that went to standard output by mistake. The official clients skip it."""
        return b"INFO Processing request\n"
