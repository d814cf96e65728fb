"""mitmproxy's HTTP/1 parsers, with interim responses, trailers, and the legal heads that they reject."""

import re
from weakref import WeakSet

import h11
from h11._readers import ChunkedReader
from h11._receivebuffer import ReceiveBuffer
from mitmproxy import connection, http
from mitmproxy.net.http import http1
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http as mitm

from stormproxy.proxy.mitm.events import (
    BackendReset,
    ChunkedResponse,
    HeadBeforeBody,
    InterimResponse,
    Shortcut,
)
from stormproxy.proxy.mitm.translation import with_one_length
from stormproxy.wire.messages import has_body

type Commands = layer.CommandGenerator[None]

reset_backends: WeakSet[connection.Connection] = WeakSet()
"""The backend connections that ended in an error. mitmproxy has the same event for that as for an orderly close."""

_INTERIM_STATUS_LINE = re.compile(rb"HTTP/1\.\d +1(?!01)\d\d\s")
_CHUNK_SIZE = re.compile(rb"0{0,8}([1-9a-fA-F][0-9a-fA-F]{0,7})\r\n")
_FOLD = re.compile(rb"[ \t]*\r\n ")


class _HeadBuffer(ReceiveBuffer):
    """Rewrites a head to its plainest equivalent before mitmproxy works out the length of the body."""

    def maybe_extract_lines(self) -> list[bytearray] | None:
        lines = super().maybe_extract_lines()
        if not lines:
            return lines
        named = [(line.partition(b":")[0].lower(), line) for line in lines]
        lengths = [line for name, line in named if name == b"content-length"]
        if not lengths:
            return lines
        # In a response the transfer coding wins. A request with both is refused later, as possible smuggling.
        if lines[0].startswith(b"HTTP/") and any(name == b"transfer-encoding" for name, _ in named):
            return [line for name, line in named if name != b"content-length"]
        fields = [
            (bytes(name), bytes(value).strip()) for name, _, value in (x.partition(b":") for x in lengths)
        ]
        if (plain := with_one_length(fields)) == fields:
            return lines
        others = [line for name, line in named if name != b"content-length"]
        others.insert(lines.index(lengths[0]), bytearray(b"%s: %s" % plain[0]))
        return others

    def skip_empty_lines(self) -> None:
        """Some senders put a line break after a body, and a receiver should ignore it."""
        while self._data.startswith((b"\r\n", b"\n")):
            self.maybe_extract_lines()

    def starts_with_interim_response(self) -> bool:
        return _INTERIM_STATUS_LINE.match(self._data) is not None


class _TrailerReader(ChunkedReader):
    """Sets the trailers aside, because mitmproxy raises an error if it sees any."""

    trailers: http.Headers | None = None

    def __call__(self, buf: ReceiveBuffer) -> h11.Data | h11.EndOfMessage | None:
        event = super().__call__(buf)
        if isinstance(event, h11.EndOfMessage) and event.headers:
            self.trailers = http.Headers(event.headers.raw_items())
            return h11.EndOfMessage()
        return event

    @property
    def is_between_chunks(self) -> bool:
        return not (self._bytes_in_chunk or self._bytes_to_discard or self._reading_trailer)


class _Http1(mitm.Http1Connection):
    buf: _HeadBuffer
    ReceiveTrailers: type[mitm.RequestTrailers | mitm.ResponseTrailers]
    _trailers_to_send: http.Headers | None = None

    def read_body(self, event: events.Event) -> Commands:
        if type(self.body_reader) is ChunkedReader:
            self.body_reader = _TrailerReader()
        reader = self.body_reader
        for command in super().read_body(event):
            if _is_end(command) and isinstance(reader, _TrailerReader) and reader.trailers:
                assert self.stream_id is not None
                yield mitm.ReceiveHttp(self.ReceiveTrailers(self.stream_id, reader.trailers))
                reader.trailers = None
            yield command

    def _last_chunk(self) -> bytes:
        trailers, self._trailers_to_send = self._trailers_to_send, None
        return b"0\r\n%s\r\n" % (bytes(trailers) if trailers else b"")


class Http1Server(_Http1, mitm.Http1Server):
    """The HTTP/1 parser for a connection from a client."""

    ReceiveTrailers = mitm.RequestTrailers

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.buf = _HeadBuffer()

    def read_headers(self, event: events.ConnectionEvent) -> Commands:
        self.buf.skip_empty_lines()
        return super().read_headers(event)

    def send(self, event: mitm.HttpEvent) -> Commands:
        if isinstance(event, InterimResponse):
            yield commands.SendData(self.conn, http1.assemble_response_head(event.response))
        elif isinstance(event, mitm.ResponseTrailers):
            self._trailers_to_send = event.trailers
        elif isinstance(event, mitm.ResponseEndOfMessage):
            assert self.request and self.response
            last_chunk = self._last_chunk()
            # A 304 may name the transfer coding that a body would have had.
            if _is_chunked(self.response) and has_body(self.request.method, self.response.status_code):
                yield commands.SendData(self.conn, last_chunk)
            yield from self.mark_done(response=True)
        else:
            yield from super().send(event)


