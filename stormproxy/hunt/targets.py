"""A prompt that is being hunted, and the trials that try faults on it."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from stormproxy.checks.base import Outcome
from stormproxy.engine.trials import Trial, TrialRun
from stormproxy.hunt.points import PlannedFault
from stormproxy.rules.profile import Profile

_NAME = "hunt"


@dataclass(eq=False)
class HuntTarget:
    template: Trial
    """Its trial with no fault: the case, the baseline, and the cassette that serves it."""
    seconds: float = 0
    """How long that trial takes."""
    fresh_seconds: float = math.inf
    """The same, with a start of the agent."""
    numbers: "itertools.count[int]" = field(default_factory=lambda: itertools.count(1))

    @property
    def name(self) -> str:
        return self.template.name

    def trial_of(self, plan: Sequence[PlannedFault]) -> Trial:
        # Each rule is named for its fault, so that the same noise is drawn again and the model's reply to it is reused.
        names = [
            planned.fault + "'" * [each.fault for each in plan[:at]].count(planned.fault)
            for at, planned in enumerate(plan)
        ]
        rules = [planned.rule() | {"name": name} for planned, name in zip(plan, names, strict=True)]
        profile = {"name": _NAME, "description": ", then ".join(map(str, plan)), "rules": rules}
        return replace(
            self.template,
            name=f"{self.name}-{next(self.numbers)}-{plan[-1].fault}",
            kind="fault",
            profile=Profile.model_validate(profile),
            seed_key=_NAME,
            target=self.name,
            call=plan[-1].point.label,
        )


@dataclass(frozen=True)
class Attempt:
    target: HuntTarget
    plan: tuple[PlannedFault, ...]
    run: TrialRun

    @property
    def survived(self) -> bool:
        result = self.run.result
        has_failed = result.failed or result.accepted_by
        return result.outcome is not Outcome.INCONCLUSIVE and not has_failed and bool(result.faults)
