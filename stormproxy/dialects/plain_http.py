"""Any HTTP request that no other dialect knows: usually a tool."""

from typing import Any

from stormproxy.dialects.base import Call, Dialect
from stormproxy.dialects.problems import Problem, Trouble, json_response, retry_after_header, status_phrase
from stormproxy.wire.messages import Request, Response

_STATUS = {
    Trouble.RATE_LIMIT: 429,
    Trouble.QUOTA: 402,
    Trouble.OVERLOADED: 503,
    Trouble.SERVER: 500,
    Trouble.AUTH: 401,
    Trouble.CONTEXT: 413,
    Trouble.REJECTED: 400,
}


class PlainHttp(Dialect):
    name = "http"

    def recognise(self, request: Request, body: Any) -> Call:
        return Call(request, self, "tool", body)

    def error(self, call: Call, problem: Problem) -> Response:
        status = problem.status or _STATUS[problem.trouble]
        body = {"error": problem.message or status_phrase(status), "status": status}
        return json_response(status, body, retry_after_header(problem))
