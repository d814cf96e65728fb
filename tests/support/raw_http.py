"""Both ends of an HTTP/1.1 or HTTP/2 connection on blocking sockets, for what no ordinary library will send."""

import socket
import ssl
import threading
from collections import defaultdict, deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import h2.config
import h2.connection
import h2.events
import h2.settings
import h11
from hyperframe.frame import GoAwayFrame

SECONDS = 20


@dataclass
class Message:
    """A request, whose `start` is its method and target, or a response, whose `start` is its status."""

    start: object
    headers: list = field(default_factory=list)
    chunks: list = field(default_factory=list)
    trailers: list = field(default_factory=list)
    interim: list = field(default_factory=list)
    reset: int | None = None

    @property
    def body(self):
        return b"".join(self.chunks)


def _decoded(fields):
    return [(name.decode(), value.decode("latin-1")) for name, value in fields]


def _encoded(fields):
    return [(name.lower().encode(), value.encode("latin-1")) for name, value in fields]


def _lines(fields):
    return "".join(f"{name}: {value}\r\n" for name, value in fields).encode("latin-1") + b"\r\n"


def http1_bytes(message, *, prefix="", has_body=True, extension=b""):
    is_request = isinstance(message.start, tuple)
    start = (
        f"{message.start[0]} {prefix}{message.start[1]} HTTP/1.1"
        if is_request
        else f"HTTP/1.1 {message.start} Any"
    )
    data = b"".join(http1_bytes(each, has_body=False) for each in message.interim)
    data += f"{start}\r\n".encode() + _lines(message.headers)
    if not has_body:
        return data
    if all(name.lower() != "transfer-encoding" for name, _ in message.headers):
        return data + message.body
    chunks = (b"%X%s\r\n%s\r\n" % (len(chunk), extension, chunk) for chunk in message.chunks if chunk)
    return data + b"".join(chunks) + b"0\r\n" + _lines(message.trailers)


