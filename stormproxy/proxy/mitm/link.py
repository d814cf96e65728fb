"""What a stream needs from the client connection that carries it."""

import asyncio
import socket
import struct
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass

from mitmproxy import connection, http
from mitmproxy.proxy import commands, server

from stormproxy.network.addresses import Address, Origin
from stormproxy.network.corporate import Hop
from stormproxy.proxy.exchange import Exchange
from stormproxy.wire.messages import Request, Response

# Some clients discard what they have not yet read when a reset arrives.
_TIME_TO_READ = 0.05


@dataclass
class StormproxyPauseHook(commands.StartHook):
    """Completes when its future does: a timer that can be ended early, which mitmproxy's own cannot."""

    over: asyncio.Future[None]


class Link(ABC):
    handler: server.ConnectionHandler

    @abstractmethod
    def begin(self, request: Request) -> Exchange | Response:
        """The exchange for a request, or our own answer if it is addressed to us."""

    @abstractmethod
    def route(self, request: http.Request, origin: Origin | None) -> None:
        """Set the request's scheme, host and port to where it is bound."""

    @abstractmethod
    def hop_for(self, scheme: str, destination: Address) -> Hop | None: ...

    @property
    def may_relay(self) -> bool:
        """Whether bytes that are not HTTP may go to a backend."""
        return True

    def refused_relay(self, destination: Address) -> None:  # noqa: B027
        pass

    def reset(self, *, after_data: bool) -> None:
        transport = self._transport(self.handler.client)

        def abort() -> None:
            if transport is not None:
                with suppress(OSError):
                    linger = struct.pack("ii", 1, 0)
                    transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
                transport.abort()

        asyncio.get_running_loop().call_later(_TIME_TO_READ if after_data else 0, abort)

    def set_reading(self, peer: connection.Connection, reading: bool) -> None:
        # On HTTP/2 a pause would hold up the other streams too.
        if peer.alpn != b"h2" and (transport := self._transport(peer)) and not transport.is_closing():
            (transport.resume_reading if reading else transport.pause_reading)()

    def forget_if_closed(self, peer: connection.Connection) -> bool:
        io = self.handler.transports.get(peer)
        if peer.connected or (io and io.handler and not io.handler.done()):
            return False
        self.handler.transports.pop(peer, None)
        return True

    def _transport(self, peer: connection.Connection) -> asyncio.Transport | None:
        io = self.handler.transports.get(peer)
        return getattr(io and io.writer, "transport", None)
