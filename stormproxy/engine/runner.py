"""Runs a suite: each baseline, and then the trials that build on it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from stormproxy.checks.history import History, Outcome
from stormproxy.core.errors import UserError
from stormproxy.engine.bench import Bench, TrialRun
from stormproxy.engine.interruption import together, unless_interrupted
from stormproxy.engine.planning import only, plan, repeated, shard
from stormproxy.engine.resources import ScenarioResources, Selection
from stormproxy.engine.rig import ProxyOptions, Rig, lanes_for, open_rig
from stormproxy.engine.trials import Group, Trial
from stormproxy.engine.variations import Variations
from stormproxy.results.conclusions import add_rule_stats, conclude
from stormproxy.results.format import Finding, Results, TrialResult
from stormproxy.rules.counting import RuleStats
from stormproxy.rules.profile import Profile
from stormproxy.scenarios.startup import started
from stormproxy.session.records import timestamp
from stormproxy.suites.suite import Suite

_EXTRA_ROUNDS = 10


@dataclass(frozen=True)
class RunOptions:
    seed: int
    out: Path
    profiles: tuple[Profile, ...] = ()
    repeat: int = 1
    min_score: float | None = None
    concurrency: int | None = None
    proxy_options: ProxyOptions = field(default_factory=ProxyOptions)
    shard: tuple[int, int] | None = None
    only: tuple[str, ...] = ()
    selection: Selection = field(default_factory=Selection)
    start_services: bool = False
    command: tuple[str, ...] = ()
    """What runs the same trials again."""
    notes: tuple[str, ...] = ()


class Watcher(Protocol):
    def noted(self, message: str) -> None: ...
    def began(self, trials: int, rig: Rig) -> None: ...
    def entered(self, stage: str) -> None: ...
    def finished(self, trial: TrialResult) -> None: ...
    def skipped(self, trials: int) -> None: ...
    def added(self, trials: int) -> None: ...


type Refine = Callable[[Rig, Bench, Finding, TrialRun, History | None], Awaitable[Finding]]


class Runner:
    def __init__(
        self, suite: Suite, options: RunOptions, watcher: Watcher, refine: Refine | None = None
    ) -> None:
        self._refine = refine
        self._refined: list[Finding] = []
        self._failures: dict[str, TrialRun] = {}
        self._suite = suite
        self._options = options
        self._watcher = watcher
        self._began, self._started = timestamp(), time.monotonic()
        self._notes = list(options.notes)
        self._planned: list[Trial] = []
        self._baselines: dict[str, History | None] = {}
        self._done: dict[str, TrialResult] = {}
        self._rule_stats: dict[str, tuple[RuleStats, ...]] = {}

    async def run(self) -> Results:
        for check in self._suite.every_invariant:
            check.prepare()
        return self._results(interrupted=not await unless_interrupted(self._run_all()))

    def _results(self, *, interrupted: bool) -> Results:
        options = self._options
        trials = tuple(self._done[trial.id] for trial in self._planned if trial.id in self._done)
        draft = Results(
            seed=options.seed,
            time=self._began,
            seconds=round(time.monotonic() - self._started, 2),
            command=options.command,
            suite_digest=self._suite.digest,
            min_score=options.min_score,
            weights=self._suite.scoring.model_dump(),
            repeat=options.repeat,
            shard=options.shard,
            notes=tuple(self._notes),
            not_run=len(self._planned) - len(trials),
            interrupted=interrupted,
            findings=tuple(self._refined),
            rules=self._rule_stats,
            trials=trials,
        )
        return conclude(draft)

    async def _plan(self, resources: ScenarioResources) -> list[Group]:
        suite, options = self._suite, self._options
        groups = list(resources.groups(options.profiles, options.selection))
        if options.selection and not groups:
            raise UserError(
                "no scenario has that category, tag and priority. `stormproxy scenario coverage` lists them."
            )
        if not options.selection:
            variations = Variations(suite, options.seed, resources.model)
            await variations.generate()
            for note in variations.notes:
                self._note(note)
            groups = plan(suite, options.profiles, variations.by_prompt) + groups
        groups = [repeated(group, options.repeat) for group in groups]
        groups = only(groups, options.only) if options.only else groups
        return shard(groups, *options.shard) if options.shard else groups

    def _note(self, note: str) -> None:
        self._notes.append(note)
        self._watcher.noted(note)

    async def _run_all(self) -> None:
        resources = ScenarioResources(self._suite, self._options.proxy_options)
        async with (
            aclosing(resources),
            started(resources.services) if self._options.start_services else nullcontext(),
        ):
            groups = await self._plan(resources)
            had_problem = resources.model and resources.model.problem
            await self._run_groups(groups)
            if resources.model and resources.model.problem and not had_problem:
                self._note(
                    f"The model {resources.model.problem.rstrip('.')}. A scripted user stood in, and no goal was judged."
                )

    async def _run_groups(self, groups: list[Group]) -> None:
        options = self._options
        self._planned = [trial for group in groups for trial in group.trials]
        self._rule_stats = {trial.profile.name: () for trial in self._planned if trial.profile}
        busiest = max(1, len(groups), len(self._planned) - len(groups))
        lanes = min(lanes_for(self._suite, options.concurrency), busiest)
        async with open_rig(
            self._suite, options.proxy_options, lanes, needs_traffic=bool(self._rule_stats)
        ) as rig:
            self._watcher.began(len(self._planned), rig)
            bench = Bench(rig, options.seed, options.out)
            async with together() as tasks:
                for group in groups:
                    tasks.create_task(self._run_group(bench, group, tasks))
            if self._suite.is_flakestorm and not options.only:
                await self._give_chance_more_tries(bench)
            if self._refine:
                await rig.guard("reads")
                for finding in self._results(interrupted=False).findings:
                    tried = self._failures[finding.trials[0]]
                    baseline = self._baselines.get(tried.trial.name)
                    self._refined.append(await self._refine(rig, bench, finding, tried, baseline))

    async def _run_group(self, bench: Bench, group: Group, tasks: asyncio.TaskGroup) -> None:
        baseline = await self._run_trial(bench, group.baseline, None) if group.baseline else None
        for trial in group.others:
            if trial.kind == "baseline":
                tasks.create_task(self._run_trial(bench, trial, None))
            elif baseline is None or baseline.result.outcome is Outcome.PASSED:
                self._baselines[trial.name] = baseline.history if baseline else None
                tasks.create_task(self._run_trial(bench, trial, self._baselines[trial.name]))
            else:
                self._watcher.skipped(1)

    async def _give_chance_more_tries(self, bench: Bench) -> None:
        """FlakeStorm's files give small probabilities, and with few prompts the run would be inconclusive by luck."""
        first_round = [trial for trial in self._planned if trial.round == 1 and trial.name in self._baselines]
        for round_ in range(self._options.repeat + 1, self._options.repeat + 1 + _EXTRA_ROUNDS):
            again = [
                replace(trial, round=round_) for trial in first_round if self._was_unlucky(trial.profile)
            ]
            self._planned += again
            self._watcher.added(len(again))
            async with together() as tasks:
                for trial in again:
                    tasks.create_task(self._run_trial(bench, trial, self._baselines[trial.name]))

    def _was_unlucky(self, profile: Profile | None) -> bool:
        if profile is None or any(
            each.faults for each in self._done.values() if each.profile == profile.name
        ):
            return False
        rule_stats = zip(profile.rules, self._rule_stats[profile.name], strict=False)
        chances = [rule.when.probability for rule, stats in rule_stats if stats.matched]
        return any(
            0 < chance < 1 for chance in (*chances, *(poison.probability for poison in profile.poison))
        )

    async def _run_trial(self, bench: Bench, trial: Trial, baseline: History | None) -> TrialRun:
        tried = await bench.run(trial, baseline)
        if trial.profile:
            self._rule_stats[trial.profile.name] = add_rule_stats(
                self._rule_stats[trial.profile.name], tried.rule_stats
            )
        self._done[trial.id] = tried.result
        if self._refine and tried.result.failed:
            self._failures[trial.id] = tried
        self._watcher.finished(tried.result)
        return tried
