"""`stormproxy run`: each baseline, and then the trials that build on it."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from stormproxy.core.errors import UserError
from stormproxy.engine.engine import Engine
from stormproxy.engine.events import TrialsSkipped
from stormproxy.engine.interruption import together
from stormproxy.engine.options import lanes_for
from stormproxy.engine.planning import only, plan, repeated, shard
from stormproxy.engine.resources import Selection
from stormproxy.engine.trials import Group, Trial, TrialRun
from stormproxy.engine.variations import Variations
from stormproxy.results.conclusions import add_rule_stats
from stormproxy.rules.counting import RuleStats
from stormproxy.rules.profile import Profile

_EXTRA_ROUNDS = 10


@dataclass(frozen=True)
class RunOptions:
    profiles: tuple[Profile, ...] = ()
    repeat: int = 1
    min_score: float | None = None
    min_case_score: float | None = None
    shard: tuple[int, int] | None = None
    only: tuple[str, ...] = ()
    selection: Selection = field(default_factory=Selection)
    command: tuple[str, ...] = ()
    """What runs the same trials again."""


async def run_suite(engine: Engine, options: RunOptions) -> dict[str, TrialRun]:
    """Returns the trials that failed, by id."""
    suite, model = engine.suite, engine.resources.model
    for invariant in suite.every_invariant:
        invariant.prepare()
    engine.extra_results = {
        "command": options.command,
        "suite_digest": suite.digest,
        "min_score": options.min_score,
        "min_case_score": options.min_case_score,
        "weights": suite.scoring.model_dump(),
        "repeat": options.repeat,
        "shard": options.shard,
    }
    groups = await _plan(engine, options)
    had_problem, run = model and model.problem, _Run(engine, groups)
    busiest = max(1, len(groups), len(engine.trials) - len(groups))
    await engine.start(
        min(lanes_for(suite, engine.options.concurrency), busiest), needs_traffic=bool(run.rule_stats)
    )
    async with together() as tasks:
        for group in groups:
            tasks.create_task(run.group(group, tasks))
    if suite.is_flakestorm and not options.only:
        await run.give_chance_more_tries(options.repeat)
    if model and model.problem and not had_problem:
        engine.note(
            f"The model {model.problem.rstrip('.')}. A scripted user stood in for it, "
            "and it judged no goal, rubric or unverified answer."
        )
    return run.failures


async def _plan(engine: Engine, options: RunOptions) -> list[Group]:
    groups = list(engine.resources.groups(options.profiles, options.selection))
    if options.selection and not groups:
        raise UserError(
            "no scenario has that category, tag and priority. `stormproxy scenario coverage` lists them."
        )
    if not options.selection:
        variations = Variations(engine.suite, engine.options.seed, engine.resources.model)
        await variations.generate()
        for note in variations.notes:
            engine.note(note)
        groups = plan(engine.suite, options.profiles, variations.by_prompt) + groups
    groups = [repeated(group, options.repeat) for group in groups]
    groups = only(groups, options.only) if options.only else groups
    return shard(groups, *options.shard) if options.shard else groups


class _Run:
    def __init__(self, engine: Engine, groups: Sequence[Group]) -> None:
        trials = [trial for group in groups for trial in group.trials]
        engine.plan(trials)
        self.failures: dict[str, TrialRun] = {}
        self.rule_stats: dict[str, tuple[RuleStats, ...]] = {
            each.profile.name: () for each in trials if each.profile
        }
        engine.extra_results["rules"] = self.rule_stats
        self._engine = engine
        self._first_round: list[Trial] = []
        self._delivered: set[str | None] = set()

    async def group(self, group: Group, tasks: asyncio.TaskGroup) -> None:
        baseline = await self._trial(group.baseline) if group.baseline else None
        started: dict[tuple[str | None, int], asyncio.Task[TrialRun | None]] = {}
        for trial in group.others:
            if trial.kind == "baseline":
                tasks.create_task(self._trial(trial))
            elif baseline is None or baseline.is_usable_baseline:
                trial = replace(trial, baseline=baseline.history if baseline else None)
                self._first_round += [trial] if trial.round == 1 else []
                needed = started.get((trial.needs, trial.round))
                started[trial.name, trial.round] = tasks.create_task(self._trial_after(needed, trial))
            else:
                self._engine.emit(TrialsSkipped(1))

    async def _trial_after(
        self, needed: asyncio.Task[TrialRun | None] | None, trial: Trial
    ) -> TrialRun | None:
        if needed and (run := await needed) and run.result.failed:
            self._engine.emit(TrialsSkipped(1))
            return None
        return await self._trial(trial)

    async def give_chance_more_tries(self, rounds_done: int) -> None:
        """FlakeStorm's files give small probabilities, and with few prompts the run would be inconclusive by luck."""
        for round_ in range(rounds_done + 1, rounds_done + 1 + _EXTRA_ROUNDS):
            again = [
                replace(trial, round=round_)
                for trial in self._first_round
                if self._was_unlucky(trial.profile)
            ]
            self._engine.plan(again)
            async with together() as tasks:
                for trial in again:
                    tasks.create_task(self._trial(trial))

    def _was_unlucky(self, profile: Profile | None) -> bool:
        if profile is None or profile.name in self._delivered:
            return False
        rules = zip(profile.rules, self.rule_stats[profile.name], strict=False)
        chances = [rule.when.probability for rule, stats in rules if stats.matched]
        return any(
            0 < chance < 1 for chance in (*chances, *(poison.probability for poison in profile.poison))
        )

    async def _trial(self, trial: Trial) -> TrialRun:
        run = await self._engine.run(trial)
        if name := trial.profile.name if trial.profile else None:
            self.rule_stats[name] = add_rule_stats(self.rule_stats[name], run.rule_stats)
        if run.result.faults:
            self._delivered.add(name)
        if run.result.failed:
            self.failures[trial.id] = run
        return run
