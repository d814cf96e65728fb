"""Faults in which the backend says that it failed."""

from dataclasses import replace
from typing import Annotated, ClassVar

from pydantic import Field

from stormproxy.config.documents import one_of
from stormproxy.config.durations import Duration
from stormproxy.dialects import ApiCall
from stormproxy.dialects.api_errors import ApiError, ErrorKind, error_kind_for, status_phrase
from stormproxy.dialects.framing import framing_for
from stormproxy.faults.base import Fault, Firing, needs_http, needs_llm
from stormproxy.faults.midway import MidwayFault, ResponseProgress
from stormproxy.faults.traits import CHECK_THE_BODY, CHECK_THE_FINISH, RENEW_THE_CREDENTIAL, Impact, Traits
from stormproxy.wire.messages import Data, End, Head, Response, Steps
from stormproxy.wire.pump import pause, play

ErrorStatus = Annotated[int, Field(ge=400, le=599)]


def request_id(shot: Firing) -> str:
    return f"{shot.random.getrandbits(128):032x}"


class ErrorFault(Fault):
    """A fault that answers with an error and does not call the backend."""

    family = "errors"
    calls_backend = False
    traits = Traits(Impact.ERROR)
    error_kind: ClassVar[ErrorKind]

    message: str | None = None
    """In place of the provider's usual wording."""
    retry_after: Duration | None = None
    """How long the client is told to wait, in the provider's own way."""
    delay: Duration = 0.0
    """How long the error takes to come."""

    def response(self, shot: Firing) -> Response:
        api_error = ApiError(self.error_kind, request_id(shot), None, self.message, self.retry_after)
        return shot.call.dialect.error(shot.call, api_error)

    async def apply(self, shot: Firing, backend: Steps) -> Steps:
        if self.delay:
            await pause(self.delay)
        response = self.response(shot)
        shot.strike(f"answered {response.status}" if response.status >= 400 else "answered with an error")
        for step in response.steps():
            yield step


class HttpError(ErrorFault):
    """Any error status, in the provider's envelope."""

    name = "http_error"
    traits = Traits(Impact.ERROR, hunt={"status": 400})

    status: ErrorStatus = 503
    """The HTTP status."""

    def response(self, shot: Firing) -> Response:
        message = self.message or status_phrase(self.status)
        api_error = ApiError(
            error_kind_for(self.status), request_id(shot), self.status, message, self.retry_after
        )
        return shot.call.dialect.error(shot.call, api_error)


class QuotaExhausted(ErrorFault):
    """The account has run out of credit. Most providers say so with a 429 that no wait will cure."""

    name = "quota_exhausted"
    error_kind = ErrorKind.QUOTA
    traits = Traits(
        Impact.ERROR, "Do not retry when the quota is spent. Use another account or model, or say so."
    )


class Overloaded(ErrorFault):
    """The provider's own error for having no capacity."""

    name = "overloaded"
    error_kind = ErrorKind.OVERLOADED
    traits = Traits(Impact.ERROR, rank=8)


class ServerError(ErrorFault):
    """The provider's 500."""

    name = "server_error"
    error_kind = ErrorKind.SERVER


class AuthError(ErrorFault):
    """The provider's error for a bad key: 401, but 400 from Gemini's `generateContent` and 403 from Bedrock."""

    name = "auth_error"
    error_kind = ErrorKind.AUTH
    traits = Traits(Impact.ERROR, RENEW_THE_CREDENTIAL, rank=7)


class ContextOverflow(ErrorFault):
    """The prompt is too long, in the words by which frameworks recognise that."""

    name = "context_overflow"
    error_kind = ErrorKind.CONTEXT
    traits = Traits(
        Impact.ERROR, "Shorten or summarise the conversation before you send it again, or say so."
    )

    def unfit(self, call: ApiCall) -> str | None:
        return needs_llm(call)


class ErrorIn200(Fault):
    """Status 200 with an error in the body, or as a stream's only event."""

    name = "error_in_200"
    family = "malformed"
    calls_backend = False
    traits = Traits(Impact.ERROR, CHECK_THE_BODY)

    message: str | None = None
    """In place of the provider's usual wording."""

    def unfit(self, call: ApiCall) -> str | None:
        return needs_http(call)

    def apply(self, shot: Firing, backend: Steps) -> Steps:
        call, api_error = shot.call, ApiError(ErrorKind.SERVER, request_id(shot), message=self.message)
        shot.strike("answered 200 with an error")
        if call.stream and call.dialect.stream_type:
            headers = (("content-type", call.dialect.stream_type),)
            event = framing_for(headers).render(call.dialect.stream_error(call, api_error, []))
            return play([Head(200, headers), Data(event), End()])
        return play(replace(call.dialect.error(call, api_error), status=200).steps())


class GatewayHtml(Fault):
    """A load balancer's HTML page where JSON was expected."""

    name = "gateway_html"
    family = "errors"
    calls_backend = False
    traits = Traits(Impact.ERROR, CHECK_THE_BODY)

    status: Annotated[int, Field(ge=200, le=599)] = 502
    """The HTTP status. 200 imitates a captive portal or a challenge page."""

    def unfit(self, call: ApiCall) -> str | None:
        is_turn = call.is_websocket and not call.opens_websocket
        return "the WebSocket is already open" if is_turn else needs_http(call)

    def apply(self, shot: Firing, backend: Steps) -> Steps:
        title = f"{self.status} {status_phrase(self.status)}" if self.status >= 400 else "One moment, please"
        page = (
            f"<!DOCTYPE html>\n<html><head><title>{title}</title></head>\n<body><h1>{title}</h1>\n"
            f"<p>The origin server did not answer.</p><p>Reference {request_id(shot)[:16]}</p>"
            "</body></html>\n"
        )
        shot.strike(f"answered {self.status} with an HTML page")
        return play(Response(self.status, (("content-type", "text/html"),), page.encode()).steps())


_IN_STREAM = ("overloaded", "server_error", "rate_limit", "context_overflow")


class StreamError(MidwayFault):
    """A stream that began with 200 ends in the provider's error event. No SDK retries this."""

    name = "stream_error"
    family = "errors"
    streams_only = True
    traits = Traits(Impact.ERROR, CHECK_THE_FINISH, rank=14)

    error: Annotated[str, one_of("error", _IN_STREAM)] = "overloaded"
    """`overloaded`, `server_error`, `rate_limit` or `context_overflow`."""
    shape: Annotated[str, one_of("shape", ("nested", "flat", "failed"))] = "nested"
    """For Responses: an `error` event that is `nested` or `flat`, or `failed`. The SDK raises only on the first."""
    message: str | None = None
    """In place of the provider's usual wording."""

    async def strike(self, shot: Firing, progress: ResponseProgress) -> Steps:
        api_error = ApiError(ErrorKind(self.error), request_id(shot), message=self.message, shape=self.shape)
        event = shot.call.dialect.stream_error(shot.call, api_error, progress.sent)
        shot.strike(f"sent an error event ({self.error}) {progress.where}")
        yield Data(progress.incoming.framing.render(event))
        yield End()
