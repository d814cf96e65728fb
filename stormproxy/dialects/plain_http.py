"""Any HTTP request that no other dialect knows: usually a tool."""

from typing import Any

from stormproxy.dialects.api_errors import Problem, Trouble, json_response, retry_after_header, status_phrase
from stormproxy.dialects.base import Call, ToolDialect
from stormproxy.dialects.framing import Event
from stormproxy.dialects.purposes import purpose_of
from stormproxy.dialects.slots import Slot
from stormproxy.wire.json_values import parse
from stormproxy.wire.messages import Request, Response

STATUSES = {
    Trouble.RATE_LIMIT: 429,
    Trouble.QUOTA: 402,
    Trouble.OVERLOADED: 503,
    Trouble.SERVER: 500,
    Trouble.AUTH: 401,
    Trouble.CONTEXT: 413,
    Trouble.REJECTED: 400,
    Trouble.SESSION: 401,
}


class PlainHttp(ToolDialect):
    name = "http"
    title = "HTTP"
    has_envelope = False

    def recognise(self, request: Request, body: Any) -> Call:
        return Call(request, self, purpose_of(request, body), body)

    def error(self, call: Call, problem: Problem) -> Response:
        status = problem.status or STATUSES[problem.trouble]
        usual = "Session expired" if problem.trouble is Trouble.SESSION else status_phrase(status)
        body = {"error": problem.message or usual, "status": status}
        return json_response(status, body, retry_after_header(problem))

    def output(self, call: Call, value: Any, status: int) -> Response:
        if not isinstance(value, str | None):
            return json_response(status, value)
        kind = (
            "application/json" if isinstance(parse(value or ""), dict | list) else "text/plain; charset=utf-8"
        )
        return Response(status, (("content-type", kind),), (value or "").encode(errors="replace"))

    def failure(self, call: Call, message: str, status: int) -> Response:
        return json_response(status, {"error": message})

    def outputs(self, call: Call, event: Event) -> list[list[Slot]]:
        return [] if event.data is None else [[Slot(vars(event), "data")]]
