"""mitmproxy's HTTP layer, with our streams, and with bounds on what it holds."""

from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http as mitm
from mitmproxy.proxy.layers.http._http1 import Http1Connection

from stormproxy.network.addresses import Origin
from stormproxy.proxy.mitm.link import ClientLink
from stormproxy.proxy.mitm.stream import HEAD_TOO_LARGE, Commands, FaultStream
from stormproxy.proxy.mitm.translation import response_bytes
from stormproxy.proxy.mitm.websocket import WebSocketStream
from stormproxy.wire.messages import HEAD_LIMIT

# With more HTTP/2 frames than this (mostly 16 kB each) waiting for a peer's window, we stop reading more.
_MOST_FRAMES = 256
# With this many we close the connection, because when both sides are behind neither can be made to wait.
_FRAMES_BEFORE_CLOSING = 16 * 1024


class FaultLayer(mitm.HttpLayer):
    def __init__(self, context: Context, link: ClientLink, origin: Origin | None) -> None:
        super().__init__(context, mitm.HTTPMode.transparent if origin else mitm.HTTPMode.regular)
        self._link = link
        self._origin = origin

    def handle_event(self, event: events.Event) -> Commands:
        # This layer never pauses, so the base class's queue has nothing to do.
        yield from self._handle_event(event)
        for peer, stack in tuple(self.connections.items()):
            parser = stack.context.layers[-1]
            if isinstance(parser, Http1Connection):
                if len(parser.buf) > HEAD_LIMIT:
                    if peer is self.context.client and parser.request is None:
                        yield commands.SendData(peer, response_bytes(HEAD_TOO_LARGE.response))
                    parser.buf.maybe_extract_at_most(len(parser.buf))
                    yield commands.CloseConnection(peer)
            elif h2 := getattr(parser, "h2_conn", None):
                frames = sum(map(len, h2.stream_buffers.values()))
                self._link.set_backlog(peer, "window", frames > _MOST_FRAMES)
                if frames > _FRAMES_BEFORE_CLOSING:
                    yield commands.CloseConnection(peer)

    def make_stream(self, stream_id: int) -> Commands:
        request = getattr(self.connections[self.context.client].context.layers[-1], "request", None)
        kind = WebSocketStream if request is not None and "upgrade" in request.headers else FaultStream
        stream = kind(self.context, stream_id, self._link, self._origin)
        self.streams[stream_id] = stream  # type: ignore[assignment]
        yield from ()

    def get_connection(self, event: mitm.GetHttpConnection, *, reuse: bool = True) -> Commands:
        # Closed connections are dropped, because mitmproxy would keep them and repeat a failed one's error for ever.
        for peer in list(self.connections):
            settled = peer is not self.context.client and peer not in self.waiting_for_establishment
            if settled and self._link.is_gone(peer):
                del self.connections[peer]
        yield from super().get_connection(event, reuse=reuse)


def dismantle(top: layer.Layer) -> None:
    """Break the reference cycles between layers, so that their buffers are freed without a garbage collection."""
    pending = [top]
    while pending:
        if parts := vars(each := pending.pop()):
            pending += [*each.context.layers, *parts.get("connections", {}).values()]
            parts.clear()