class Http1:
    """Writes bytes as they are given, and reads with h11."""

    def __init__(self, peer):
        self.peer = peer
        self.unread = b""

    def read(self, answering=None):
        """A request, or the response to the method `answering`. None if the peer has left."""
        parser, message = h11.Connection(h11.CLIENT if answering else h11.SERVER), Message(None)
        if answering:
            parser.send(h11.Request(method=answering, target="/", headers=[("host", "any")]))
        if self.unread:
            parser.receive_data(self.unread)
        while not isinstance(event := parser.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                parser.receive_data(self.peer.recv(1 << 16))
            elif isinstance(event, h11.ConnectionClosed):
                return None
            elif isinstance(event, h11.InformationalResponse):
                message.interim.append(Message(event.status_code, _decoded(event.headers.raw_items())))
            elif isinstance(event, h11.Data):
                message.chunks.append(bytes(event.data))
            else:
                message.start = (
                    event.status_code if answering else (event.method.decode(), event.target.decode())
                )
                message.headers = _decoded(event.headers.raw_items())
        message.trailers, self.unread = _decoded(event.headers.raw_items()), parser.trailing_data[0]
        return message


class Http2:
    def __init__(self, peer, *, is_client, **settings):
        self.peer = peer
        self.state = h2.connection.H2Connection(
            h2.config.H2Configuration(is_client, normalize_inbound_headers=False)
        )
        self.state.local_settings = h2.settings.Settings(
            is_client, {h2.settings.SettingCodes[name.upper()]: value for name, value in settings.items()}
        )
        self.state.initiate_connection()
        self._open, self._ended = defaultdict(lambda: Message(None)), deque()
        self.flush()

    def flush(self):
        self.peer.sendall(self.state.data_to_send())

    def go_away(self, last_stream_id, error_code=0):
        """h2's own method would refuse to send anything afterwards."""
        self.peer.sendall(GoAwayFrame(0, last_stream_id=last_stream_id, error_code=error_code).serialize())

    def reset(self, stream_id, error_code):
        self.state.reset_stream(stream_id, error_code)
        self.flush()

    def request(self, message, url):
        pseudo = zip(
            (":method", ":path", ":scheme", ":authority"), (*message.start, *urlsplit(url)[:2]), strict=True
        )
        stream_id = self.state.get_next_available_stream_id()
        self._write(stream_id, [*pseudo], message)
        return stream_id

    def respond(self, stream_id, message):
        for each in message.interim:
            self.state.send_headers(stream_id, _encoded([(":status", str(each.start)), *each.headers]))
        self._write(stream_id, [(":status", str(message.start))], message)

    def read(self):
        """The next stream to end: its id and its message."""
        while not self._ended:
            self._receive()
        return self._ended.popleft()

    def _write(self, stream_id, pseudo, message):
        is_bare = not (message.chunks or message.trailers)
        self.state.send_headers(stream_id, _encoded(pseudo + message.headers), end_stream=is_bare)
        for chunk in message.chunks:
            while len(chunk) > (room := min(self.state.local_flow_control_window(stream_id), 16384)):
                if room > 0:
                    self.state.send_data(stream_id, chunk[:room])
                    chunk = chunk[room:]
                else:
                    self.flush()
                    self._receive()
            self.state.send_data(stream_id, chunk)
        if message.trailers:
            self.state.send_headers(stream_id, _encoded(message.trailers), end_stream=True)
        elif not is_bare:
            self.state.end_stream(stream_id)
        self.flush()

    def _receive(self):
        if not (data := self.peer.recv(1 << 16)):
            raise ConnectionResetError("the peer has left")
        for event in self.state.receive_data(data):
            match event:
                case h2.events.InformationalResponseReceived():
                    self._open[event.stream_id].interim.append(Message(*_split(event.headers)))
                case h2.events.RequestReceived() | h2.events.ResponseReceived():
                    message = self._open[event.stream_id]
                    message.start, message.headers = _split(event.headers)
                case h2.events.DataReceived():
                    self._open[event.stream_id].chunks.append(event.data)
                    self.state.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                case h2.events.TrailersReceived():
                    self._open[event.stream_id].trailers = _decoded(event.headers)
                case h2.events.StreamEnded() | h2.events.StreamReset():
                    self._open[event.stream_id].reset = getattr(event, "error_code", None)
                    self._ended.append((event.stream_id, self._open.pop(event.stream_id)))
        self.flush()


def _split(fields):
    named = dict(fields := _decoded(fields))
    start = int(named[":status"]) if ":status" in named else (named[":method"], named[":path"])
    return start, [(name, value) for name, value in fields if not name.startswith(":")]


@contextmanager
def serving(handle, identity=None, protocols=("http/1.1",)):
    """Gives the URL of a server that calls `handle` with each socket, in a thread of its own."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.set_alpn_protocols(protocols)
    if identity:
        tls.load_cert_chain(identity)

    def serve(peer):
        peer.settimeout(SECONDS)
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError), tls.wrap_socket(peer, server_side=True) if identity else peer as peer:
            handle(peer)

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield f"{'https' if identity else 'http'}://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)


def connect(url, proxy_url=None, roots=None, offers=("http/1.1",)):
    """A socket to the server at `url`. With a proxy it is a tunnel for HTTPS, and the proxy itself for HTTP."""
    peer = socket.create_connection(("127.0.0.1", urlsplit(proxy_url or url).port), SECONDS)
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if url.startswith("http:"):
        return peer
    if proxy_url:
        peer.sendall(f"CONNECT {urlsplit(url).netloc} HTTP/1.1\r\n\r\n".encode())
        assert peer.recv(100).startswith(b"HTTP/1.1 200")
    tls = ssl.create_default_context(cafile=roots)
    tls.set_alpn_protocols(offers)
    return tls.wrap_socket(peer, server_hostname="127.0.0.1")


def connect_through(proxy, url, offers=("http/1.1",)):
    return connect(url, proxy.url, Path(proxy.env["SSL_CERT_FILE"]).with_name("ca.pem"), offers)
