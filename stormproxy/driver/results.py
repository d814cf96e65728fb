"""The results of a run, as `--json` writes them. Fields are added, never changed."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from stormproxy import __version__
from stormproxy.checks.history import Outcome
from stormproxy.session.records import FaultRecord


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True)


class TrialResult(_Model):
    id: str
    kind: str
    prompt: str
    golden: str
    mutation: str | None = None
    profile: str | None = None
    weight: float = 1.0
    outcome: Outcome
    failed: bool
    cause: str = ""
    evidence: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    faults: tuple[FaultRecord, ...] = ()
    """Only those that were delivered."""
    answer: str = ""
    seconds: float = 0
    exchanges: int = 0
    session: str

    @property
    def is_conclusive(self) -> bool:
        return self.outcome is not Outcome.INCONCLUSIVE


class Finding(_Model):
    """Failed trials that share a cause."""

    outcome: Outcome
    cause: str
    file: str
    trials: tuple[str, ...]


class Scores(_Model):
    """Each is null where there was no conclusive trial to base it on."""

    baseline: float | None = None
    robustness: float | None = None
    resilience: float | None = None


class Results(_Model):
    format: Literal["stormproxy-results"] = "stormproxy-results"
    version: int = 1
    stormproxy: str = __version__
    verdict: Literal["pass", "fail", "inconclusive"]
    score: float | None
    min_score: float | None = None
    scores: Scores
    gaps: tuple[str, ...] = ()
    """What was asked for and not tested. Any of these keeps a run from passing."""
    seed: int
    time: str
    seconds: float
    not_run: int = 0
    """Trials left out because their baseline did not pass, or the run was interrupted."""
    interrupted: bool = False
    findings: tuple[Finding, ...]
    trials: tuple[TrialResult, ...]
