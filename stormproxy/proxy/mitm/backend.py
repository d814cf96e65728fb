"""The half of a stream that faces the backend."""

from mitmproxy import connection, http
from mitmproxy.proxy import commands, layer
from mitmproxy.proxy.layers import http as mitm

from stormproxy.network.addresses import Address
from stormproxy.proxy.mitm.events import HeadBeforeBody, StreamRefused
from stormproxy.proxy.mitm.http1 import reset_backends
from stormproxy.proxy.mitm.http2 import draining
from stormproxy.proxy.mitm.link import Link
from stormproxy.proxy.mitm.translation import mitm_headers
from stormproxy.wire.messages import BODY_LIMIT, Request

# How often a request that the backend refuses unprocessed is sent again.
_MOST_RETRIES = 5
_TLS_RECORD_BYTES = 16 * 1024


class _GetConnection(mitm.GetHttpConnection):
    """Asks for a connection that still takes new requests."""

    avoiding: tuple[connection.Connection, ...] = ()

    def connection_spec_matches(self, connection: connection.Connection) -> bool:
        is_usable = connection not in draining and connection not in self.avoiding
        return is_usable and super().connection_spec_matches(connection)


class BackendSide:
    """Holds the request until there is a connection, and from then on relays it.

    Over HTTP/2 the body is kept until the backend responds, in case the request is refused unprocessed.
    """

    def __init__(self, link: Link, stream_id: int, request: http.Request) -> None:
        self._link = link
        self._stream_id = stream_id
        self.request = request
        self.body: list[bytes] = []
        self.size = 0
        self.uploaded = False
        self.answered = False
        self.server: connection.Connection | None = None
        self._can_resend = True
        self._refused_by: list[connection.Connection] = []

    @property
    def was_reset(self) -> bool:
        return self.server in reset_backends

    def replace_body(self, edited: Request) -> None:
        self.request = self.request.copy()
        self.request.headers, self.body = mitm_headers(edited.headers), [edited.body]
        if edited.target != self.request.path:
            self.request.path = edited.target

    def dial(self, stream: layer.Layer) -> commands.Command:
        request = self.request
        destination = Address(request.host, request.port)
        hop = self._link.hop_for(request.scheme, destination)
        if hop and request.scheme == "http" and "upgrade" not in request.headers:
            # Corporate proxies commonly refuse CONNECT to any port but 443.
            request.authority = request.host_header or str(destination)
            if hop.authorization:
                request.headers["Proxy-Authorization"] = hop.authorization
            command = _GetConnection(tuple(hop.address), hop.tls, None)  # type: ignore[arg-type]
        else:
            via = hop and ("https" if hop.tls else "http", tuple(hop.address))
            command = _GetConnection(tuple(destination), request.scheme == "https", via)  # type: ignore[arg-type]
        # A first refusal is often for too many streams at once, which the same connection can now avoid.
        command.avoiding = tuple(self._refused_by[1:])
        # This marks the command as already waited for, so that no layer pauses and client events still arrive.
        command.blocking = stream  # type: ignore[assignment]
        return command

    def connected(self, server: connection.Connection) -> layer.CommandGenerator[None]:
        self.server = server
        request, body = self.request, b"".join(self.body)
        if server.alpn != b"h2" or self.size > BODY_LIMIT:
            self.forget_body()
        if request.trailers and server.alpn != b"h2":
            # HTTP/1.1 has trailers only after a chunked body.
            request.headers.pop("content-length", None)
        unframed = "content-length" not in request.headers and "transfer-encoding" not in request.headers
        if unframed and server.alpn != b"h2":
            if not self.uploaded or request.trailers:
                request.headers["Transfer-Encoding"] = "chunked"
            elif body:
                request.headers["Content-Length"] = str(len(body))
        bare = self.uploaded and not body and not request.trailers
        head = HeadBeforeBody if 0 < len(body) <= _TLS_RECORD_BYTES else mitm.RequestHeaders
        yield from self._send(head(self._stream_id, request, bare))
        if body and self.server is server:
            yield from self._send(mitm.RequestData(self._stream_id, body))
        if self.uploaded and self.server is server:
            yield from self.finish_upload()

    def upload(self, data: bytes) -> layer.CommandGenerator[None]:
        if self._can_resend:
            self.body.append(data)
            self.size += len(data)
        if self.server and self.size > BODY_LIMIT:
            self.forget_body()
        if data:
            yield from self._send(mitm.RequestData(self._stream_id, data))

    def finish_upload(self) -> layer.CommandGenerator[None]:
        self.uploaded = True
        if self.request.trailers:
            yield from self._send(mitm.RequestTrailers(self._stream_id, self.request.trailers))
        yield from self._send(mitm.RequestEndOfMessage(self._stream_id))

    def forget_body(self) -> None:
        """Free the request's body. After this the request cannot be sent again."""
        self._can_resend, self.body = False, []

    def prepare_retry(self, refusal: StreamRefused) -> bool:
        """Whether the refused request can be sent again. If so, it waits for the next `dial`."""
        if self.server and not refusal.is_routine:
            self._refused_by.append(self.server)
        if not self._can_resend or len(self._refused_by) > _MOST_RETRIES:
            return False
        self.server = None
        return True

    def cancel(self) -> layer.CommandGenerator[None]:
        """Cancel the request. A finished one is left alone, because its connection may be serving another."""
        if not (self.answered and self.uploaded):
            self.answered = self.uploaded = True
            yield from self._send(
                mitm.RequestProtocolError(self._stream_id, "cancelled", mitm.ErrorCode.CANCEL)
            )

    def _send(self, event: mitm.HttpEvent) -> layer.CommandGenerator[None]:
        if self.server is not None and self.server.connected:
            yield mitm.SendHttp(event, self.server)
