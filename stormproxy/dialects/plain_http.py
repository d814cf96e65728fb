"""Any HTTP request that no other dialect knows: usually a tool."""

from typing import Any

from stormproxy.dialects.api_errors import (
    ApiError,
    ErrorKind,
    json_response,
    retry_after_header,
    status_phrase,
)
from stormproxy.dialects.base import ApiCall, ToolDialect
from stormproxy.dialects.framing import Event
from stormproxy.dialects.purposes import purpose_of
from stormproxy.dialects.slots import Slot
from stormproxy.wire.json_values import parse
from stormproxy.wire.messages import Request, Response

STATUSES = {
    ErrorKind.RATE_LIMIT: 429,
    ErrorKind.QUOTA: 402,
    ErrorKind.OVERLOADED: 503,
    ErrorKind.SERVER: 500,
    ErrorKind.AUTH: 401,
    ErrorKind.CONTEXT: 413,
    ErrorKind.REJECTED: 400,
    ErrorKind.SESSION: 401,
}


class PlainHttp(ToolDialect):
    name = "http"
    title = "HTTP"
    has_envelope = False

    def recognise(self, request: Request, body: Any) -> ApiCall:
        return ApiCall(request, self, purpose_of(request, body), body)

    def error(self, call: ApiCall, api_error: ApiError) -> Response:
        status = api_error.status or STATUSES[api_error.error_kind]
        usual = "Session expired" if api_error.error_kind is ErrorKind.SESSION else status_phrase(status)
        body = {"error": api_error.message or usual, "status": status}
        return json_response(status, body, retry_after_header(api_error))

    def output(self, call: ApiCall, value: Any, status: int) -> Response:
        if not isinstance(value, str | None):
            return json_response(status, value)
        kind = (
            "application/json" if isinstance(parse(value or ""), dict | list) else "text/plain; charset=utf-8"
        )
        return Response(status, (("content-type", kind),), (value or "").encode(errors="replace"))

    def failure(self, call: ApiCall, message: str, status: int) -> Response:
        return json_response(status, {"error": message})

    def outputs(self, call: ApiCall, event: Event) -> list[list[Slot]]:
        return [] if event.data is None else [[Slot(vars(event), "data")]]
