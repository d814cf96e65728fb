"""Pairs each POST with the stream that named its address."""

from dataclasses import replace
from urllib.parse import parse_qsl, unquote

from cachetools import FIFOCache

from stormproxy.dialects import ApiCall
from stormproxy.dialects.mcp_sse import (
    MCP_SSE,
    as_message,
    as_stream,
    cancelled_id,
    may_open_stream,
    request_id,
)
from stormproxy.proxy.exchange import Exchange
from stormproxy.proxy.sse.call import SseCall
from stormproxy.proxy.sse.stream import SseStream
from stormproxy.replay.index import Index
from stormproxy.wire.json_values import dig
from stormproxy.wire.messages import Request

_ADDRESSES_REMEMBERED = 10_000
_CLOSED_STREAMS_REMEMBERED = 100


class SseSessions:
    """The sessions are kept across trials, because an agent may connect only once, when it starts."""

    def __init__(self) -> None:
        self._streams: dict[str, SseStream] = {}
        self._is_mcp: FIFOCache[tuple[str, str], bool] = FIFOCache(_ADDRESSES_REMEMBERED)

    def recognise(self, call: ApiCall, recordings: Index | None) -> ApiCall:
        request = call.request
        if self._streams and request.method == "POST" and dig(call.body, "jsonrpc"):
            session = _session(request.authority, request.target)
            stream = self._streams.get(session)
            return as_message(call, stream.call.request, session) if stream else call
        if not may_open_stream(call):
            return call
        is_mcp = self._known(request, recordings)
        # Rules must leave a handshake alone before its first event is known, so the customary path is trusted.
        if is_mcp is None and request.path.rstrip("/").endswith("/sse"):
            return replace(call, stream=True, handshake=True)
        return as_stream(call) if is_mcp else call

    def carry(self, exchange: Exchange, recordings: Index | None) -> Exchange:
        """What the transport should drive: the exchange itself, unless it may belong to this transport."""
        call = exchange.call
        if may_open_stream(call):
            # A released version recorded the replies inside the stream, so such a recording is served as it is.
            is_plain = recordings is not None and recordings.is_handshake(call.request.path) is False
            return exchange if is_plain else SseStream(exchange, self._identified)
        if (stream := self._stream_of(call)) is None:
            return exchange
        if cancelled := stream.calls.get(cancelled_id(call.body)):
            cancelled.inner.abandon()
        return SseCall(exchange, stream) if request_id(call.body) else exchange

    def has_ended(self, call: ApiCall) -> bool:
        """Whether the call was sent to a session whose stream is closed."""
        stream = self._stream_of(call)
        return stream is not None and stream.is_over

    def _stream_of(self, call: ApiCall) -> SseStream | None:
        return self._streams.get(call.session or "") if call.dialect is MCP_SSE else None

    def _known(self, request: Request, recordings: Index | None) -> bool | None:
        recorded = recordings.is_handshake(request.path) if recordings else None
        return self._is_mcp.get((request.authority, request.path)) if recorded is None else recorded

    def _identified(self, stream: SseStream, endpoint: str | None) -> None:
        request = stream.call.request
        self._is_mcp[request.authority, request.path] = endpoint is not None
        if endpoint:
            closed = [session for session, each in self._streams.items() if each.is_over]
            for session in closed[:-_CLOSED_STREAMS_REMEMBERED]:
                del self._streams[session]
            self._streams[_session(request.authority, endpoint)] = stream


def _session(authority: str, target: str) -> str:
    """An endpoint's address, written the same however a client has escaped it."""
    path, _, query = target.partition("?")
    return f"{authority}{unquote(path).rstrip('/')}?{sorted(parse_qsl(query))}"
