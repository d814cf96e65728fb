"""The errors of OpenAI's APIs, and of Azure and OpenRouter, which word them their own way."""

import math
import re
from typing import Literal

from stormproxy.dialects.api_errors import ApiError, ErrorKind, json_response, retry_after_header
from stormproxy.dialects.base import ApiCall, Dialect
from stormproxy.dialects.framing import Event
from stormproxy.dialects.slots import Slot, present
from stormproxy.wire.json_values import Object, object_at
from stormproxy.wire.messages import Request, Response, header

# This is OpenAI's exact message, because frameworks recognise a context overflow by its wording.
_TOO_LONG = (
    "This model's maximum context length is 128000 tokens. However, your messages resulted in 131072 tokens."
)
# LiteLLM recognises a prompt that OpenAI blocked by this wording.
_INVALID_PROMPT = (
    "Invalid prompt: your prompt was flagged as potentially violating our usage policy. "
    "Please try again with a different prompt."
)
_FLAGGED = "The prompt was flagged by the content management policy."
# Each entry is the status, the type, the code and the message.
_OPENAI: dict[ErrorKind, tuple[int, str, str | None, str]] = {
    ErrorKind.RATE_LIMIT: (
        429,
        "tokens",
        "rate_limit_exceeded",
        "Rate limit reached. Please try again later.",
    ),
    ErrorKind.QUOTA: (429, "insufficient_quota", "insufficient_quota", "You exceeded your current quota."),
    ErrorKind.OVERLOADED: (
        503,
        "service_unavailable_error",
        "server_is_overloaded",
        "The server is overloaded.",
    ),
    ErrorKind.SERVER: (500, "server_error", None, "The server had an error while processing your request."),
    ErrorKind.AUTH: (401, "invalid_request_error", "invalid_api_key", "Incorrect API key provided."),
    ErrorKind.CONTEXT: (400, "invalid_request_error", "context_length_exceeded", _TOO_LONG),
    ErrorKind.REJECTED: (400, "invalid_request_error", None, "The request was rejected."),
}
_AZURE_GATEWAY = {
    ErrorKind.RATE_LIMIT: (429, "Requests have exceeded the rate limit. Please retry after {} seconds."),
    ErrorKind.OVERLOADED: (429, "The system is experiencing high demand and cannot process your request."),
    ErrorKind.AUTH: (401, "Access denied due to invalid subscription key or wrong API endpoint."),
}
_OPENROUTER_STATUS = {ErrorKind.QUOTA: 402, ErrorKind.SERVER: 502}


def vendor_of(request: Request) -> Literal["openai", "azure", "openrouter"]:
    if request.host.endswith("openrouter.ai") or request.path.startswith("/api/v1/"):
        return "openrouter"
    azure = "api-version=" in request.target or "/openai/deployments/" in request.path
    return (
        "azure"
        if azure or request.host.endswith(".azure.com") or header(request.headers, "api-key")
        else "openai"
    )


def deployment_of(request: Request) -> str:
    found = re.search(r"/deployments/([^/]+)/", request.path)
    return found[1] if found else ""


def describe(call: ApiCall, api_error: ApiError) -> tuple[int, Object]:
    """The status, and what goes under `error`."""
    usual, kind, code, message = api_error.pick(_OPENAI)
    vendor = vendor_of(call.request)
    if vendor == "openrouter":
        status = api_error.status or _OPENROUTER_STATUS.get(api_error.error_kind, usual)
        return status, {"code": status, "message": api_error.message or message}
    if vendor == "azure" and api_error.error_kind in _AZURE_GATEWAY:
        usual, message = _AZURE_GATEWAY[api_error.error_kind]
        status, message = api_error.status or usual, message.format(math.ceil(api_error.retry_after or 1))
        return status, {"code": str(status), "message": api_error.message or message}
    kind = api_error.exceeded if api_error.error_kind is ErrorKind.RATE_LIMIT else kind
    error = {"message": api_error.message or message, "type": kind, "param": None, "code": code}
    return api_error.status or usual, error


def filter_error(call: ApiCall, api_error: ApiError) -> Response:
    vendor = vendor_of(call.request)
    message = api_error.message or (_INVALID_PROMPT if vendor == "openai" else _FLAGGED)
    error: Object = {
        "message": message,
        "type": "invalid_request_error",
        "param": None,
        "code": "invalid_prompt",
    }
    if vendor == "openrouter":
        return json_response(403, {"error": {"code": 403, "message": message}})
    if vendor == "azure":
        results = {"violence": {"filtered": True, "severity": "medium"}}
        inner = {"code": "ResponsibleAIPolicyViolation", "content_filter_result": results}
        error |= {
            "type": None,
            "param": "prompt",
            "code": "content_filter",
            "status": 400,
            "innererror": inner,
        }
    return json_response(400, {"error": error}, (("x-request-id", f"req_{api_error.request_id}"),))


class OpenAIFamily(Dialect):
    def error(self, call: ApiCall, api_error: ApiError) -> Response:
        headers = (("x-request-id", f"req_{api_error.request_id}"), *retry_after_header(api_error))
        if api_error.error_kind is ErrorKind.RATE_LIMIT and api_error.retry_after is not None:
            headers += (("retry-after-ms", str(math.ceil(round(api_error.retry_after * 1000, 3)))),)
        status, error = describe(call, api_error)
        return json_response(status, {"error": error}, headers)

    def usage_slots(self, event: Event) -> list[Slot]:
        holders = (event.data, object_at(event.data, "response"), object_at(event.data, "x_groq"))
        return present(holders, "usage")
