"""The results of a game day, as `gameday --json` writes them. Fields are added, never changed."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from stormproxy import __version__
from stormproxy.results.format import Finding

type Verdict = Literal["pass", "fail", "inconclusive"]


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True)


class GroupResult(_Model):
    """What one group of users met in a stage. A call belongs to the stage in which it began."""

    calls: int
    failed: int
    failure_rate: float | None
    faulted: int
    p50_ms: int | None
    p95_ms: int | None
    conversations: int | None = None
    """Those that the audit found. Null if there was no audit."""
    failed_conversations: int | None = None


class StageResult(_Model):
    name: str
    profiles: tuple[str, ...]
    status: Literal["finished", "running", "aborted", "not_run"]
    planned_seconds: float
    seconds: float
    started: str | None
    all: GroupResult
    in_scope: GroupResult | None
    """Null, like `out_of_scope`, if no scope applied."""
    out_of_scope: GroupResult | None
    recovered: bool | None = None
    """Null unless the stage had faults and was followed by calls in a stage with none."""
    recovery_seconds: float | None = None


class ProxyResult(_Model):
    control: str
    replica: str
    started: str | None
    lost: bool


class GameDayResults(_Model):
    format: Literal["stormproxy-gameday"] = "stormproxy-gameday"
    version: int = 1
    stormproxy: str = __version__
    name: str
    verdict: Verdict
    aborted: bool
    abort_reason: str | None
    seed: int
    seconds: float
    scope: str | None
    proxies: tuple[ProxyResult, ...]
    stages: tuple[StageResult, ...]
    sessions: tuple[str, ...]
    audit: Verdict | None
    """Null if there was nothing to audit."""
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]
    gaps: tuple[str, ...]
    """What keeps it from passing, although nothing may have failed."""
