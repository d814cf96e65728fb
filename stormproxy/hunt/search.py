"""The sweep of single faults, and then the faults that matter only after another."""

import asyncio
import math
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, filterfalse
from typing import Self

from stormproxy.config.durations import parse_duration
from stormproxy.core.errors import UserError
from stormproxy.engine.engine import Engine
from stormproxy.engine.events import TrialsPlanned
from stormproxy.engine.interruption import together
from stormproxy.faults import FAULTS
from stormproxy.faults.traits import Impact
from stormproxy.hunt.attempts import Attempts
from stormproxy.hunt.candidates import Aim, faults_at, rank
from stormproxy.hunt.points import InjectionPoint, PlannedFault, points_of
from stormproxy.hunt.targets import Attempt, HuntTarget
from stormproxy.replay.cassette import real_reply
from stormproxy.results.format import Coverage

type _Task = tuple[HuntTarget, tuple[PlannedFault, ...]]

_WAITING_RANK = 4


@dataclass(frozen=True)
class Budget:
    trials: float = math.inf
    seconds: float = math.inf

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
    def __init__(self, engine: Engine, lanes: int, aim: Aim, attempts: Attempts) -> None:
        self._attempts = attempts
        self._engine = engine
        self._lanes = lanes
        self._waiting_lanes = 0
        self._aim = aim
        self._points: list[tuple[HuntTarget, InjectionPoint]] = []
        self._recovery_points: dict[str, None] = {}
        self._singles = self._implied = self._deeper = 0

    @property
    def targets(self) -> list[HuntTarget]:
        return list(dict.fromkeys(target for target, _ in self._points))

    def add_waiting_lanes(self, count: int) -> None:
        """Lanes for the faults that make the agent wait. Those then start at once, and hold up no others."""
        self._waiting_lanes = count
        self._engine.add_lanes(count)

    def coverage(self) -> Coverage:
        tried = [*self._attempts.judged, *self._attempts.alike]
        singles_tried = sum(len(each.plan) == 1 for each in tried)
        is_capped = self._engine.options.max_live_tokens is not None
        return Coverage(
            calls=tuple(
                f"{target.name}: {point.label}" for target, point in self._points if self._aim.covers(point)
            ),
            recovery_calls=tuple(self._recovery_points),
            singles=self._singles,
            singles_tried=singles_tried,
            singles_implied=self._implied,
            deeper=self._deeper,
            deeper_tried=len(tried) - singles_tried,
            left_out=self._aim.left_out,
            alike=len(self._attempts.alike),
            beyond_tokens=is_capped * sum(map(_lacked_the_model, self._attempts.judged)),
        )

    def single_faults(self, targets: Sequence[HuntTarget]) -> list[tuple[HuntTarget, PlannedFault]]:
        """The most telling come first. Those that wait start early too, so that they wait while the others work."""
        self._points = [
            (each, point)
            for each in targets
            if each.template.baseline
            for point in points_of(each.template.baseline)
        ]
        aimed = [(each, point) for each, point in self._points if self._aim.covers(point)]
        if self._points and not aimed:
            names = ", ".join(dict.fromkeys(point.label for _, point in self._points))
            self._engine.untested.append(f"--at names none of the agent's calls, which are: {names}.")
        faults = ((each, fault) for each, point in aimed for fault in faults_at(point, self._aim.left_out))
        return sorted(
            (each for each in faults if self._aim.includes(each[1])),
            key=lambda each: _WAITING_RANK if each[1].traits.waits else rank(each[1].fault),
        )

    async def sweep(self, faults: Sequence[tuple[HuntTarget, PlannedFault]]) -> None:
        self._singles = 2 * len(faults)
        self._engine.emit(TrialsPlanned(len(faults)))
        await self._carry_out([(target, (fault,)) for target, fault in faults], math.inf)

    async def go_deeper(self, budget: Budget) -> None:
        tasks = self._deeper_tasks()
        self._deeper, count = len(tasks), int(min(len(tasks), budget.trials))
        self._engine.emit(TrialsPlanned(count))
        await self._carry_out(tasks[:count], time.monotonic() + budget.seconds)

    async def _carry_out(self, tasks: list[_Task], deadline: float) -> None:
        def is_set_apart(task: _Task) -> bool:
            return self._waiting_lanes > 0 and task[1][-1].traits.waits

        waiting, others = filter(is_set_apart, tasks), filterfalse(is_set_apart, tasks)

        async def work(pending: Iterator[_Task]) -> None:
            for target, plan in pending:
                if time.monotonic() >= deadline:
                    return
                once = await self._attempts.run(target, plan)
                if len(plan) > 1:
                    continue
                # If no later call was like it, the persistent fault would be the very same trial.
                if not plan[0].alone and any(
                    stats.matched > plan[0].point.number for stats in once.run.rule_stats
                ):
                    self._engine.emit(TrialsPlanned(1))
                    await self._attempts.run(target, (replace(plan[0], persistent=True),))
                else:
                    self._implied += 1

        async with together() as workers:
            for lane in range(self._lanes + self._waiting_lanes):
                workers.create_task(work(chain(others, waiting) if lane < self._lanes else waiting))
                await asyncio.sleep(0)
        await self._attempts.finish()

    def _deeper_tasks(self) -> list[_Task]:
        """Fallbacks come first, then retries, then later calls.

        To keep the number of pairs down, only one fault from each family is tried as the first of a pair.
        """
        fatal = {
            (each.target, each.plan[0].point.key, each.plan[0].fault)
            for each in self._attempts.judged
            if each.run.result.failed and not each.plan[0].persistent
        }
        usual = {(target, point.match) for target, point in self._points}
        ranked: list[tuple[tuple[int, int, float], _Task]] = []
        families_before: dict[object, set[str]] = {}
        survivors = [
            each
            for each in self._attempts.judged
            if each.survived and not (each.plan[0].traits.waits or each.plan[0].alone)
        ]
        for parent in sorted(
            survivors, key=lambda each: (rank(each.plan[0].fault), str(each.plan[0]), each.target.name)
        ):
            target, first = parent.target, parent.plan[0]
            for point, is_retry in _points_after(parent):
                is_fallback = (target, point.match) not in usual
                families = families_before.setdefault(
                    (target, point.key, None if is_fallback else first.point.key), set()
                )
                family = "" if is_fallback else FAULTS[first.fault].family
                if family in families or (first.traits.impact is Impact.DELAY and not is_fallback):
                    continue
                families.add(family)
                if is_fallback or is_retry:
                    self._recovery_points[point.label] = None
                for second in (each for each in faults_at(point, self._aim.left_out) if not each.alone):
                    if is_fallback or (second.traits.rank and (target, point.key, second.fault) not in fatal):
                        order = (
                            0 if is_fallback else 1 if is_retry else 2,
                            len(families),
                            rank(second.fault),
                        )
                        ranked.append((order, (target, (first, replace(second, persistent=is_fallback)))))
        return [task for _, task in sorted(ranked, key=lambda pair: pair[0])]


def _lacked_the_model(attempt: Attempt) -> bool:
    run = attempt.run
    return not run.result.failed and any(call.source == "proxy" for call in run.history.model_calls)


def _points_after(parent: Attempt) -> Iterator[tuple[InjectionPoint, bool]]:
    """The calls after the first fault that it left unharmed, and whether each repeats the call that it hit."""
    history = parent.run.history
    hit = next((call for call in history.calls if call.faults), None)
    for point in points_of(history) if hit else ():
        call = point.call
        # The result of a tool that the fault made up is the agent's own error message.
        is_made_up = call.transport == "local" and call.request and call.request.is_injected
        if (
            hit
            and call.number > hit.number
            and not (point.exchange.faults or is_made_up)
            and real_reply(point.exchange)
        ):
            yield point, call.identity == hit.identity