class Http1Client(_Http1, mitm.Http1Client):
    """The HTTP/1 parser for a connection to a backend."""

    ReceiveTrailers = mitm.ResponseTrailers
    _shortcut: Shortcut | None = None
    _unsent_head = b""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.buf = _HeadBuffer()

    def handle_event(self, event: events.Event) -> Commands:
        if self._shortcut and type(event) is events.DataReceived and not self.buf:
            reader = self.body_reader
            contents = (
                isinstance(reader, _TrailerReader) and reader.is_between_chunks and _whole_chunks(event.data)
            )
            if contents and (command := self._shortcut(contents, event.data)):
                yield command
                return
        yield from super().handle_event(event)

    def _set_shortcut(self, shortcut: Shortcut) -> None:
        self._shortcut = shortcut

    def read_headers(self, event: events.ConnectionEvent) -> Commands:
        self.buf.skip_empty_lines()
        if isinstance(event, events.DataReceived) and not self.buf:
            return
        while self.stream_id and self.buf.starts_with_interim_response():
            if not (lines := self.buf.maybe_extract_lines()):
                break
            try:
                response = http1.read_response_head([bytes(line) for line in lines])
            except ValueError:
                continue
            yield mitm.ReceiveHttp(InterimResponse(self.stream_id, _unfolded(response)))
            self.buf.skip_empty_lines()
        for command in super().read_headers(event):
            if isinstance(command, mitm.ReceiveHttp) and isinstance(command.event, mitm.ResponseHeaders):
                head = command.event
                if _unfolded(head.response).headers.get("transfer-encoding") == "chunked":
                    command.event = ChunkedResponse(
                        head.stream_id, head.response, head.end_stream, set_shortcut=self._set_shortcut
                    )
            yield command

    def read_body(self, event: events.Event) -> Commands:
        if self.response and self.response.status_code == 101:
            yield from super().read_body(event)
            return
        if isinstance(event, events.ConnectionClosed) and self._was_reset():
            # Otherwise a body that has no length and no chunks would count as complete.
            assert self.stream_id is not None
            yield commands.CloseConnection(self.conn)
            yield mitm.ReceiveHttp(BackendReset(self.stream_id))
            return
        # The end of a response releases a pipelined request, so this connection must be ready for it first.
        ends = []
        for command in super().read_body(event):
            if _is_end(command):
                self._shortcut = None
                ends.append(command)
            else:
                yield command
        yield from ends

    def _was_reset(self) -> bool:
        # Behind a corporate proxy, the socket belongs to the tunnel that carries this connection.
        return any(
            getattr(each, "tunnel_connection", self.conn) in reset_backends for each in self.context.layers
        )

    def send(self, event: mitm.HttpEvent) -> Commands:
        if isinstance(event, HeadBeforeBody):
            self._unsent_head = _data_of(super().send(event))
        elif self._unsent_head and isinstance(event, mitm.RequestData):
            head, self._unsent_head = self._unsent_head, b""
            yield commands.SendData(self.conn, head + _data_of(super().send(event)))
        elif isinstance(event, mitm.RequestTrailers):
            self._trailers_to_send = event.trailers
        elif isinstance(event, mitm.RequestEndOfMessage):
            assert self.request
            last_chunk = self._last_chunk()
            if _is_chunked(self.request):
                yield commands.SendData(self.conn, last_chunk)
            yield from self.mark_done(request=True)
        else:
            yield from super().send(event)


def header_tokens(headers: http.Headers, name: str) -> list[str]:
    """A header's tokens in lower case, so that `Connection: Keep-Alive` and `Connection: Close` are understood."""
    return [token.strip().lower() for value in headers.get_all(name) for token in value.split(",")]


def _whole_chunks(data: bytes) -> list[bytes] | None:
    """None unless the data is only plain, whole chunks. The last chunk, which is empty, does not count as one."""
    contents, at = [], 0
    while at < len(data):
        if not (line := _CHUNK_SIZE.match(data, at)):
            return None
        end = line.end() + int(line[1], 16)
        if data[end : end + 2] != b"\r\n":
            return None
        contents.append(data[line.end() : end])
        at = end + 2
    return contents


def _data_of(sending: Commands) -> bytes:
    return b"".join(each.data for each in sending if isinstance(each, commands.SendData))


def _is_end(command: commands.Command) -> bool:
    return isinstance(command, mitm.ReceiveHttp) and isinstance(
        command.event, mitm.RequestEndOfMessage | mitm.ResponseEndOfMessage
    )


def _is_chunked(message: http.Message) -> bool:
    return "chunked" in message.headers.get("transfer-encoding", "").lower()


def _unfolded(response: http.Response) -> http.Response:
    """Join headers that continue on a second line, because HTTP/2 cannot carry them as they are."""
    fields = response.headers.fields
    if any(b"\n" in value for _, value in fields):
        response.headers.fields = tuple((name, _FOLD.sub(b" ", value).strip()) for name, value in fields)
    return response
