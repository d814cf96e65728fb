"""Events that our HTTP parsers send to a stream, and that mitmproxy's own parsers lack."""

from collections.abc import Callable
from dataclasses import dataclass, field

from h2.errors import ErrorCodes
from mitmproxy import http
from mitmproxy.proxy import commands
from mitmproxy.proxy.layers import http as mitm


@dataclass
class InterimResponse(mitm.HttpEvent):
    """A 1xx response other than 101. The final response is still to come."""

    response: http.Response


type Shortcut = Callable[[list[bytes], bytes], commands.Command | None]
"""Is given the contents of some whole chunks, and their bytes as they came. It returns None to decline them."""


@dataclass
class ChunkedResponse(mitm.ResponseHeaders):
    """The head of an HTTP/1.1 response in chunks. Its stream may ask for those directly, past the other layers."""

    set_shortcut: Callable[[Shortcut], None] = field(kw_only=True)


class HeadBeforeBody(mitm.RequestHeaders):
    """The head of a request whose short body follows at once, so that both can go in one TLS record."""


class BackendReset(mitm.ResponseProtocolError):
    """An HTTP/1 backend's connection was reset in the middle of a response."""

    def __init__(self, stream_id: int) -> None:
        super().__init__(stream_id, "the backend reset the connection", mitm.ErrorCode.KILL)


class StreamReset(mitm.ResponseProtocolError):
    """An HTTP/2 stream ended with this error code, which may tell the client whether to try again."""

    def __init__(self, stream_id: int, message: str, h2_code: int) -> None:
        super().__init__(stream_id, message, mitm.ErrorCode.KILL)
        self.h2_code = h2_code


class StreamRefused(StreamReset):
    """An HTTP/2 backend did not process the request, so it is safe to send it again."""

    def __init__(self, stream_id: int, message: str, *, is_routine: bool) -> None:
        super().__init__(stream_id, message, ErrorCodes.REFUSED_STREAM)
        self.is_routine = is_routine
        """The backend was closing the connection in good order, and this request only came too late for it."""
