"""The error envelope that OpenAI's APIs share."""

from stormproxy.dialects.base import Call
from stormproxy.dialects.problems import Problem, Trouble, json_response, retry_after_header
from stormproxy.durations import format_duration
from stormproxy.wire.json_values import Object
from stormproxy.wire.messages import Response

# status, type, code, message. Frameworks recognise a context overflow by its wording.
_OPENAI: dict[Trouble, tuple[int, str, str | None, str]] = {
    Trouble.RATE_LIMIT: (429, "tokens", "rate_limit_exceeded", "Rate limit reached. Please try again later."),
    Trouble.QUOTA: (429, "insufficient_quota", "insufficient_quota", "You exceeded your current quota."),
    Trouble.OVERLOADED: (
        503,
        "service_unavailable_error",
        "server_is_overloaded",
        "The server is overloaded.",
    ),
    Trouble.SERVER: (500, "server_error", None, "The server had an error while processing your request."),
    Trouble.AUTH: (401, "invalid_request_error", "invalid_api_key", "Incorrect API key provided."),
    Trouble.CONTEXT: (
        400,
        "invalid_request_error",
        "context_length_exceeded",
        "This model's maximum context length is 128000 tokens. "
        "However, your messages resulted in 131072 tokens.",
    ),
    Trouble.REJECTED: (400, "invalid_request_error", None, "The request was rejected."),
}


def error_object(call: Call, problem: Problem) -> Object:
    _, kind, code, message = _OPENAI[problem.trouble]
    return {"message": problem.message or message, "type": kind, "param": None, "code": code}


def error_response(call: Call, problem: Problem) -> Response:
    headers = (("x-request-id", f"req_{problem.request_id}"), *retry_after_header(problem))
    if problem.trouble is Trouble.RATE_LIMIT and problem.retry_after is not None:
        headers += (
            ("retry-after-ms", str(round(problem.retry_after * 1000))),
            ("x-ratelimit-remaining-tokens", "0"),
            ("x-ratelimit-reset-tokens", format_duration(problem.retry_after)),
        )
    status = problem.status or _OPENAI[problem.trouble][0]
    return json_response(status, {"error": error_object(call, problem)}, headers)
