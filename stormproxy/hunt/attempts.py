"""Runs one planned fault, at the least cost in tokens that still shows what the agent does with it."""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path

from stormproxy.checks.verdicts import REPLAY_MISS
from stormproxy.engine.engine import Engine
from stormproxy.engine.events import TrialsPlanned, TrialsSkipped
from stormproxy.engine.trials import Trial, TrialRun
from stormproxy.hunt.local_writes import LocalWriteWatch
from stormproxy.hunt.points import PlannedFault
from stormproxy.hunt.pruning import SWOLLEN, model_calls_left, situation_of
from stormproxy.hunt.targets import Attempt, HuntTarget


class Attempts:
    def __init__(self, engine: Engine, watch: LocalWriteWatch, *, prunes: bool) -> None:
        self.judged: list[Attempt] = []
        self.alike: list[Attempt] = []
        """Those that were stopped at a model call, because another had brought the model to the same point."""
        self.doubtful: list[TrialRun] = []
        """Runs that never reached their fault in a used process, and did in a fresh one."""
        self.on_judged: Callable[[Attempt], None] = lambda _: None
        self._engine = engine
        self._watch = watch
        self._prunes = prunes
        self._kinds: set[Hashable] = set()
        self._situations: set[Hashable] = set()
        self._swollen: list[Attempt] = []
        self._running: dict[asyncio.Event, tuple[PlannedFault, ...]] = {}

    async def run(self, target: HuntTarget, plan: tuple[PlannedFault, ...]) -> Attempt:
        done = asyncio.Event()
        self._running[done] = plan
        try:
            return await self._attempt(target, plan)
        finally:
            del self._running[done]
            done.set()

    async def wait_for_others_like(self, attempt: Attempt) -> None:
        """Waits for the trials that are now trying the same faults at other calls."""

        def faults(plan: tuple[PlannedFault, ...]) -> list[tuple[str, bool]]:
            return [(each.fault, each.persistent) for each in plan]

        for done in [done for done, plan in self._running.items() if faults(plan) == faults(attempt.plan)]:
            await done.wait()

    async def _attempt(self, target: HuntTarget, plan: tuple[PlannedFault, ...]) -> Attempt:
        trial = target.trial_of(plan)
        kind = (target, *((each.point.key, each.traits.impact) for each in plan))
        # The first of its kind is sure to need the model, so it is not tried without it first.
        is_first, run = kind not in self._kinds, None
        self._kinds.add(kind)
        # A fault that is tried alone may go on acting after the model's next reply, so none stands for another.
        if self._prunes and not (is_first or plan[-1].alone) and trial.source:
            run = await self._run(replace(trial, source=trial.source.model_copy(update={"max_tokens": 0})))
            run = replace(run, trial=trial)
            if run.result.check == REPLAY_MISS and (situation := situation_of(run)):
                Path(run.result.session).unlink()
                if situation in self._situations or situation == SWOLLEN:
                    self._engine.emit(TrialsSkipped(1))
                    self.alike.append(Attempt(target, plan, run))
                    self._swollen += self.alike[-1:] if situation == SWOLLEN else []
                    return self.alike[-1]
                self._situations.add(situation)
                run = None
        return self._keep(target, plan, run or await self._run(trial))

    async def finish(self) -> None:
        """Each later call to the model carries a swollen result again, so the trial with the fewest is paid for."""
        if self._swollen and SWOLLEN not in self._situations:
            cheapest = min(self._swollen, key=lambda each: model_calls_left(each.run))
            self.alike = [each for each in self.alike if each is not cheapest]
            self._situations.add(SWOLLEN)
            self._engine.emit(TrialsPlanned(1))
            self._keep(cheapest.target, cheapest.plan, await self._run(cheapest.run.trial))

    def _keep(self, target: HuntTarget, plan: tuple[PlannedFault, ...], run: TrialRun) -> Attempt:
        self._situations.add(situation_of(run))
        self._engine.keep(run)
        self.judged.append(Attempt(target, plan, run))
        # A fallback may be the first to make a local write.
        self._watch.check([run.history])
        self.on_judged(self.judged[-1])
        return self.judged[-1]

    async def _run(self, trial: Trial) -> TrialRun:
        run = await self._engine.run(trial, keep=False)
        if run.history.faults or not run.earlier:
            return run
        again = await self._engine.run(replace(trial, fresh=True), keep=False)
        self.doubtful += [run] if again.history.faults else []
        return replace(again, trial=trial)
