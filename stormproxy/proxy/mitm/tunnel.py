"""Finds out what a connection speaks, and passes on untouched whatever is not HTTP."""

import re

from mitmproxy import connection
from mitmproxy.net.http.url import parse_authority
from mitmproxy.net.tls import starts_like_tls_record
from mitmproxy.proxy import commands, events, layer, layers, tunnel
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers.http._upstream_proxy import HttpUpstreamProxy
from mitmproxy.proxy.layers.tls import HTTP_ALPNS, parse_client_hello

from stormproxy.network.addresses import Address, Origin
from stormproxy.probe import channel
from stormproxy.proxy.mitm.channel import ChannelLayer
from stormproxy.proxy.mitm.layer import FaultLayer
from stormproxy.proxy.mitm.link import ClientLink, Refusal
from stormproxy.proxy.mitm.stream import HEAD_TOO_LARGE, Commands
from stormproxy.proxy.mitm.translation import response_bytes
from stormproxy.wire.messages import HEAD_LIMIT

# How long a client may be silent before we see whether the server speaks first, as in SMTP or MySQL.
_SILENCE = 1.0
_AUTHORIZATION = re.compile(rb"^proxy-authorization:(.*)$", re.IGNORECASE | re.MULTILINE)
_REQUEST_LINE = re.compile(rb"[A-Z-]{1,24} \S+ HTTP/1\.[01]\r?\n")
_UNFINISHED_REQUEST_LINE = re.compile(rb"[A-Z-]{1,24}( \S*( [HTP/1.0]{0,8}\r?)?)?")


class ConnectLayer(layer.Layer):
    """The start of a connection to the forward proxy: a CONNECT, or plain requests."""

    def __init__(self, context: Context, link: ClientLink) -> None:
        super().__init__(context)
        self._link = link
        self._received = b""

    def _handle_event(self, event: events.Event) -> Commands:
        client = self.context.client
        if isinstance(event, events.ConnectionClosed):
            yield commands.CloseConnection(client)
        if not isinstance(event, events.DataReceived):
            return
        self._received += event.data
        if not b"CONNECT ".startswith(self._received[:8]):
            yield from self._hand_over(FaultLayer(self.context, self._link, None), self._received)
            return
        head, *rest = re.split(rb"\r?\n\r?\n", self._received, maxsplit=1)
        if not rest and len(head) < HEAD_LIMIT:
            return
        if refusal := self._open(head) if len(head) < HEAD_LIMIT else HEAD_TOO_LARGE:
            yield commands.SendData(client, response_bytes(refusal.response))
            yield commands.CloseConnection(client)
            return
        if self.context.server.address == (channel.HOST, 1):
            yield from self._hand_over(ChannelLayer(self.context, self._link), rest[0])
            return
        yield commands.SendData(client, b"HTTP/1.1 200 Connection established\r\n\r\n")
        yield from self._hand_over(Sniffer(self.context, self._link), rest[0])

    def _open(self, head: bytes) -> Refusal | None:
        given = _AUTHORIZATION.search(head)
        try:
            self._link.open_tunnel(given[1].decode("latin-1") if given else "")
            host, port = parse_authority(head.split()[1], check=True)
        except Refusal as refusal:
            return refusal
        except (ValueError, IndexError):
            host, port = "", None
        if port is None:
            return Refusal(400, "CONNECT takes HOST:PORT")
        self.context.server.address = (host, port)
        return None

    def _hand_over(self, child: layer.Layer, data: bytes) -> Commands:
        self.handle_event = child.handle_event  # type: ignore[method-assign]
        yield from _start(child, data)


class ReverseLayer(layer.Layer):
    """The start of a connection to a reverse listener. It may be TLS, since Node's Realtime client speaks only wss."""

    def __init__(self, context: Context, link: ClientLink, origin: Origin) -> None:
        super().__init__(context)
        self._link = link
        self._origin = origin

    def _handle_event(self, event: events.Event) -> Commands:
        if isinstance(event, events.ConnectionClosed):
            yield commands.CloseConnection(self.context.client)
        if not isinstance(event, events.DataReceived):
            return
        decryption = layers.ClientTLSLayer(self.context) if event.data.startswith(b"\x16") else None
        child: layer.Layer = FaultLayer(self.context, self._link, self._origin)
        if decryption:
            decryption.child_layer, child = child, decryption
        self.handle_event = child.handle_event  # type: ignore[method-assign]
        yield from _start(child, event.data)


