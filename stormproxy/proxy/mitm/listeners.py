"""Accepts connections and runs mitmproxy's layers on them."""

import asyncio
import collections
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mitmproxy import http, tls
from mitmproxy.proxy import commands, mode_specs, server, server_hooks

from stormproxy.network.addresses import Address, Origin, is_same_place
from stormproxy.network.certificates import Identity
from stormproxy.network.corporate import SERVER_NAME, CorporateProxy, Hop
from stormproxy.proxy.engine import Engine
from stormproxy.proxy.exchange import Exchange
from stormproxy.proxy.lanes import Lane
from stormproxy.proxy.mitm.link import Link, StormproxyPauseHook
from stormproxy.proxy.mitm.stream import FaultLayer
from stormproxy.proxy.mitm.tls import configure
from stormproxy.proxy.mitm.tunnel import Doorway
from stormproxy.wire.messages import Request, Response

_BACKLOG = 4096
_MODE = mode_specs.ProxyMode.parse("regular")
_NOT_A_SERVER = Response(
    400,
    (("server", SERVER_NAME), ("content-type", "text/plain")),
    b"This is stormproxy's proxy port. Name it in HTTP_PROXY and HTTPS_PROXY, "
    b"or use --reverse for a base URL.\n",
)


class Listeners:
    def __init__(self, engine: Engine, authority: Identity, upstream_roots: Path, own: list[Address]) -> None:
        self.engine = engine
        self.options, self.tls = configure(authority, upstream_roots)
        self.corporate = CorporateProxy(os.environ, own)
        self.reverse: dict[Address, Origin] = {}
        self.own: dict[Address, Callable[[Request], Response]] = {}
        """Our own ports, and how each answers a request that comes to it through the proxy."""
        self._servers: list[asyncio.Server] = []
        self._connections: dict[_Connection, asyncio.Task[Any]] = {}

    async def listen(self, address: Address, lane: Lane, origin: Origin | None = None) -> Address:
        async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            connection = _Connection(self, lane, origin, reader, writer)
            self._connections[connection] = asyncio.current_task()  # type: ignore[assignment]
            try:
                await connection.handle_client()
            finally:
                del self._connections[connection]
                connection.abandon_exchanges()

        listener = await asyncio.start_server(serve, *address, backlog=_BACKLOG)
        self._servers.append(listener)
        bound = Address(address.host, listener.sockets[0].getsockname()[1])
        self.own[bound] = lambda _: _NOT_A_SERVER
        if origin:
            self.reverse[bound] = origin
        return bound

    async def close(self) -> None:
        for listener in self._servers:
            listener.close()
        for connection in list(self._connections):
            connection.hang_up()
        if self._connections:
            await asyncio.wait(self._connections.values(), timeout=2)


def _lookup[T](places: dict[Address, T], host: str, port: int) -> T | None:
    return next((value for place, value in places.items() if is_same_place(Address(host, port), place)), None)


