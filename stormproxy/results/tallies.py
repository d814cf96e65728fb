"""What a proxy counts during a game day, in a form that adds up across proxies."""

import math
from collections import Counter
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

type Group = Literal["in_scope", "out_of_scope", "unscoped"]
type Ended = Literal["finished", "stopped", "lease_lapsed", "cleared", "shutting_down"]

STEP_SECONDS = 0.25
# Each bucket of latency is 5% wider than the one before.
_BUCKET_RATIO = 1.05


class _Model(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Tally(_Model):
    """The calls that one group of users began in one stage."""

    calls: int = 0
    failed: int = 0
    faulted: int = 0
    model_calls: int = 0
    latencies: Counter[int] = Field(default_factory=Counter)
    calls_by_step: Counter[int] = Field(default_factory=Counter)
    """By the number of steps from the start of the game day. Only a stage with no profile keeps these."""
    failed_by_step: Counter[int] = Field(default_factory=Counter)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(**{name: value + getattr(other, name) for name, value in self})

    def note_latency(self, milliseconds: float) -> None:
        self.latencies[round(math.log(max(milliseconds, 1), _BUCKET_RATIO))] += 1

    def latency(self, quantile: float) -> int | None:
        """In milliseconds."""
        left = quantile * self.latencies.total()
        for bucket in sorted(self.latencies):
            if (left := left - self.latencies[bucket]) <= 0:
                return round(_BUCKET_RATIO**bucket)
        return None

    def totals(self) -> "Tally":
        return Tally(calls=self.calls, failed=self.failed, faulted=self.faulted, model_calls=self.model_calls)


class Progress(_Model):
    """How far a game day has got on one proxy."""

    ended: Ended | None = None
    started: float | None = None
    """When the first stage began, by the proxy's clock."""
    seconds: float = 0
    stages: list[dict[Group, Tally]] = Field(default_factory=list)
    """One for each stage that has begun."""
    windows: list[tuple[int, int]] = Field(default_factory=list)
    """For each of the timetable's windows, how many calls there were and how many of them failed."""
    open: int = 0
    """Calls of the game day that have yet to end, or to be counted."""
    standing: list[str] = Field(default_factory=list)
    """The profiles that were in force before it."""
