"""Google's error format, which puts retry and quota information in `details` and not in headers."""

import math

from stormproxy.dialects.api_errors import ApiError, ErrorKind
from stormproxy.wire.json_values import Object

_ERRORS = {
    ErrorKind.RATE_LIMIT: (429, "Resource has been exhausted (e.g. check quota)."),
    ErrorKind.QUOTA: (429, "You exceeded your current quota, please check your plan and billing details."),
    ErrorKind.OVERLOADED: (503, "This model is currently experiencing high demand. Please try again later."),
    ErrorKind.SERVER: (500, "An internal error has occurred."),
    ErrorKind.AUTH: (400, "API key not valid. Please pass a valid API key."),
    ErrorKind.CONTEXT: (
        400,
        "The input token count (1100000) exceeds the maximum number of tokens allowed (1048576).",
    ),
    ErrorKind.REJECTED: (400, "The request was rejected."),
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


def describe(api_error: ApiError) -> Object:
    usual, message = api_error.pick(_ERRORS)
    code = api_error.status or usual
    details: dict[str, Object] = {}
    if api_error.error_kind is ErrorKind.QUOTA and code == 429:
        details["QuotaFailure"] = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}
    if api_error.error_kind is ErrorKind.AUTH and code == 400:
        details["ErrorInfo"] = {"reason": "API_KEY_INVALID", "domain": "googleapis.com"}
    if api_error.retry_after is not None:
        details["RetryInfo"] = {"retryDelay": f"{math.ceil(api_error.retry_after)}s"}
    typed = [
        {"@type": f"type.googleapis.com/google.rpc.{name}", **fields} for name, fields in details.items()
    ]
    error = {"code": code, "message": api_error.message or message, "status": _STATUSES.get(code, "UNKNOWN")}
    return error | ({"details": typed} if typed else {})
