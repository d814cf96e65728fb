"""Rate limits: a 429 on schedule, or a real budget."""

import math
import time
from dataclasses import dataclass, replace

from pydantic import PositiveInt

from stormproxy.config.durations import Duration
from stormproxy.dialects import ApiCall
from stormproxy.dialects.api_errors import Allowance, Allowances, ApiError, ErrorKind
from stormproxy.dialects.reply import CHARACTERS_PER_TOKEN
from stormproxy.faults.base import Firing, needs_llm
from stormproxy.faults.errors import ErrorFault, request_id
from stormproxy.faults.traits import Impact, Traits
from stormproxy.wire.messages import Head, Headers, Response, Steps, without

# The rate-limit headers report these limits if the rule sets no budget.
_NOMINAL = {"tokens": 30_000, "requests": 60}


@dataclass
class _Bucket:
    """A token bucket that refills at a steady rate, as providers' rate limits do."""

    limit: int
    level: float
    at: float

    def refill(self, now: float) -> None:
        self.level = min(self.limit, self.level + (now - self.at) * self.limit / 60)
        self.at = now

    def seconds_until(self, amount: float) -> float:
        # The amount is capped at the limit, because a larger request would otherwise wait for ever.
        return max(0.0, min(amount, self.limit) - self.level) * 60 / self.limit

    @property
    def allowance(self) -> Allowance:
        return Allowance(self.limit, max(0, math.floor(self.level)), self.seconds_until(self.limit))


@dataclass(frozen=True)
class _Decision:
    allowances: Allowances
    exceeded: str = ""
    wait: float | None = None


class RateLimit(ErrorFault):
    """The provider's 429, with its rate-limit headers. With a budget, only calls beyond it get one."""

    name = "rate_limit"
    error_kind = ErrorKind.RATE_LIMIT
    traits = Traits(Impact.ERROR, rank=6)

    retry_after: Duration | None = 1.0
    """How long the client is told to wait, in the provider's own way. With a budget it is told the truth."""
    requests_per_minute: PositiveInt | None = None
    """A budget that refills evenly. Successful replies also say what is left of it."""
    tokens_per_minute: PositiveInt | None = None
    """A budget of tokens. A request needs its estimated size, or a full budget, and is charged its real usage."""

    def unfit(self, call: ApiCall) -> str | None:
        return needs_llm(call) if self.tokens_per_minute and not self.requests_per_minute else None

    def arm(self, shot: Firing, now: float) -> None:
        is_llm = shot.call.backend == "llm"
        limits = {"requests": self.requests_per_minute, "tokens": is_llm and self.tokens_per_minute}
        buckets: dict[str, _Bucket] = {
            unit: shot.memory.setdefault(unit, _Bucket(limit, limit, now))
            for unit, limit in limits.items()
            if limit
        }
        if not buckets:
            unit = "tokens" if is_llm else "requests"
            shot.state = _Decision(
                {unit: Allowance(_NOMINAL[unit], 0, self.retry_after or 0)}, unit, self.retry_after
            )
            return
        costs = {"requests": 1, "tokens": _estimate(shot.call)}
        for bucket in buckets.values():
            bucket.refill(now)
        wait, unit = max((bucket.seconds_until(costs[unit]), unit) for unit, bucket in buckets.items())
        shot.is_bystander = not wait
        for name, bucket in buckets.items():
            bucket.level -= 0 if wait else costs[name]
        shot.state = _Decision({name: bucket.allowance for name, bucket in buckets.items()}, unit, wait)

    def charge(self, shot: Firing, tokens: int) -> None:
        if shot.is_bystander and "tokens" in shot.memory:
            shot.memory["tokens"].level -= tokens - _estimate(shot.call)

    def response(self, shot: Firing) -> Response:
        decision: _Decision = shot.state
        api_error = ApiError(
            self.error_kind, request_id(shot), None, self.message, decision.wait, decision.exceeded
        )
        response = shot.call.dialect.error(shot.call, api_error)
        return replace(response, headers=response.headers + _headers(shot))

    def apply(self, shot: Firing, backend: Steps) -> Steps:
        return _with_headers(_headers(shot), backend) if shot.is_bystander else super().apply(shot, backend)


def _estimate(call: ApiCall) -> int:
    return math.ceil(len(call.request.body) / CHARACTERS_PER_TOKEN)


def _headers(shot: Firing) -> Headers:
    return shot.call.dialect.limit_headers(shot.state.allowances, time.time())


async def _with_headers(headers: Headers, backend: Steps) -> Steps:
    async for step in backend:
        if isinstance(step, Head) and step.status != 429:
            step = replace(step, headers=without(step.headers, dict(headers)) + headers)
        yield step
