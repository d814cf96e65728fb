"""What a stream needs from the client connection that carries it."""

import asyncio
import socket
import struct
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass

from mitmproxy import connection, http
from mitmproxy.proxy import commands

from stormproxy.network.addresses import Address, Origin
from stormproxy.network.corporate import SERVER_NAME, Hop
from stormproxy.proxy.channels.base import Channel, Send
from stormproxy.proxy.exchange import Exchange
from stormproxy.proxy.open_files import OUT_OF_FILES
from stormproxy.wire.messages import Headers, Request, Response

# A reset is delayed by this long, because some clients discard unread data when it arrives.
_TIME_TO_READ = 0.05


@dataclass
class StormproxyPauseHook(commands.StartHook):
    """A timer that can be ended early, which mitmproxy's own cannot. It completes when its future does."""

    over: asyncio.Future[None]


class Refusal(Exception):
    """The proxy's own answer to a request that it will not forward."""

    def __init__(self, status: int, why: str, headers: Headers = ()) -> None:
        usual = (("server", SERVER_NAME), ("content-type", "text/plain"), ("connection", "close"))
        self.response = Response(status, usual + headers, f"stormproxy: {why}\n".encode())


NO_ROOM = Refusal(503, OUT_OF_FILES, (("x-stormproxy-error", "open-files"),))


class Link(ABC):
    client: connection.Client
    under_way: set[object]
    """The streams and tunnels that a drain waits for."""

    @abstractmethod
    def begin(self, request: Request) -> Exchange | Response:
        """The exchange for a request, or our own answer if it is addressed to us."""

    @abstractmethod
    def route(self, request: http.Request, origin: Origin | None) -> None:
        """Set the request's scheme, host and port to where it is bound, or raise a Refusal."""

    @abstractmethod
    def hop_for(self, scheme: str, destination: Address) -> Hop | None: ...

    @abstractmethod
    def transport_of(self, peer: connection.Connection) -> asyncio.Transport | None: ...

    @abstractmethod
    def set_reading(self, peer: connection.Connection, reading: bool) -> None: ...

    def reset(self, *, after_data: bool) -> None:
        transport = self.transport_of(self.client)

        def abort() -> None:
            if transport is not None and not transport.is_closing():
                with suppress(OSError):
                    linger = struct.pack("ii", 1, 0)
                    transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
                transport.abort()

        asyncio.get_running_loop().call_later(_TIME_TO_READ if after_data else 0, abort)


class ClientLink(Link):
    """The link to a client of our own listeners, where we handle the connection from its first byte."""

    redirected_from: Address | None = None

    @property
    @abstractmethod
    def may_relay(self) -> bool:
        """Whether bytes that are not HTTP may go to a backend."""

    @abstractmethod
    def refused_relay(self, destination: Address) -> None: ...

    @abstractmethod
    def intercepts(self, destination: Address) -> bool: ...

    @abstractmethod
    def open_tunnel(self, authorization: str) -> None:
        """Raises a Refusal for a client that may not use the proxy."""

    @abstractmethod
    def open_channel(self, kind: str, send: Send) -> Channel: ...

    @abstractmethod
    def is_gone(self, peer: connection.Connection) -> bool: ...

    @abstractmethod
    def set_backlog(self, peer: connection.Connection, kind: str, is_behind: bool) -> None: ...
