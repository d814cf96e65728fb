"""What the engine reports while it works. The last event is always `Finished`."""

import math
from dataclasses import dataclass

from stormproxy.results.format import Finding, Results, TrialResult


@dataclass(frozen=True)
class Started:
    lanes: int
    shared_proxy: str | None
    """The address of a proxy that was running already."""


@dataclass(frozen=True)
class StageEntered:
    name: str
    most_seconds: float = math.inf


@dataclass(frozen=True)
class TrialsPlanned:
    count: int


@dataclass(frozen=True)
class TrialsSkipped:
    count: int


@dataclass(frozen=True)
class TrialFinished:
    result: TrialResult


@dataclass(frozen=True)
class FindingConfirmed:
    finding: Finding
    """While a hunt goes on, its file is the trial's own session, and it may yet gain trials."""


@dataclass(frozen=True)
class Noted:
    message: str


@dataclass(frozen=True)
class Finished:
    results: Results


type Event = (
    Started
    | StageEntered
    | TrialsPlanned
    | TrialsSkipped
    | TrialFinished
    | FindingConfirmed
    | Noted
    | Finished
)
