"""Faults that change when bytes arrive, and not what they are."""

import math
import random
from statistics import NormalDist
from typing import Annotated, Self

from pydantic import BeforeValidator, ByteSize, Field, model_validator

from stormproxy.config.documents import OrElse, one_of, problem_at
from stormproxy.config.durations import Duration, format_duration
from stormproxy.dialects import ApiCall
from stormproxy.faults.base import Fault, Firing, needs_bytes, needs_stream
from stormproxy.faults.incoming import Incoming
from stormproxy.faults.midway import MidwayFault, ResponseProgress
from stormproxy.faults.traits import Impact, Traits
from stormproxy.wire.messages import Cut, Data, End, Head, Steps

_Z_99 = NormalDist().inv_cdf(0.99)
_SLICES_PER_SECOND = 20


class LatencyFault(Fault):
    """The response starts late."""

    name = "latency"
    family = "timing"
    stacks = True
    traits = Traits(Impact.DELAY, hunt={"delay": "200ms", "phase": "response"})

    delay: Duration = 2.0
    """How late."""
    jitter: Duration = 0.0
    """The delay varies evenly by this much either way."""
    p50: Duration | None = None
    """With `p99`, in place of `delay`: the median of a long-tailed (log-normal) delay."""
    p99: Duration | None = None
    """The delay that one call in a hundred exceeds."""
    phase: Annotated[str, one_of("phase", ("request", "response"))] = "request"
    """`request` waits before the backend is called; `response` waits after it has acted."""

    @model_validator(mode="after")
    def _one_distribution(self) -> Self:
        if self.p50 is None and self.p99 is None:
            return self
        if self.p50 is None or self.p99 is None or not 0 < self.p50 <= self.p99:
            raise problem_at("p99", "give both p50 and p99, with p99 the larger and neither zero")
        if mixed := {"delay", "jitter"} & self.model_fields_set:
            raise problem_at(min(mixed), "give delay and jitter, or p50 and p99, but not both")
        return self

    def draw(self, source: random.Random) -> float:
        if self.p50 and self.p99:
            return source.lognormvariate(math.log(self.p50), math.log(self.p99 / self.p50) / _Z_99)
        return max(0.0, self.delay + source.uniform(-self.jitter, self.jitter))

    async def apply(self, shot: Firing, backend: Steps) -> Steps:
        seconds = round(self.draw(shot.random), 3)
        first = await anext(backend) if self.phase == "response" else None
        if not seconds:
            shot.decline("the delay was zero")
        await shot.delay(seconds, f"delayed by {format_duration(seconds)}")
        if first is not None:
            yield first
        async for step in backend:
            yield step


class SlowStream(Fault):
    """Each event of a stream comes late."""

    name = "slow_stream"
    family = "timing"
    stacks = True
    traits = Traits(Impact.DELAY, hunt={"delay": "2ms"})

    delay: Duration = 0.2
    """The pause before each event."""

    def unfit(self, call: ApiCall) -> str | None:
        return needs_stream(call)

    async def apply(self, shot: Firing, backend: Steps) -> Steps:
        incoming = await Incoming.open(shot, backend)
        if incoming.obstacle or not incoming.framing.streamed:
            async for step in incoming.untouched(incoming.obstacle or "the reply is not streamed"):
                yield step
            return
        yield incoming.head.reframed()
        while event := await incoming.take():
            if not event.is_filler:
                await shot.delay(self.delay, f"{format_duration(self.delay)} before each event")
            yield Data(event.raw)
        yield incoming.ending or End()


def _interval(value: object) -> object:
    return ("1s" if value else None) if isinstance(value, bool) else value


def _per_second(value: object) -> object:
    return value.removesuffix("/s") if isinstance(value, str) else value


class Stall(MidwayFault):
    """The response goes quiet part-way, then carries on. An unstreamed body stalls at its middle."""

    name = "stall"
    family = "timing"
    traits = Traits(Impact.DELAY, hunt={"duration": "1h"}, waits=True)

    duration: Duration = 30.0
    """How long the silence lasts."""
    keepalive: Annotated[Duration | None, BeforeValidator(_interval), OrElse(("boolean",))] = None
    """Send a comment or ping this often (`true`: every second), which defeats a client's read timeout."""

    async def strike(self, shot: Firing, progress: ResponseProgress) -> Steps:
        ping = shot.call.dialect.keepalive(progress.incoming.framing) if self.keepalive else b""
        interval = max(self.keepalive or 0, 0.01) if ping else self.duration
        effect = f"stalled for {format_duration(self.duration)} {progress.where}"
        remaining = self.duration
        while remaining > 1e-9 and not shot.is_released:
            await shot.delay(min(interval, remaining), effect + (", with keep-alives" if ping else ""))
            remaining -= interval
            yield Data(ping)
        async for step in progress.resume():
            yield step


class Hang(Fault):
    """The request is accepted and never answered."""

    name = "hang"
    family = "timing"
    calls_backend = False
    traits = Traits(Impact.DELAY, rank=4, waits=True)

    duration: Duration | None = None
    """Close the connection after this long. By default it stays open until the client gives up."""

    async def apply(self, shot: Firing, backend: Steps) -> Steps:
        await shot.delay(self.duration or math.inf, "never answered")
        if shot.is_released:
            async for step in backend:
                yield step
        else:
            yield Cut()


class Bandwidth(Fault):
    """The response comes through a narrow pipe."""

    name = "bandwidth"
    family = "timing"
    stacks = True
    traits = Traits(Impact.DELAY, hunt={"rate": "500kB"})

    rate: Annotated[ByteSize, BeforeValidator(_per_second), Field(gt=0)] = ByteSize(2000)
    """Bytes a second, such as `500` or `10kB`."""

    def unfit(self, call: ApiCall) -> str | None:
        return needs_bytes(call)

    async def apply(self, shot: Firing, backend: Steps) -> Steps:
        size = max(1, self.rate // _SLICES_PER_SECOND)
        async for step in backend:
            if not isinstance(step, Data):
                if not (shot.effect or isinstance(step, Head)):
                    shot.decline("the response has no body")
                yield step
                continue
            for start in range(0, len(step.content), size):
                piece = step.content[start : start + size]
                await shot.delay(len(piece) / self.rate, f"limited to {int(self.rate):,} bytes a second")
                yield Data(piece)
