"""A write that reaches its backend after the agent has given up on it."""

import math

from stormproxy.config.durations import Duration
from stormproxy.dialects import ApiCall, ToolDialect
from stormproxy.dialects.api_errors import ApiError, ErrorKind
from stormproxy.faults.base import Fault, Firing
from stormproxy.faults.traits import Impact, Traits
from stormproxy.wire.messages import Cut, Steps

_EFFECT = "held the request until the agent had given up"
_TIMED_OUT = ApiError(ErrorKind.SERVER, status=200, message="Request timed out")


class LateCommit(Fault):
    """The request is held up until the agent has given up, and then the backend acts on it, for real.

    An agent that checks before it retries finds nothing yet, and so writes twice.
    """

    name = "late_commit"
    family = "connection"
    calls_backend = False
    traits = Traits(
        Impact.LATE_EFFECT,
        "A write that timed out may still land. Retry it only with the same idempotency key, or tell the user.",
        hunt={"timeout": 0},
        alone=True,
    )

    timeout: Duration | None = None
    """Fail the call after this long: the connection closes, or MCP reports a timeout. By default the client must
    give up by itself."""
    delay: Duration = 1.0
    """How long after that the backend gets the request. In a hunt, it lands after all that the agent does."""

    def unfit(self, call: ApiCall) -> str | None:
        if not isinstance(call.dialect, ToolDialect) or call.is_websocket or call.handshake:
            return "the call is not a tool's request"
        if call.hints.writes is False or (call.request.method in ("GET", "HEAD") and not call.hints.writes):
            return "the call only reads"
        return "the request is too large to hold" if call.request.partial else None

    async def apply(self, shot: Firing, backend: Steps) -> Steps:
        shot.send_after = self.delay
        await shot.delay(math.inf if self.timeout is None else self.timeout, _EFFECT)
        if shot.is_released:
            shot.send_after = None
            async for step in backend:
                yield step
            return
        shot.strike(_EFFECT)
        # An MCP client may not notice that one reply is missing, so it is told.
        for step in shot.call.dialect.error(shot.call, _TIMED_OUT).steps() if shot.call.rpc else [Cut()]:
            yield step