class _Connection(server.LiveConnectionHandler, Link):
    def __init__(
        self,
        listeners: Listeners,
        lane: Lane,
        reverse: Origin | None,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        super().__init__(reader, writer, listeners.options, _MODE)
        self.handler = self
        self._listeners = listeners
        self._engine = listeners.engine
        self._lane = lane
        self._reverse = reverse
        self._exchanges: list[Exchange] = []
        # With mitmproxy's five, stalled streams would hold up the others of an HTTP/2 client.
        self.max_conns = collections.defaultdict(lambda: asyncio.Semaphore(_BACKLOG))
        context = self.layer.context
        self.layer = FaultLayer(context, self, reverse) if reverse else Doorway(context, self)

    def route(self, request: http.Request, origin: Origin | None) -> None:
        if request.method == "CONNECT":
            raise ValueError("CONNECT must be the first request of a connection to the proxy port")
        if origin is None:
            # A request with no scheme and host was meant for us as a server.
            scheme, host, port = request.scheme, request.host, request.port
            origin = Origin(scheme, host, port) if host else Origin("http", *self.client.sockname[:2])
        if origin.scheme not in ("http", "https"):
            raise ValueError(f"the scheme '{origin.scheme}' cannot be proxied")
        # An agent that has both a base URL and the proxy variables would otherwise pass through us twice.
        if reverse := self._reverse or _lookup(self._listeners.reverse, origin.host, origin.port):
            origin = reverse
            request.host_header = reverse.authority
            request.data.path = reverse.prefix.encode() + request.data.path
        request.data.scheme, request.data.host, request.data.port = (
            origin.scheme.encode(),
            origin.host,
            origin.port,
        )
        if not request.is_http2:
            request.authority = ""
        for name in ("proxy-connection", "proxy-authorization"):
            request.headers.pop(name, None)
        if request.headers.get("upgrade", "").lower() == "h2c":
            # Declining is always allowed, and an upgraded connection would escape the faults.
            for name in ("upgrade", "connection", "http2-settings"):
                request.headers.pop(name, None)

    def begin(self, request: Request) -> Exchange | Response:
        if (request.host, request.port) == self.client.sockname[:2]:
            return _NOT_A_SERVER
        if answer := _lookup(self._listeners.own, request.host, request.port):
            return answer(request)
        exchange = self._engine.begin(self._lane, request)
        self._exchanges = [each for each in self._exchanges if not each.is_over] + [exchange]
        return exchange

    def hop_for(self, scheme: str, destination: Address) -> Hop | None:
        return self._listeners.corporate.hop_for(scheme, destination)

    @property
    def may_relay(self) -> bool:
        tape = self._lane.stage.tape
        return tape.live == "all" if tape else self._engine.recording is None

    def refused_relay(self, destination: Address) -> None:
        message = f"a connection to {destination} is not HTTP, so it cannot be replayed"
        self._engine.report_problem(self._lane.stage, message)

    def abandon_exchanges(self) -> None:
        for exchange in self._exchanges:
            exchange.abandon()

    def hang_up(self) -> None:
        if (io := self.transports.get(self.client)) and io.handler:
            io.handler.cancel()

    async def handle_hook(self, hook: commands.StartHook) -> None:
        (data,) = hook.args()
        try:
            if isinstance(hook, StormproxyPauseHook):
                await hook.over
            elif hook.name in ("tls_start_client", "tls_start_server"):
                getattr(self._listeners.tls, hook.name)(data)
            elif hook.name == "server_connect":
                self._guard(data)
            elif hook.name == "http_connect_upstream":
                self._authorise(data)
            elif hook.name == "tls_failed_client":
                self._distrusted(data)
        except Exception as error:
            self._crashed(error)

    def log(self, message: str, level: int = logging.INFO, exc_info: Any = None) -> None:
        if level >= logging.ERROR:
            self._crashed(sys.exception() or message)

    def _guard(self, data: server_hooks.ServerConnectionHookData) -> None:
        assert data.server.address is not None
        host, port = data.server.address[:2]
        if _lookup(self._listeners.own, host, port):
            data.server.error = "that address is stormproxy's own"

    def _authorise(self, flow: http.HTTPFlow) -> None:
        hops = self._listeners.corporate.hops.values()
        hop = next(hop for hop in hops if hop.address == flow.server_conn.address)
        if hop.authorization:
            flow.request.headers["Proxy-Authorization"] = hop.authorization

    def _distrusted(self, data: tls.TlsData) -> None:
        host = data.conn.sni or (data.context.server.address or ("a backend",))[0]
        self._engine.report_problem(
            self._lane.stage,
            f"a client broke off its TLS handshake for {host}, most likely because it does not trust "
            "stormproxy's certificate. Give it the CA variables that `stormproxy env` prints, "
            "or add ca.pem to its own bundle.",
        )

    def _crashed(self, error: object) -> None:
        """mitmproxy would log this and carry on, leaving a request hanging with no fault to explain it."""
        self._engine.report_problem(self._lane.stage, f"stormproxy failed on a connection: {error!r}")
        self.hang_up()
