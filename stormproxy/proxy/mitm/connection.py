"""One client of a listener: whether it is let in, and where its requests may go."""

import asyncio
import base64
import hmac
import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from mitmproxy import connection, http, tls
from mitmproxy.net.http.url import parse_authority
from mitmproxy.proxy import commands, mode_specs
from mitmproxy.proxy.context import Context

from stormproxy.dialects.socket_conversations import conversation_on
from stormproxy.network.addresses import Address, Origin, is_same_place
from stormproxy.network.certificates import Identity
from stormproxy.network.corporate import SERVER_NAME, CorporateProxy, Hop
from stormproxy.network.redirection import original_destination
from stormproxy.proxy.channels.base import Channel, ChannelContext, Send
from stormproxy.proxy.channels.function import FunctionChannel
from stormproxy.proxy.channels.stdio import StdioChannel
from stormproxy.proxy.exchange import Exchange
from stormproxy.proxy.lanes import Lane
from stormproxy.proxy.mitm.link import ClientLink, Refusal
from stormproxy.proxy.mitm.sockets import Peer, Sockets
from stormproxy.proxy.mitm.tls import configure
from stormproxy.proxy.mitm.tunnel import ConnectLayer, ReverseLayer, Sniffer
from stormproxy.proxy.mitm.unattended import Unattended, send_unattended
from stormproxy.proxy.open_files import OUT_OF_FILES
from stormproxy.proxy.settings import Settings
from stormproxy.proxy.websocket.turns import TurnSocket
from stormproxy.proxy.websocket.whole import WholeSocket
from stormproxy.rules.matching import covers_host
from stormproxy.wire.messages import Request, Response, Step

_MODE = mode_specs.ProxyMode.parse("regular")
_SECONDS_BEFORE_A_PROBE = 60
_CHANNELS: dict[str, type[Channel]] = {"stdio": StdioChannel, "function": FunctionChannel}
NOT_A_SERVER = Response(
    400,
    (("server", SERVER_NAME), ("content-type", "text/plain")),
    b"This is stormproxy's proxy port. Name it in HTTP_PROXY and HTTPS_PROXY, "
    b"or use --reverse for a base URL.\n",
)


@dataclass(frozen=True)
class ListenerConfig:
    """The settings of one listening port."""

    lane: Lane
    reverse: Origin | None = None
    credentials: str | None = None
    transparent: bool = False


class SharedState:
    def __init__(
        self, channels: ChannelContext, settings: Settings, authority: Identity, upstream_roots: Path
    ) -> None:
        self.channels = channels
        self.interceptor = channels.interceptor
        self.intercepted = settings.intercept
        self.options, self.tls = configure(authority, upstream_roots)
        self.corporate = CorporateProxy(os.environ, [settings.listen, *dict(settings.reverse)])
        self.reverse: dict[Address, Origin] = {}
        self.own: dict[Address, Callable[[Request], Response]] = {}
        self.connections: set[Connection] = set()
        self.dialled_from: set[object] = set()
        """The local ends of transparent mode's own connections."""

    def ran_out_of_files(self, lane: Lane) -> None:
        self.interceptor.metrics.refused_connections.inc()
        self.interceptor.report_problem(lane.scope, OUT_OF_FILES)


def _lookup[T](places: dict[Address, T], host: str, port: int) -> T | None:
    for place, value in places.items():
        if place.port == port and is_same_place(Address(host, port), place):
            return value
    return None