class Sniffer(layer.Layer):
    """Detects the protocol inside a tunnel or its TLS. It opens no connection for a client that speaks HTTP."""

    def __init__(self, context: Context, link: ClientLink, *, tls: bool = False) -> None:
        super().__init__(context)
        assert context.server.address is not None
        self._destination = Address(*context.server.address[:2])
        self._link = link
        self._tls = tls
        self._received = b""
        self._child: layer.Layer | None = None
        self._silence = commands.RequestWakeup(_SILENCE)
        self._probe: layer.Layer | None = None
        self._probe_commands: list[commands.Command] = []
        self._probe_peers: list[connection.Connection] = []

    def handle_event(self, event: events.Event) -> Commands:
        if isinstance(event, events.Wakeup) and event.command is self._silence:
            if self._child is None and not self._received and self._link.may_relay:
                self._probe = self._relay()
                yield from self._to_probe(events.Start())
            elif self._child is None and _UNFINISHED_REQUEST_LINE.fullmatch(self._received):
                yield from self._choose(None)
        elif self._probe and self._child is not self._probe and self._concerns_probe(event):
            yield from self._to_probe(event)
        elif self._child:
            yield from self._child.handle_event(event)
        else:
            yield from self._handle_event(event)

    def _handle_event(self, event: events.Event) -> Commands:
        if isinstance(event, events.Start):
            if self._tls and self.context.client.alpn in HTTP_ALPNS:
                yield from self._choose(self._http())
            elif self._link.redirected_from or self._link.intercepts(self._destination):
                yield self._silence
            else:
                yield from self._choose(None)
        elif isinstance(event, events.DataReceived):
            self._received += event.data
            yield from self._sniff(self._received)
        elif isinstance(event, events.ConnectionClosed):
            yield commands.CloseConnection(self.context.client)

    def _sniff(self, data: bytes) -> Commands:
        patient = len(data) < HEAD_LIMIT
        if not self._tls and (starts_like_tls_record(data) or b"\x16\x03".startswith(data)):
            try:
                hello = parse_client_hello(data)
            except ValueError:
                hello, patient = None, False
            if hello and hello.sni and self._link.redirected_from:
                # A redirected connection has only an address, and rules and recordings need the name.
                self._destination = Address(hello.sni, self._destination.port)
                self.context.server.address = (hello.sni, self._destination.port)
            may_be_http = hello and (not hello.alpn_protocols or set(hello.alpn_protocols) & set(HTTP_ALPNS))
            if may_be_http and self._link.intercepts(self._destination):
                decryption = layers.ClientTLSLayer(self.context)
                decryption.child_layer = Sniffer(self.context, self._link, tls=True)
                yield from self._choose(decryption)
            elif hello or not patient:
                yield from self._choose(None)
        elif _REQUEST_LINE.match(data):
            yield from self._choose(self._http())
        elif not (patient and _UNFINISHED_REQUEST_LINE.fullmatch(data)):
            yield from self._choose(None)

    def _choose(self, child: layer.Layer | None) -> Commands:
        """Settle on a layer; None relays the bytes as they are."""
        if child is None and not self._link.may_relay:
            self._link.refused_relay(self._destination)
            for peer in (*self._probe_peers, self.context.client):
                yield commands.CloseConnection(peer)
            return
        if child is None and self._probe:
            self._child = self._probe
            yield from self._probe.handle_event(events.DataReceived(self.context.client, self._received))
            return
        for peer in self._probe_peers:
            yield commands.CloseConnection(peer)
        self._child = child or self._relay()
        if child is None:
            self._link.under_way.add(self)
        yield from _start(self._child, self._received)

    def _http(self) -> layer.Layer:
        return FaultLayer(
            self.context, self._link, Origin("https" if self._tls else "http", *self._destination)
        )

    def _relay(self) -> layer.Layer:
        context = self.context.fork()
        context.server = connection.Server(address=(self._destination.host, self._destination.port))
        stack = tunnel.LayerStack()
        if hop := self._link.hop_for("https", self._destination):
            context.server.via = ("https" if hop.tls else "http", (hop.address.host, hop.address.port))
            stack /= HttpUpstreamProxy.make(context, True)
        if self._tls:
            stack /= layers.ServerTLSLayer(context)
        stack /= layers.TCPLayer(context, ignore=True)
        return stack[0]

    def _concerns_probe(self, event: events.Event) -> bool:
        if isinstance(event, events.CommandCompleted):
            return any(event.command is command for command in self._probe_commands)
        return isinstance(event, events.ConnectionEvent) and event.connection in self._probe_peers

    def _to_probe(self, event: events.Event) -> Commands:
        assert self._probe is not None
        for command in self._probe.handle_event(event):
            if command.blocking:
                self._probe_commands.append(command)
            if isinstance(command, commands.OpenConnection):
                self._probe_peers.append(command.connection)
            if isinstance(command, commands.ConnectionCommand) and command.connection is self.context.client:
                self._child = self._child or self._probe
                if self._child is not self._probe:
                    continue
            yield command


def _start(child: layer.Layer, data: bytes) -> Commands:
    yield from child.handle_event(events.Start())
    if data:
        yield from child.handle_event(events.DataReceived(child.context.client, data))
