"""What can go wrong at a backend, in no provider's words."""

import math
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from http import HTTPStatus

from stormproxy.config.durations import format_duration
from stormproxy.wire.json_values import serialise
from stormproxy.wire.messages import Headers, Response


class Trouble(StrEnum):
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
    """Seconds until it is whole again."""


type Allowances = Mapping[str, Allowance]
"""By what is counted: `requests` or `tokens`."""


@dataclass(frozen=True, slots=True)
class Problem:
    trouble: Trouble
    request_id: str = "0" * 32
    """32 hex digits, for the dialect to dress as its provider's."""
    status: int | None = None
    """In place of the provider's usual status; `message` likewise."""
    message: str | None = None
    retry_after: float | None = None
    exceeded: str = "tokens"
    """Which rate limit."""
    shape: str = "nested"
    """Which of its error events a Responses stream gets."""

    @property
    def uuid(self) -> str:
        return str(uuid.UUID(self.request_id, version=4))

    def pick[T](self, table: Mapping[Trouble, T]) -> T:
        return table.get(self.trouble, table[Trouble.REJECTED])


def trouble_for(status: int) -> Trouble:
    named = {
        401: Trouble.AUTH,
        402: Trouble.QUOTA,
        429: Trouble.RATE_LIMIT,
        503: Trouble.OVERLOADED,
        529: Trouble.OVERLOADED,
    }
    return named.get(status, Trouble.SERVER if status >= 500 else Trouble.REJECTED)


def status_phrase(status: int) -> str:
    return HTTPStatus(status).phrase if status in HTTPStatus else "Error"


def retry_after_header(problem: Problem) -> Headers:
    return () if problem.retry_after is None else (("retry-after", str(math.ceil(problem.retry_after))),)


def common_limit_headers(allowances: Allowances) -> Headers:
    """OpenAI's, which gateways have made the custom."""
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
