"""The stream of a request that opens a WebSocket."""

from mitmproxy.proxy import commands, events
from mitmproxy.proxy.layers import http as mitm

from stormproxy.proxy.exchange import Action, Exchange
from stormproxy.proxy.mitm.stream import HELD_LIMIT, Commands, FaultStream
from stormproxy.proxy.websocket.base import Socket
from stormproxy.wire.messages import Cut, End, Head, Reset


class WebSocketStream(FaultStream):
    """After a 101, mitmproxy's parsers report bytes as more of the body, and a hang-up as the body's second end."""

    _backend_switched = _agent_switched = False

    def _handle_event(self, event: events.Event) -> Commands:
        if not isinstance(socket := self._exchange, Socket):
            yield from super()._handle_event(event)
            return
        match event:
            case mitm.RequestData():
                socket.from_agent(event.data)
            case mitm.RequestEndOfMessage():
                socket.abandon()
            case mitm.ResponseEndOfMessage() if self._backend_switched:
                socket.from_backend(Reset() if self._backend.was_reset else Cut())
            case mitm.ResponseEndOfMessage() if self._original and self._original[0].status == 101:
                self._backend_switched = True
            case _:
                yield from super()._handle_event(event)
        while socket.uploads:
            yield from self._backend.upload(socket.uploads.pop(0))

    def _carry_out(self, action: Action) -> Commands:
        if self._agent_switched and isinstance(action, End | Cut):
            yield from self._finish()
            yield commands.CloseConnection(self.context.client)
            return
        if isinstance(action, Head) and isinstance(self._exchange, Socket) and action.status == 101:
            self._agent_switched = True
            yield from super()._carry_out(action)
            yield self._to_client(mitm.ResponseEndOfMessage(self._id))
        else:
            yield from super()._carry_out(action)

    def _throttle(self, exchange: Exchange) -> None:
        if not isinstance(exchange, Socket):
            super()._throttle(exchange)
            return
        self._link.set_reading(self.context.client, exchange.unsent <= HELD_LIMIT)
        if self._backend.server:
            self._link.set_reading(self._backend.server, exchange.held <= HELD_LIMIT)
