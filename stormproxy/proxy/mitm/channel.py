"""Reads the probe's messages from a tunnel, and hands them to a channel."""

import asyncio

from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context

from stormproxy.probe.channel import HELLO
from stormproxy.proxy.channels.base import Channel
from stormproxy.proxy.mitm.link import ClientLink
from stormproxy.proxy.mitm.stream import Commands
from stormproxy.wire.json_values import object_at, parse, serialise, text_at
from stormproxy.wire.messages import BODY_LIMIT

_LINE_LIMIT = 8 * BODY_LIMIT


class ChannelLayer(layer.Layer):
    def __init__(self, context: Context, link: ClientLink) -> None:
        super().__init__(context)
        self._link = link
        self._channel: Channel | None = None
        self._received = bytearray()
        # Replies are written directly, because a timer may produce one while no event is being handled.
        self._transport: asyncio.Transport | None = link.transport_of(context.client)

    def _handle_event(self, event: events.Event) -> Commands:
        if isinstance(event, events.Start) and self._transport:
            self._transport.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        elif isinstance(event, events.DataReceived):
            self._received += event.data
            if b"\n" in event.data:
                *lines, self._received = self._received.split(b"\n")
                for line in lines:
                    self._read(bytes(line[:1]), bytes(line[1:]))
        if isinstance(event, events.ConnectionClosed) or len(self._received) > _LINE_LIMIT:
            yield commands.CloseConnection(self.context.client)

    def _read(self, tag: bytes, payload: bytes) -> None:
        if self._channel:
            self._channel.receive(tag, payload)
            return
        hello = object_at(parse(payload))
        self._channel = self._link.open_channel(text_at(hello, "kind"), self._send)
        self._send(HELLO, serialise(self._channel.greet(hello) | {"live": self._channel.is_live}))

    def _send(self, tag: bytes, payload: bytes) -> None:
        if self._transport and not self._transport.is_closing():
            self._transport.write(tag + payload + b"\n")
