"""The sweep of single faults, and then the faults that matter only after another."""

import asyncio
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from stormproxy.config.durations import parse_duration
from stormproxy.core.errors import UserError
from stormproxy.engine.interruption import together
from stormproxy.faults import FAULTS
from stormproxy.hunt.candidates import WAITING, blows_at, is_telling, rank
from stormproxy.hunt.points import Blow, Site, sites_of
from stormproxy.hunt.targets import Attempt, Quarry
from stormproxy.replay.cassette import real_reply

type Plan = tuple[Quarry, tuple[Blow, ...]]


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
        self.sites: list[tuple[Quarry, Site]] = []
        self.singles = self.implied = self.deeper_planned = self.deeper_tried = 0
        self.recovery_sites: dict[str, None] = {}
        self._lanes = lanes
        self._left_out = left_out
        self._planned = planned
        self._done = done

    async def sweep(self, quarries: Sequence[Quarry]) -> None:
        self.sites = [(each, site) for each in quarries if each.baseline for site in sites_of(each.baseline)]
        plans: list[Plan] = [
            (each, (blow,)) for each, site in self.sites for blow in blows_at(site, self._left_out)
        ]
        # Waiting trials start early, so that they wait while the others work.
        plans.sort(key=lambda plan: rank("hang" if plan[1][0].fault in WAITING else plan[1][0].fault))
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
            for quarry, blows in pending:
                if not may_start():
                    return
                once = await self._attempt(quarry, blows)
                if len(blows) > 1:
                    continue
                # If no later call was like it, the persistent fault would be the very same trial.
                if any(stats.matched > blows[0].site.number for stats in once.tried.rule_stats):
                    self._planned(1)
                    await self._attempt(quarry, (replace(blows[0], persistent=True),))
                else:
                    self.implied += 1

        async with together() as tasks:
            for _ in range(self._lanes):
                tasks.create_task(work())
                await asyncio.sleep(0)

    async def _attempt(self, quarry: Quarry, blows: tuple[Blow, ...]) -> Attempt:
        trial = quarry.trial_of(blows)
        attempt = Attempt(quarry, blows, trial, await quarry.run(trial))
        self.attempts.append(attempt)
        self._done(attempt)
        return attempt

    def _deeper_plans(self) -> Iterator[Plan]:
        """Fallbacks first, then retries, then pairs. One first fault of each family stands for the rest."""
        fatal = {
            (each.quarry, each.blows[0].site.key, each.blows[0].fault)
            for each in self.attempts
            if each.tried.result.failed and not each.blows[0].persistent
        }
        usual = {(quarry, site.match) for quarry, site in self.sites}
        ranked: list[tuple[tuple[int, int, int], Plan]] = []
        firsts_for: dict[object, set[str]] = {}
        survivors = (each for each in self.attempts if each.survived and each.blows[0].fault not in WAITING)
        for parent in sorted(
            survivors, key=lambda each: (rank(each.blows[0].fault), str(each.blows[0]), each.quarry.name)
        ):
            quarry, first = parent.quarry, parent.blows[0]
            for site, is_retry in _sites_after(parent):
                is_fallback = (quarry, site.match) not in usual
                families = firsts_for.setdefault(
                    (quarry, site.key, None if is_fallback else first.site.key), set()
                )
                family = "" if is_fallback else FAULTS[first.fault].family
                if family in families or family == "timing":
                    continue
                families.add(family)
                if is_fallback or is_retry:
                    self.recovery_sites[site.label] = None
                for blow in blows_at(site, self._left_out):
                    if is_fallback or (
                        is_telling(blow.fault) and (quarry, site.key, blow.fault) not in fatal
                    ):
                        order = (0 if is_fallback else 1 if is_retry else 2, len(families), rank(blow.fault))
                        ranked.append((order, (quarry, (first, replace(blow, persistent=is_fallback)))))
        return (plan for _, plan in sorted(ranked, key=lambda pair: pair[0]))


def _sites_after(parent: Attempt) -> Iterator[tuple[Site, bool]]:
    """The calls that the first fault left unharmed, and whether each repeats the one that it hit."""
    history = parent.tried.history
    hit = next(each for each in history.exchanges if each.faults)
    for site in sites_of(history):
        # The agent's word on a tool that the fault made up is nobody else's to spoil.
        if (
            site.result
            and parent.blows[0].fault == "unknown_tool"
            and site.result.name in hit.faults[0].effect
        ):
            continue
        if site.exchange.id > hit.id and not site.exchange.faults and real_reply(site.exchange):
            yield site, any(each is site.exchange for each in history.like(hit))
