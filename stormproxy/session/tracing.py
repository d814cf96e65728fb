"""Reads the W3C trace context that a request carried."""

from typing import Any, NamedTuple

from stormproxy.session.records import ExchangeRecord
from stormproxy.wire.json_values import parse, text_at
from stormproxy.wire.messages import Headers, header
from stormproxy.wire.traceparent import TRACEPARENT


class TraceContext(NamedTuple):
    trace_id: str
    span_id: str
    """The caller's span."""
    is_sampled: bool


def trace_context_of(exchange: ExchangeRecord) -> TraceContext | None:
    request = exchange.request
    has_meta = exchange.rpc and "traceparent" in (request.body or "")
    return trace_context_in(request.headers, parse(request.content) if has_meta else None)


def trace_context_in(headers: Headers, mcp_message: Any = None) -> TraceContext | None:
    """MCP's `params._meta` comes before the header, because one HTTP client may carry the calls of many traces."""
    in_meta = text_at(mcp_message, "params", "_meta", "traceparent")
    return _parsed(in_meta) or _parsed(header(headers, "traceparent"))


def trace_id_of(exchange: ExchangeRecord) -> str | None:
    context = trace_context_of(exchange)
    return context.trace_id if context else None


def _parsed(traceparent: str) -> TraceContext | None:
    # A header that was sent twice may arrive joined by a comma, and a later version may add fields.
    found = TRACEPARENT.match(traceparent.strip().lower())
    if found is None or not (int(found["trace"], 16) and int(found["span"], 16)):
        return None
    return TraceContext(found["trace"], found["span"], bool(int(found["flags"], 16) & 1))
