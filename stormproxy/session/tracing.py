"""Reads the W3C trace context that a request carried."""

from stormproxy.session.records import ExchangeRecord
from stormproxy.wire.json_values import parse
from stormproxy.wire.traceparent import TraceContext, trace_context_in


def trace_context_of(exchange: ExchangeRecord) -> TraceContext | None:
    request = exchange.request
    has_meta = exchange.rpc and "traceparent" in (request.body or "")
    return trace_context_in(request.headers, parse(request.content) if has_meta else None)


def trace_id_of(exchange: ExchangeRecord) -> str | None:
    context = trace_context_of(exchange)
    return context.trace_id if context else None
