"""Amazon Bedrock's errors, which are the same for every operation and every model."""

import math

from stormproxy.dialects.api_errors import Allowances, ApiError, ErrorKind, json_response
from stormproxy.dialects.base import ApiCall, Dialect
from stormproxy.dialects.framing import Event
from stormproxy.wire.json_values import Object, object_at, text_at
from stormproxy.wire.messages import Headers, Response

_ERRORS = {
    ErrorKind.RATE_LIMIT: (429, "Too many {}, please wait before trying again."),
    ErrorKind.QUOTA: (429, "Too many tokens per day, please wait before trying again."),
    ErrorKind.OVERLOADED: (503, "Bedrock is unable to process your request."),
    ErrorKind.SERVER: (500, "The system encountered an unexpected error during processing."),
    ErrorKind.AUTH: (403, "You don't have access to the model with the specified model ID."),
    ErrorKind.CONTEXT: (400, "Input is too long for requested model."),
    ErrorKind.REJECTED: (400, "The request was rejected."),
}
_EXCEPTIONS = {
    400: "ValidationException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    424: "ModelErrorException",
    429: "ThrottlingException",
    500: "InternalServerException",
    503: "ServiceUnavailableException",
}


class BedrockService(Dialect):
    name = "bedrock"
    title = "Bedrock"
    stream_type = "application/vnd.amazon.eventstream"

    def error(self, call: ApiCall, api_error: ApiError) -> Response:
        status, exception, body = _describe(api_error)
        headers: Headers = (("x-amzn-RequestId", api_error.uuid),)
        if exception:
            headers += (("x-amzn-ErrorType", exception),)
        if api_error.retry_after is not None:
            headers += (("x-amz-retry-after", str(math.ceil(round(api_error.retry_after * 1000, 3)))),)
        return json_response(status, body, headers)

    def limit_headers(self, allowances: Allowances, now: float) -> Headers:
        return ()

    def stream_error(self, call: ApiCall, api_error: ApiError, sent: list[Event]) -> Event:
        _, exception, body = _describe(api_error)
        return Event(body, exception[0].lower() + exception[1:])


def exception_in(event: Event) -> str:
    """The message of an error. Some models call their answer `message` too, but give a finish reason beside it."""
    if not {"finishReason", "stopReason"}.isdisjoint(object_at(event.data)):
        return ""
    return text_at(event.data, "message") or text_at(event.data, "Message")


def _describe(api_error: ApiError) -> tuple[int, str, Object]:
    usual, message = api_error.pick(_ERRORS)
    status = api_error.status or usual
    return (
        status,
        _EXCEPTIONS.get(status, ""),
        {"message": api_error.message or message.format(api_error.exceeded)},
    )
