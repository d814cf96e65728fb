"""One prompt as the hunt knows it: its clean run, and a way to try faults on it."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from stormproxy.checks.cases import Case
from stormproxy.checks.history import History
from stormproxy.engine.bench import Bench, Tried
from stormproxy.engine.trials import Trial
from stormproxy.hunt.points import Blow
from stormproxy.rules.profile import Profile
from stormproxy.rules.trials import ReplySource
from stormproxy.scenarios.base import Script
from stormproxy.session.records import Volatility

_NAME = "hunt"


@dataclass(eq=False)
class Quarry:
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

    def trial_of(self, blows: Sequence[Blow]) -> Trial:
        # Each rule is named for its fault, so that the same noise is drawn again and the model's reply to it is reused.
        names = [
            blow.fault + "'" * [each.fault for each in blows[:at]].count(blow.fault)
            for at, blow in enumerate(blows)
        ]
        rules = [blow.rule() | {"name": name} for blow, name in zip(blows, names, strict=True)]
        profile = Profile.model_validate(
            {"name": _NAME, "description": ", then ".join(map(str, blows)), "rules": rules}
        )
        name = f"{self.name}-{next(self._numbers)}-{blows[-1].fault}"
        return Trial(
            name, "fault", self.case, profile, draws=_NAME, call=blows[-1].site.label, script=self.script
        )

    async def run(self, trial: Trial) -> Tried:
        trial = replace(trial, source=self.source, busy_seconds=self.busy_seconds)
        return await self.bench.run(trial, self.baseline, self.volatility)


@dataclass(frozen=True)
class Attempt:
    quarry: Quarry
    blows: tuple[Blow, ...]
    trial: Trial
    tried: Tried

    @property
    def survived(self) -> bool:
        result = self.tried.result
        return result.is_conclusive and not result.failed and bool(result.faults)
