"""Makes a span of each finished call, under its caller's trace."""

import hashlib
import secrets
from datetime import datetime

from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.trace import (
    Link,
    NonRecordingSpan,
    SpanContext,
    SpanKind,
    StatusCode,
    TraceFlags,
    set_span_in_context,
)

from stormproxy import __version__
from stormproxy.history.endings import ending_of
from stormproxy.history.exchanges import is_call
from stormproxy.proxy.exchange import Exchange
from stormproxy.proxy.otlp.attributes import attributes_of, fault_attributes, name_of
from stormproxy.session.records import ExchangeRecord
from stormproxy.session.tracing import trace_context_of
from stormproxy.wire.traceparent import TraceContext, trace_context_in


class _Ids(IdGenerator):
    """Ids follow from exchanges' ids, so that a tool's request can name the tool's span before that has ended."""

    def __init__(self) -> None:
        self.exchange = 0
        """The exchange whose span is about to start."""
        self._key = secrets.token_bytes(16)

    def generate_span_id(self) -> int:
        return self.span_of(self.exchange)

    def generate_trace_id(self) -> int:
        return self.trace_of(self.exchange)

    def span_of(self, exchange: int) -> int:
        return self._hashed(exchange, 8)

    def trace_of(self, exchange: int) -> int:
        return self._hashed(exchange, 16)

    def _hashed(self, exchange: int, size: int) -> int:
        return int.from_bytes(hashlib.blake2s(b"%d" % exchange, key=self._key, digest_size=size).digest())


class Spans:
    def __init__(self, processor: SpanProcessor, replica: str, *, with_bodies: bool) -> None:
        self._with_bodies = with_bodies
        self._ids = _Ids()
        ours = {"service.name": "stormproxy", "service.version": __version__, "service.instance.id": replica}
        resource = Resource.create(ours).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, id_generator=self._ids, shutdown_on_exit=False)
        self._provider.add_span_processor(processor)
        self._tracer = self._provider.get_tracer("stormproxy", __version__)

    def add(self, record: ExchangeRecord, tool_call: Exchange | None) -> None:
        """`tool_call` is the call that made this request while it ran, if any."""
        ending = ending_of(record)
        # Handshakes and log-ins matter only when something happened to them.
        if not (is_call(record) or record.faults or (ending.failed and record.backend != "telemetry")):
            return
        caller, carrier = trace_context_of(record), trace_context_in(record.request.headers)
        parent = _remote(caller) if caller else self._span_of_parent(record, tool_call)
        start = round(datetime.fromisoformat(record.time).timestamp() * 1000) * 10**6
        self._ids.exchange = record.id
        span = self._tracer.start_span(
            name_of(record),
            set_span_in_context(NonRecordingSpan(parent), Context()) if parent else Context(),
            SpanKind.CLIENT,
            attributes_of(record, ending, with_bodies=self._with_bodies),
            [Link(_remote(carrier))] if carrier and carrier != caller else (),
            start,
        )
        for fault in record.faults:
            span.add_event("stormproxy.fault", fault_attributes(fault, with_bodies=self._with_bodies), start)
        if ending.failed:
            span.set_status(StatusCode.ERROR, f"{ending.result}, caused by the {ending.source}")
        span.end(start + round(record.response.end_ms * 10**6))

    def _span_of_parent(self, record: ExchangeRecord, tool_call: Exchange | None) -> SpanContext | None:
        if record.parent is None or tool_call is None:
            return None
        while not (caller := _caller_of(tool_call)) and tool_call.parent:
            tool_call = tool_call.parent
        trace = int(caller.trace_id, 16) if caller else self._ids.trace_of(tool_call.id)
        # With no caller, the tool's span is a root, for which the sampler alone decides.
        is_sampled = (
            caller.is_sampled
            if caller
            else self._provider.sampler.should_sample(Context(), trace, "").decision.is_sampled()
        )
        return SpanContext(trace, self._ids.span_of(record.parent), False, TraceFlags(is_sampled))


def _caller_of(exchange: Exchange) -> TraceContext | None:
    call = exchange.call
    return trace_context_in(call.request.headers, call.body if call.rpc else None)


def _remote(context: TraceContext) -> SpanContext:
    return SpanContext(
        int(context.trace_id, 16), int(context.span_id, 16), True, TraceFlags(context.is_sampled)
    )
