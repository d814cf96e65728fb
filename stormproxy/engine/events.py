"""What the engine reports while it works. The last event is always `Finished`."""

from dataclasses import dataclass

from stormproxy.checks.base import Outcome
from stormproxy.results.format import Results, TrialResult


@dataclass(frozen=True)
class Started:
    lanes: int
    shared_proxy: str | None
    """The address of a proxy that was running already."""


@dataclass(frozen=True)
class StageEntered:
    name: str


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
    outcome: Outcome
    cause: str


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
