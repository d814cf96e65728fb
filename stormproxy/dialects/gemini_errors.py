"""Google's error envelope. What others put in headers, it puts in `details`."""

import math

from stormproxy.dialects.api_errors import Problem, Trouble
from stormproxy.wire.json_values import Object

_ERRORS = {
    Trouble.RATE_LIMIT: (429, "Resource has been exhausted (e.g. check quota)."),
    Trouble.QUOTA: (429, "You exceeded your current quota, please check your plan and billing details."),
    Trouble.OVERLOADED: (503, "This model is currently experiencing high demand. Please try again later."),
    Trouble.SERVER: (500, "An internal error has occurred."),
    Trouble.AUTH: (400, "API key not valid. Please pass a valid API key."),
    Trouble.CONTEXT: (
        400,
        "The input token count (1100000) exceeds the maximum number of tokens allowed (1048576).",
    ),
    Trouble.REJECTED: (400, "The request was rejected."),
}
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    402: "RESOURCE_EXHAUSTED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ABORTED",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


def describe(problem: Problem) -> Object:
    usual, message = problem.pick(_ERRORS)
    code = problem.status or usual
    details: dict[str, Object] = {}
    if problem.trouble is Trouble.QUOTA and code == 429:
        details["QuotaFailure"] = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}
    if problem.trouble is Trouble.AUTH and code == 400:
        details["ErrorInfo"] = {"reason": "API_KEY_INVALID", "domain": "googleapis.com"}
    if problem.retry_after is not None:
        details["RetryInfo"] = {"retryDelay": f"{math.ceil(problem.retry_after)}s"}
    typed = [
        {"@type": f"type.googleapis.com/google.rpc.{name}", **fields} for name, fields in details.items()
    ]
    error = {"code": code, "message": problem.message or message, "status": _STATUSES.get(code, "UNKNOWN")}
    return error | ({"details": typed} if typed else {})
