"""One prompt as the hunt knows it: its clean run, and a way to try faults on it."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from stormproxy.checks.cases import Case
from stormproxy.checks.history import History
from stormproxy.engine.bench import Bench, TrialRun
from stormproxy.engine.trials import Trial
from stormproxy.hunt.points import PlannedFault
from stormproxy.rules.profile import Profile
from stormproxy.rules.trials import ReplySource
from stormproxy.scenarios.base import Script
from stormproxy.session.records import Volatility

_NAME = "hunt"


@dataclass(eq=False)
class HuntTarget:
    name: str
    case: Case
    bench: Bench
    baseline: History | None
    source: ReplySource
    volatility: Volatility
    busy_seconds: float
    """How long a trial is likely to keep a core busy. After that it is only waiting."""
    script: Script | None = None
    _numbers: "itertools.count[int]" = field(default_factory=lambda: itertools.count(1))

    def trial_of(self, plan: Sequence[PlannedFault]) -> Trial:
        # Each rule is named for its fault, so that the same noise is drawn again and the model's reply to it is reused.
        names = [
            planned.fault + "'" * [each.fault for each in plan[:at]].count(planned.fault)
            for at, planned in enumerate(plan)
        ]
        rules = [planned.rule() | {"name": name} for planned, name in zip(plan, names, strict=True)]
        profile = Profile.model_validate(
            {"name": _NAME, "description": ", then ".join(map(str, plan)), "rules": rules}
        )
        name = f"{self.name}-{next(self._numbers)}-{plan[-1].fault}"
        return Trial(
            name, "fault", self.case, profile, draws=_NAME, call=plan[-1].point.label, script=self.script
        )

    async def run(self, trial: Trial) -> TrialRun:
        trial = replace(trial, source=self.source, busy_seconds=self.busy_seconds)
        return await self.bench.run(trial, self.baseline, self.volatility)


@dataclass(frozen=True)
class Attempt:
    target: HuntTarget
    plan: tuple[PlannedFault, ...]
    trial: Trial
    tried: TrialRun

    @property
    def survived(self) -> bool:
        result = self.tried.result
        return result.is_conclusive and not result.failed and bool(result.faults)
