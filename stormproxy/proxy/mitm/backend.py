"""The half of a stream that faces the backend."""

from mitmproxy import connection, http
from mitmproxy.proxy import commands, layer
from mitmproxy.proxy.layers import http as mitm

from stormproxy.network.addresses import Address
from stormproxy.proxy.mitm.link import Link
from stormproxy.proxy.mitm.translation import mitm_headers
from stormproxy.wire.messages import Request


class BackendSide:
    """Holds the request until there is a connection, and from then on relays it."""

    def __init__(self, link: Link, stream_id: int, request: http.Request) -> None:
        self._link = link
        self._stream_id = stream_id
        self.request = request
        self.body: list[bytes] = []
        self.size = 0
        self.uploaded = False
        self.answered = False
        self.server: connection.Connection | None = None

    def replace_body(self, edited: Request) -> None:
        self.request = self.request.copy()
        self.request.headers, self.body = mitm_headers(edited.headers), [edited.body]

    def dial(self, stream: layer.Layer) -> commands.Command:
        request = self.request
        destination = Address(request.host, request.port)
        hop = self._link.hop_for(request.scheme, destination)
        if hop and request.scheme == "http" and "upgrade" not in request.headers:
            # Corporate proxies commonly refuse CONNECT to any port but 443.
            request.authority = request.host_header or str(destination)
            if hop.authorization:
                request.headers["Proxy-Authorization"] = hop.authorization
            command = mitm.GetHttpConnection(tuple(hop.address), hop.tls, None)  # type: ignore[arg-type]
        else:
            via = hop and ("https" if hop.tls else "http", tuple(hop.address))
            command = mitm.GetHttpConnection(tuple(destination), request.scheme == "https", via)  # type: ignore[arg-type]
        # Marks the command as already waited for, so that no layer is paused and the client is still heard.
        command.blocking = stream  # type: ignore[assignment]
        return command

    def connected(self, server: connection.Connection) -> layer.CommandGenerator[None]:
        self.server = server
        request, body, self.body = self.request, b"".join(self.body), []
        unframed = "content-length" not in request.headers and "transfer-encoding" not in request.headers
        if unframed and server.alpn != b"h2":
            if not self.uploaded:
                request.headers["Transfer-Encoding"] = "chunked"
            elif body:
                request.headers["Content-Length"] = str(len(body))
        bare = self.uploaded and not body and not request.trailers
        yield from self._send(mitm.RequestHeaders(self._stream_id, request, bare))
        yield from self.upload(body)
        if self.uploaded:
            yield from self.finish_upload()

    def upload(self, data: bytes) -> layer.CommandGenerator[None]:
        if self.server is None:
            self.body.append(data)
            self.size += len(data)
        elif data:
            yield from self._send(mitm.RequestData(self._stream_id, data))

    def finish_upload(self) -> layer.CommandGenerator[None]:
        self.uploaded = True
        if self.request.trailers and self.server and self.server.alpn == b"h2":
            yield from self._send(mitm.RequestTrailers(self._stream_id, self.request.trailers))
        yield from self._send(mitm.RequestEndOfMessage(self._stream_id))

    def cancel(self) -> layer.CommandGenerator[None]:
        """Stop the backend, unless it has finished: then its connection may be serving another request."""
        if not (self.answered and self.uploaded):
            self.answered = self.uploaded = True
            yield from self._send(
                mitm.RequestProtocolError(self._stream_id, "cancelled", mitm.ErrorCode.CANCEL)
            )

    def _send(self, event: mitm.HttpEvent) -> layer.CommandGenerator[None]:
        if self.server is not None and self.server.connected:
            yield mitm.SendHttp(event, self.server)
