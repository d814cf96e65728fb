"""What our HTTP parsers can tell a stream, and mitmproxy's own cannot."""

from dataclasses import dataclass

from h2.errors import ErrorCodes
from mitmproxy import http
from mitmproxy.proxy.layers import http as mitm


@dataclass
class InterimResponse(mitm.HttpEvent):
    """A 1xx response other than 101. The final response is still to come."""

    response: http.Response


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
        """The backend took other requests, and this one only came too late for their connection."""
