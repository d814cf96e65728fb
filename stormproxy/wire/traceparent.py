"""Reads a W3C `traceparent`."""

import re
from typing import Any, NamedTuple

from stormproxy.wire.json_values import text_at
from stormproxy.wire.messages import Headers, header

TRACEPARENT = re.compile(
    r"[0-9a-f]{2}-(?P<trace>[0-9a-f]{32})-(?P<span>[0-9a-f]{16})-(?P<flags>[0-9a-f]{2})\b", re.IGNORECASE
)


class TraceContext(NamedTuple):
    trace_id: str
    span_id: str
    """The caller's span."""
    is_sampled: bool


def trace_context_in(headers: Headers, mcp_message: Any = None) -> TraceContext | None:
    """MCP's `params._meta` comes before the header, because one HTTP client may carry the calls of many traces."""
    in_meta = text_at(mcp_message, "params", "_meta", "traceparent")
    return _parsed(in_meta) or _parsed(header(headers, "traceparent"))


def _parsed(traceparent: str) -> TraceContext | None:
    # A header that was sent twice may arrive joined by a comma, and a later version may add fields.
    found = TRACEPARENT.match(traceparent.strip().lower())
    if found is None or not (int(found["trace"], 16) and int(found["span"], 16)):
        return None
    return TraceContext(found["trace"], found["span"], bool(int(found["flags"], 16) & 1))
