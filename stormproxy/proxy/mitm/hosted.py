"""Runs our stream inside the user's own mitmproxy, whose stream works as usual and treats ours as its server."""

import asyncio
from collections import deque
from collections.abc import Callable

from mitmproxy import connection, http
from mitmproxy.proxy import commands, events, layer, server
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http as mitm

from stormproxy.network.addresses import Address, Origin
from stormproxy.network.corporate import Hop
from stormproxy.proxy.exchange import Exchange
from stormproxy.proxy.mitm.events import InterimResponse
from stormproxy.proxy.mitm.link import Link
from stormproxy.proxy.mitm.stream import Commands, FaultStream
from stormproxy.wire.messages import BODY_LIMIT, Request

_RESPONSE_EVENTS = (
    InterimResponse,
    mitm.ResponseHeaders,
    mitm.ResponseData,
    mitm.ResponseTrailers,
    mitm.ResponseEndOfMessage,
    mitm.ResponseProtocolError,
)


class _HostLink(Link):
    """The link inside the user's mitmproxy, which has already routed the request."""

    def __init__(self, handler: server.ConnectionHandler, begin: Callable[[Request], Exchange]) -> None:
        self.client = handler.client
        self.under_way = set()
        self._handler = handler
        self.exchange: Exchange | None = None
        self._begin = begin

    def begin(self, request: Request) -> Exchange:
        self.exchange = self._begin(request)
        return self.exchange

    def route(self, request: http.Request, origin: Origin | None) -> None:
        pass

    def hop_for(self, scheme: str, destination: Address) -> Hop | None:
        return None

    def transport_of(self, peer: connection.Connection) -> asyncio.Transport | None:
        io = self._handler.transports.get(peer)
        return getattr(io and io.writer, "transport", None)

    def set_reading(self, peer: connection.Connection, reading: bool) -> None:
        if (transport := self.transport_of(peer)) and not transport.is_closing():
            (transport.resume_reading if reading else transport.pause_reading)()


class HostStream(mitm.HttpStream):
    """mitmproxy's own stream, changed to ignore the interim responses that our parsers report."""

    def handle_event(self, event: events.Event) -> Commands:
        if not isinstance(event, InterimResponse):
            yield from super().handle_event(event)


class HostedStream(layer.Layer):
    """Chains both streams, so that other addons see the request before any fault and the response after it."""

    def __init__(
        self,
        context: Context,
        stream_id: int,
        handler: server.ConnectionHandler,
        begin: Callable[[Request], Exchange],
    ) -> None:
        self._theirs = HostStream(context.fork(), stream_id)
        super().__init__(context.fork())
        self._link = _HostLink(handler, begin)
        self._ours = FaultStream(self.context, stream_id, self._link, None)
        self._ours.takes_shortcuts = False
        self._wanted: mitm.GetHttpConnection | None = None
        self._stand_in: connection.Server | None = None
        self._our_commands: set[commands.Command] = set()
        self._queue: deque[tuple[layer.Layer, events.Event]] = deque()
        self._busy = False
        self._body = bytearray()

    def handle_event(self, event: events.Event) -> Commands:
        return self._handle_event(event)

    def _handle_event(self, event: events.Event) -> Commands:
        if isinstance(event, events.CommandCompleted):
            is_ours = event.command in self._our_commands
            self._our_commands.discard(event.command)
        else:
            is_ours = self._stand_in is not None and isinstance(event, _RESPONSE_EVENTS)
        self._queue.append((self._ours if is_ours else self._theirs, event))
        # Events are queued, because a command may call this method again while a stream is handling an event.
        if self._busy:
            return
        self._busy = True
        try:
            while self._queue:
                stream, event = self._queue.popleft()
                for command in stream.handle_event(event):
                    yield from (
                        self._from_ours(command) if stream is self._ours else self._from_theirs(command)
                    )
        finally:
            self._busy = False

    def _from_theirs(self, command: commands.Command) -> Commands:
        if isinstance(command, mitm.GetHttpConnection) and self._is_ordinary(self._theirs.flow.request):
            self._wanted = command
            self._stand_in = connection.Server(address=command.address)
            self._queue.append(
                (self._theirs, mitm.GetHttpConnectionCompleted(command, (self._stand_in, None)))
            )
        elif isinstance(command, mitm.SendHttp) and command.connection is self._stand_in:
            self._queue.append((self._ours, command.event))
        else:
            if isinstance(command, mitm.HttpResponseHook | mitm.HttpErrorHook):
                self._annotate(command.flow)
            yield command

    def _from_ours(self, command: commands.Command) -> Commands:
        if isinstance(command, mitm.SendHttp) and isinstance(command.event, InterimResponse):
            yield command
        elif isinstance(command, mitm.SendHttp) and command.connection is self.context.client:
            event = command.event
            if isinstance(event, mitm.ResponseHeaders):
                # Unless it streams, mitmproxy holds the body until its end, and the agent would see no stall or cut.
                event.response.stream = self._link.exchange is None or self._needs_pace(self._link.exchange)
            elif isinstance(event, mitm.ResponseData) and len(self._body) < BODY_LIMIT:
                self._body += event.data
            self._queue.append((self._theirs, event))
        elif not isinstance(command, mitm.DropStream):
            if isinstance(command, mitm.GetHttpConnection) and self._wanted:
                command.via, command.transport_protocol = self._wanted.via, self._wanted.transport_protocol
            if command.blocking:
                self._our_commands.add(command)
            yield command

    def _is_ordinary(self, request: http.Request) -> bool:
        """False for a tunnel or a WebSocket, whose requests also arrive here but are left to mitmproxy."""
        return request.method != "CONNECT" and "upgrade" not in request.headers

    def _needs_pace(self, exchange: Exchange) -> bool:
        return exchange.received is not exchange.given or exchange.is_streamed

    def _annotate(self, flow: http.HTTPFlow) -> None:
        if flow.response and flow.response.raw_content is None:
            flow.response.data.content = bytes(self._body)
        if delivered := [
            shot for shot in (self._link.exchange.shots if self._link.exchange else ()) if shot.delivered
        ]:
            flow.marked = ":zap:"
            flow.comment = "; ".join(f"stormproxy {shot.fault.name}: {shot.effect}" for shot in delivered)
            flow.metadata["stormproxy_faults"] = [shot.fault.name for shot in delivered]