class Connection(Sockets, ClientLink):
    def __init__(self, shared: SharedState, listener_config: ListenerConfig) -> None:
        super().__init__()
        self.under_way = set()
        self._shared = shared
        self._interceptor = shared.interceptor
        self._listener_config = listener_config
        self._lane = listener_config.lane
        self._credentials = listener_config.credentials
        self._exchanges: list[Exchange] = []
        self._channel: Channel | None = None
        self._login = ""
        """The client's proxy credentials, which tell a stdio server's connections from the agent's own."""
        self._dialled_from: set[object] = set()

    def accept(self, transport: asyncio.Transport) -> None:
        self.client = connection.Client(
            peername=transport.get_extra_info("peername") or ("", 0),
            sockname=transport.get_extra_info("sockname") or ("", 0),
            timestamp_start=time.time(),
            proxy_mode=_MODE,
            state=connection.ConnectionState.OPEN,
        )
        self._shared.connections.add(self)
        context, raw = Context(self.client, self._shared.options), transport.get_extra_info("socket")
        # TCP keep-alive detects a vanished client. We have no idle timeout, because that would end a long stall.
        with suppress(OSError):
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            if hasattr(socket, "TCP_KEEPIDLE"):
                raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _SECONDS_BEFORE_A_PROBE)
        self.redirected_from = original_destination(raw) if self._listener_config.transparent else None
        if self.redirected_from:
            context.server.address, self._credentials = tuple(self.redirected_from), None  # type: ignore[assignment]
            self.layer = Sniffer(context, self)
        else:
            self.layer = (
                ReverseLayer(context, self, self._listener_config.reverse)
                if self._listener_config.reverse
                else ConnectLayer(context, self)
            )

    def ended(self) -> None:
        self._shared.connections.discard(self)
        self._shared.dialled_from -= self._dialled_from
        while self._exchanges:
            self._exchanges.pop(0).abandon()
        if self._channel:
            self._channel.close()

    def open_tunnel(self, authorization: str) -> None:
        self._check_credentials(authorization)
        self._credentials = None

    def open_channel(self, kind: str, send: Send) -> Channel:
        self._channel = _CHANNELS[kind](self._shared.channels, self._lane, send, self._claimed_by)
        return self._channel

    def route(self, request: http.Request, origin: Origin | None) -> None:
        if self._credentials or "proxy-authorization" in request.headers:
            self._check_credentials(request.headers.get("proxy-authorization", ""))
        if request.method == "CONNECT":
            raise Refusal(400, "CONNECT must be the first request of a connection to the proxy port")
        if origin is None:
            # A request with no scheme and host was meant for us as a server.
            scheme, host, port = request.scheme, request.host, request.port
            origin = Origin(scheme, host, port) if host else Origin("http", *self.client.sockname[:2])
        elif self.redirected_from and origin.scheme == "http":
            origin = replace(origin, host=parse_authority(request.host_header or origin.host, check=False)[0])
        if origin.scheme not in ("http", "https"):
            raise Refusal(400, f"the scheme '{origin.scheme}' cannot be proxied")
        # An agent that has both a base URL and the proxy variables would otherwise pass through us twice.
        if reverse := self._listener_config.reverse or _lookup(
            self._shared.reverse, origin.host, origin.port
        ):
            origin = reverse
            request.host_header = reverse.authority
            request.data.path = reverse.prefix.encode() + request.data.path
        request.data.scheme = origin.scheme.encode()
        request.data.host, request.data.port = origin.host, origin.port
        if not request.is_http2:
            request.authority = ""
        for name in ("proxy-connection", "proxy-authorization"):
            request.headers.pop(name, None)
        if request.headers.get("upgrade", "").lower() == "h2c":
            # Declining is always allowed, and an upgraded connection would escape the faults.
            for name in ("upgrade", "connection", "http2-settings"):
                request.headers.pop(name, None)

    def begin(self, request: Request) -> Exchange | Response:
        answer = self._own_answer(request)
        if answer and not self._interceptor.replays_backend_at(self._lane, request):
            return answer
        parent = self._parent_of(request)
        # Before its first tool call a stdio server is starting up, and may be downloading itself.
        is_start_up = self._login in self._shared.channels.servers and not parent
        is_watched = self._listener_config.reverse or self.intercepts(Address(request.host, request.port))
        if is_watched and not is_start_up:
            exchange = self._interceptor.begin(self._lane, request, parent, self._send_late)
        else:
            exchange = Exchange.unseen(request)
        if exchange.call.opens_websocket:
            exchange = self._socket_for(exchange)
        self._exchanges = [each for each in self._exchanges if not each.is_over] + [exchange]
        return exchange

    def _send_late(self, request: Request, receive: Callable[[Step], None]) -> None:
        """We act as a client of our own, so that the request takes the same way out as any other."""
        send_unattended(request, Peer(_OwnClient(self._shared, self._lane, receive)), receive)

    def _socket_for(self, handshake: Exchange) -> Exchange:
        def begin(request: Request) -> Exchange:
            return self._interceptor.begin(self._lane, request, self._parent_of(request))

        if conversation := conversation_on(handshake.call):
            return TurnSocket(handshake, self._lane, begin, conversation)
        return WholeSocket(handshake, self._lane, begin)

    def _parent_of(self, request: Request) -> Exchange | None:
        """The call to a stdio server or a function that is making this request."""
        cause_of = self._shared.channels.servers.get(self._login)
        return cause_of(request) if cause_of else self._claimed_by

    @property
    def _claimed_by(self) -> Exchange | None:
        return self._shared.channels.claims.get(self.client.peername[1])

    def _own_answer(self, request: Request) -> Response | None:
        if (request.host, request.port) == self.client.sockname[:2]:
            return NOT_A_SERVER
        answer = _lookup(self._shared.own, request.host, request.port)
        return answer(request) if answer else None

    def intercepts(self, destination: Address) -> bool:
        # A replay intercepts every host, because a request that was only relayed would reach the real backend.
        hosts = self._shared.intercepted
        return not (hosts and self.may_relay) or covers_host(hosts, *destination)

    def hop_for(self, scheme: str, destination: Address) -> Hop | None:
        return None if self.redirected_from else self._shared.corporate.hop_for(scheme, destination)

    @property
    def may_relay(self) -> bool:
        playback = self._lane.scope.playback
        return playback.live == "all" if playback else self._interceptor.recording is None

    def refused_relay(self, destination: Address) -> None:
        message = f"a connection to {destination} is not HTTP, so it cannot be replayed"
        self._interceptor.report_problem(self._lane.scope, message)

    def where_to_dial(self, address: Address) -> Address:
        if self.client.peername in self._shared.dialled_from:
            message = "stormproxy's own connections are redirected to it. Run it in the group that the rules exempt."
            self._interceptor.report_problem(self._lane.scope, message)
            raise OSError(message)
        return self.redirected_from or address

    def check_dialled(self, server: connection.Connection) -> None:
        """Refuse a connection to our own ports. The peer's address is checked, since many names can lead to us."""
        assert server.peername and server.sockname
        landed = Address(server.peername[0].removeprefix("::ffff:"), server.peername[1])
        is_this_host = server.peername[0] == server.sockname[0]
        for place in self._shared.own:
            if is_same_place(landed, place) or (
                is_this_host and landed.port == place.port and place.is_wildcard
            ):
                raise OSError("that address is stormproxy's own")
        if self._listener_config.transparent:
            self._dialled_from.add(server.sockname)
            self._shared.dialled_from.add(server.sockname)

    def run_hook(self, hook: commands.StartHook) -> None:
        (data,) = hook.args()
        if hook.name in ("tls_start_client", "tls_start_server"):
            getattr(self._shared.tls, hook.name)(data)
        elif hook.name == "http_connect_upstream":
            self._authorise(data)
        elif hook.name == "tls_failed_client":
            self._distrusted(data)

    def crashed(self, error: object) -> None:
        self._interceptor.report_problem(self._lane.scope, f"stormproxy failed on a connection: {error!r}")

    def ran_out_of_files(self) -> None:
        self._shared.ran_out_of_files(self._lane)

    def _check_credentials(self, authorization: str) -> None:
        scheme, _, given = authorization.strip().partition(" ")
        login = b""
        with suppress(ValueError):
            login = base64.b64decode(given) if scheme.lower() == "basic" else b""
        self._login = os.fsdecode(login)
        is_right = hmac.compare_digest(login, os.fsencode(self._credentials or ""))
        if self._credentials and not (is_right or self._login in self._shared.channels.servers):
            why = "this proxy needs credentials. Write them into its address: http://USER:PASSWORD@HOST:PORT"
            raise Refusal(407, why, (("proxy-authenticate", 'Basic realm="stormproxy"'),))

    def _authorise(self, flow: http.HTTPFlow) -> None:
        hops = self._shared.corporate.hops.values()
        hop = next(hop for hop in hops if hop.address == flow.server_conn.address)
        if hop.authorization:
            flow.request.headers["Proxy-Authorization"] = hop.authorization

    def _distrusted(self, data: tls.TlsData) -> None:
        host = data.conn.sni or (data.context.server.address or ("a backend",))[0]
        self._interceptor.report_problem(
            self._lane.scope,
            f"a client broke off its TLS handshake for {host}, most likely because it does not trust "
            "stormproxy's certificate. Give it the CA variables that `stormproxy env` prints, "
            "or add ca.pem to its own bundle.",
        )


class _OwnClient(Connection):
    """Carries one request of the proxy's own, which meets no rule and makes no record."""

    def __init__(self, shared: SharedState, lane: Lane, receive: Callable[[Step], None]) -> None:
        super().__init__(shared, ListenerConfig(lane))
        self._receive = receive

    def begin(self, request: Request) -> Exchange:
        self._exchanges.append(exchange := Unattended(request, self._receive, self.hang_up))
        return exchange
