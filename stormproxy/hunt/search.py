"""The sweep of single faults, and then the faults that matter only after another."""

import asyncio
import math
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from stormproxy.config.durations import parse_duration
from stormproxy.core.errors import UserError
from stormproxy.engine.interruption import together
from stormproxy.faults import FAULTS
from stormproxy.faults.traits import Impact
from stormproxy.hunt.candidates import faults_at, rank
from stormproxy.hunt.points import InjectionPoint, PlannedFault, points_of
from stormproxy.hunt.targets import Attempt, HuntTarget
from stormproxy.replay.cassette import real_reply

type Plan = tuple[HuntTarget, tuple[PlannedFault, ...]]

_WAITING_RANK = 4


@dataclass(frozen=True)
class Budget:
    trials: float = float("inf")
    seconds: float = float("inf")

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            return (
                cls(trials=int(text))
                if re.fullmatch(r"\s*\d{1,9}\s*", text)
                else cls(seconds=parse_duration(text))
            )
        except ValueError:
            raise UserError(
                f"--budget: '{text}' is neither a number of trials nor a time, such as 200 or 5m."
            ) from None


class Search:
    def __init__(
        self,
        lanes: int,
        left_out: tuple[str, ...],
        planned: Callable[[int], None],
        done: Callable[[Attempt], None],
    ) -> None:
        self.attempts: list[Attempt] = []
        self.points: list[tuple[HuntTarget, InjectionPoint]] = []
        self.singles = self.implied = self.deeper_planned = self.deeper_tried = 0
        self.recovery_points: dict[str, None] = {}
        self._lanes = lanes
        self._left_out = left_out
        self._planned = planned
        self._done = done

    async def sweep(self, targets: Sequence[HuntTarget]) -> None:
        self.points = [
            (each, point) for each in targets if each.baseline for point in points_of(each.baseline)
        ]
        plans: list[Plan] = [
            (each, (planned,)) for each, point in self.points for planned in faults_at(point, self._left_out)
        ]
        # Waiting trials start early, so that they wait while the others work.
        plans.sort(
            key=lambda plan: min(
                rank(plan[1][0].fault), _WAITING_RANK if plan[1][0].traits.waits else math.inf
            )
        )
        self.singles = 2 * len(plans)
        self._planned(len(plans))
        await self._carry_out(plans, lambda: True)

    async def go_deeper(self, budget: Budget) -> None:
        plans = list(self._deeper_plans())
        self.deeper_planned, deadline = len(plans), time.monotonic() + budget.seconds
        self._planned(int(min(len(plans), budget.trials)))

        def may_start() -> bool:
            allowed = self.deeper_tried < budget.trials and time.monotonic() < deadline
            self.deeper_tried += allowed
            return allowed

        await self._carry_out(plans, may_start)

    async def _carry_out(self, plans: list[Plan], may_start: Callable[[], bool]) -> None:
        pending = iter(plans)

        async def work() -> None:
            for target, plan in pending:
                if not may_start():
                    return
                once = await self._attempt(target, plan)
                if len(plan) > 1:
                    continue
                # If no later call was like it, the persistent fault would be the very same trial.
                if any(stats.matched > plan[0].point.number for stats in once.tried.rule_stats):
                    self._planned(1)
                    await self._attempt(target, (replace(plan[0], persistent=True),))
                else:
                    self.implied += 1

        async with together() as tasks:
            for _ in range(self._lanes):
                tasks.create_task(work())
                await asyncio.sleep(0)

    async def _attempt(self, target: HuntTarget, plan: tuple[PlannedFault, ...]) -> Attempt:
        trial = target.trial_of(plan)
        attempt = Attempt(target, plan, trial, await target.run(trial))
        self.attempts.append(attempt)
        self._done(attempt)
        return attempt

    def _deeper_plans(self) -> Iterator[Plan]:
        """Fallbacks first, then retries, then pairs. One first fault of each family stands for the rest."""
        fatal = {
            (each.target, each.plan[0].point.key, each.plan[0].fault)
            for each in self.attempts
            if each.tried.result.failed and not each.plan[0].persistent
        }
        usual = {(target, point.match) for target, point in self.points}
        ranked: list[tuple[tuple[int, int, float], Plan]] = []
        firsts_for: dict[object, set[str]] = {}
        survivors = (each for each in self.attempts if each.survived and not each.plan[0].traits.waits)
        for parent in sorted(
            survivors, key=lambda each: (rank(each.plan[0].fault), str(each.plan[0]), each.target.name)
        ):
            target, first = parent.target, parent.plan[0]
            for point, is_retry in _points_after(parent):
                is_fallback = (target, point.match) not in usual
                families = firsts_for.setdefault(
                    (target, point.key, None if is_fallback else first.point.key), set()
                )
                family = "" if is_fallback else FAULTS[first.fault].family
                if family in families or (not is_fallback and first.traits.impact is Impact.DELAY):
                    continue
                families.add(family)
                if is_fallback or is_retry:
                    self.recovery_points[point.label] = None
                for planned in faults_at(point, self._left_out):
                    if is_fallback or (
                        planned.traits.rank and (target, point.key, planned.fault) not in fatal
                    ):
                        order = (
                            0 if is_fallback else 1 if is_retry else 2,
                            len(families),
                            rank(planned.fault),
                        )
                        ranked.append((order, (target, (first, replace(planned, persistent=is_fallback)))))
        return (plan for _, plan in sorted(ranked, key=lambda pair: pair[0]))


def _points_after(parent: Attempt) -> Iterator[tuple[InjectionPoint, bool]]:
    """The calls that the first fault left unharmed, and whether each repeats the one that it hit."""
    history = parent.tried.history
    hit = next(each for each in history.exchanges if each.faults)
    for point in points_of(history):
        # The agent's word on a tool that the fault made up is nobody else's to spoil.
        if (
            point.result
            and parent.plan[0].fault == "unknown_tool"
            and point.result.name in hit.faults[0].effect
        ):
            continue
        if point.exchange.id > hit.id and not point.exchange.faults and real_reply(point.exchange):
            yield point, any(each is point.exchange for each in history.like(hit))
