"""Describes a backend's error independently of any provider's format."""

import math
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from http import HTTPStatus

from stormproxy.config.durations import format_duration
from stormproxy.wire.json_values import serialise
from stormproxy.wire.messages import Headers, Response


class ErrorKind(StrEnum):
    RATE_LIMIT = "rate_limit"
    QUOTA = "quota_exhausted"
    OVERLOADED = "overloaded"
    SERVER = "server_error"
    AUTH = "auth_error"
    CONTEXT = "context_overflow"
    REJECTED = "bad_request"
    SESSION = "session_expired"


@dataclass(frozen=True, slots=True)
class Allowance:
    limit: int
    remaining: int
    reset: float
    """Seconds until the full limit is available again."""


type Allowances = Mapping[str, Allowance]
"""The allowance for each unit that is limited: `requests` or `tokens`."""


@dataclass(frozen=True, slots=True)
class ApiError:
    error_kind: ErrorKind
    request_id: str = "0" * 32
    """32 hex digits, which each dialect formats like its provider's request ids."""
    status: int | None = None
    """If set, this replaces the provider's usual status. `message` replaces its usual message in the same way."""
    message: str | None = None
    retry_after: float | None = None
    exceeded: str = "tokens"
    """Which rate limit was exceeded: `requests` or `tokens`."""
    shape: str = "nested"
    """The form of the error event in a Responses stream: `nested`, `flat` or `failed`."""

    @property
    def uuid(self) -> str:
        return str(uuid.UUID(self.request_id, version=4))

    def pick[T](self, table: Mapping[ErrorKind, T]) -> T:
        return table.get(self.error_kind, table[ErrorKind.REJECTED])


def error_kind_for(status: int) -> ErrorKind:
    named = {
        401: ErrorKind.AUTH,
        402: ErrorKind.QUOTA,
        429: ErrorKind.RATE_LIMIT,
        503: ErrorKind.OVERLOADED,
        529: ErrorKind.OVERLOADED,
    }
    return named.get(status, ErrorKind.SERVER if status >= 500 else ErrorKind.REJECTED)


def status_phrase(status: int) -> str:
    return HTTPStatus(status).phrase if status in HTTPStatus else "Error"


def retry_after_header(api_error: ApiError) -> Headers:
    return () if api_error.retry_after is None else (("retry-after", str(math.ceil(api_error.retry_after))),)


def common_limit_headers(allowances: Allowances) -> Headers:
    """OpenAI's rate-limit headers, which most gateways send too."""
    return tuple(
        (f"x-ratelimit-{name}-{unit}", str(value))
        for unit, each in allowances.items()
        for name, value in (
            ("limit", each.limit),
            ("remaining", each.remaining),
            ("reset", format_duration(each.reset)),
        )
    )


def json_response(status: int, body: object, headers: Headers = ()) -> Response:
    return Response(status, (("content-type", "application/json"), *headers), serialise(body))
