"""A hunt from start to finish."""

import time
from collections.abc import Iterator, Sequence
from contextlib import aclosing, nullcontext
from dataclasses import dataclass, replace

from stormproxy.checks.history import History, Outcome
from stormproxy.checks.invariants.trajectory import GoalMet, StepsHold
from stormproxy.checks.writes import unseen_writes
from stormproxy.core.text import excerpt
from stormproxy.engine.bench import Bench, TrialRun
from stormproxy.engine.interruption import together, unless_interrupted
from stormproxy.engine.planning import case_of
from stormproxy.engine.resources import ScenarioResources
from stormproxy.engine.rig import Rig, lanes_for, open_rig
from stormproxy.engine.runner import RunOptions, Watcher
from stormproxy.engine.trials import Trial
from stormproxy.hunt.findings import Confirmed, by_cause, confirm_any, finding_of
from stormproxy.hunt.search import Budget, Search
from stormproxy.hunt.seeding import RecordedConversation
from stormproxy.hunt.targets import Attempt, HuntTarget
from stormproxy.network.environment import BYPASS_ADVICE
from stormproxy.replay.cassette import Live
from stormproxy.results.conclusions import conclude
from stormproxy.results.format import Coverage, Finding, Results, TrialResult
from stormproxy.rules.matching import Tool
from stormproxy.rules.trials import ReplySource
from stormproxy.scenarios.conversation import ConversationScript
from stormproxy.scenarios.startup import started
from stormproxy.session.records import AnswerRecord, Volatility, timestamp
from stormproxy.suites.conversations import ConversationScenario
from stormproxy.suites.suite import Suite

# Most trials of a hunt are waiting: on a backoff, or on a call that hangs.
LANES = 12
_MOST_SEEDS = 20
_NO_ANSWER = AnswerRecord(trial="", text="", ended="not_run", seconds=0)


@dataclass(frozen=True)
class HuntOptions:
    budget: Budget = Budget(seconds=60)  # noqa: RUF009 (it is frozen)
    live: Live = "reads"
    seeds: Sequence[RecordedConversation] = ()
    left_out: tuple[str, ...] = ()
    allow_writes: bool = False


class _UnguardedWrite(Exception):
    def __init__(self, name: str, tool: Tool) -> None:
        if tool.path or tool.host:
            cause = "no request that fits its entry under `tools:` reached the proxy"
            cure = "Correct the entry, or make its client use the proxy (see `stormproxy doctor`)"
        else:
            cause = "it runs where the proxy cannot see it, in the agent's process or a stdio server"
            cure = "Give the agent a stand-in for the tool"
        super().__init__(
            f"The hunt stopped, because every trial would repeat the write {name}: {cause}. "
            f"{cure}, or accept the writes with --allow-writes."
        )


class Hunter:
    def __init__(self, suite: Suite, options: RunOptions, hunt: HuntOptions, watcher: Watcher) -> None:
        self._suite = suite
        self._options = options
        self._hunt = hunt
        self._watcher = watcher
        self._lanes = lanes_for(suite, options.concurrency, usual=LANES)
        self._search = Search(self._lanes, hunt.left_out, watcher.added, self._attempted)
        self._results: dict[str, TrialResult] = {}
        self._findings: list[Finding] = []
        self._untested: list[str] = []
        self._notes = list(options.notes)
        self._bench: Bench | None = None
        self._is_stopped = False
        self._seen_tools: set[str | None] = set()

    async def run(self) -> Results:
        options, began, clock = self._options, timestamp(), time.monotonic()
        for check in self._suite.every_invariant:
            check.prepare()
        interrupted = not await unless_interrupted(self._run_all())
        if interrupted or self._is_stopped:
            self._report_unconfirmed()
        elif not any(each.faults and each.is_conclusive for each in self._results.values()):
            self._untested.append("No trial under a fault was conclusive.")
        draft = Results(
            seed=options.seed,
            time=began,
            seconds=round(time.monotonic() - clock, 2),
            min_score=options.min_score,
            notes=tuple(self._notes),
            untested=tuple(self._untested),
            interrupted=interrupted,
            findings=tuple(self._findings),
            coverage=self._coverage(),
            cost=self._bench and self._bench.cost,
            trials=tuple(self._results.values()),
        )
        return conclude(draft)

    async def _run_all(self) -> None:
        resources = ScenarioResources(self._suite, self._options.proxy_options)
        async with (
            aclosing(resources),
            started(resources.services) if self._options.start_services else nullcontext(),
        ):
            try:
                await self._hunt_all(list(self._clean_trials(resources)))
            except _UnguardedWrite as stop:
                self._untested.append(str(stop))
                self._is_stopped = True

    async def _hunt_all(self, trials: list[tuple[Trial, RecordedConversation | None]]) -> None:
        tools = self._suite.tools
        self._check_writes([History(_NO_ANSWER, tuple(seed.exchanges), tools) for seed in self._hunt.seeds])
        is_offline = self._hunt.seeds and self._hunt.live == "none"
        startup = self._hunt.seeds[0].exchanges if is_offline else None
        async with open_rig(
            self._suite,
            self._options.proxy_options,
            self._lanes,
            needs_traffic=True,
            lazy=True,
            startup=startup,
        ) as rig:
            self._watcher.began(len(trials), rig)
            self._watcher.entered("Clean runs")
            self._bench = bench = Bench(rig, self._options.seed, self._options.out)
            async with together() as tasks:
                runs = [tasks.create_task(self._run_cleanly(rig, bench, *each)) for each in trials]
            cleans = [clean for run in runs if (clean := run.result())]
            self._check_writes([clean.history for clean in cleans])
            await rig.guard(self._hunt.live)
            async with together() as tasks:
                rehearsals = [tasks.create_task(self._rehearse(rig, bench, clean)) for clean in cleans]
            self._watcher.entered("Sweep")
            await self._search.sweep([target for task in rehearsals if (target := task.result())])
            self._watcher.entered("Deeper")
            await self._search.go_deeper(self._hunt.budget)
            self._watcher.entered("Confirming")
            async with together() as tasks:
                for (_, cause), attempts in by_cause(self._search.attempts).items():
                    tasks.create_task(self._report(cause, attempts))

    def _clean_trials(
        self, resources: ScenarioResources
    ) -> Iterator[tuple[Trial, RecordedConversation | None]]:
        suite, seeds = self._suite, self._hunt.seeds
        checks = {golden.prompt: suite.invariants + golden.invariants for golden in suite.golden_prompts}
        if len(seeds) > _MOST_SEEDS:
            self._notes.append(
                f"The session holds {len(seeds)} conversations, and the first {_MOST_SEEDS} were hunted."
            )
        prompts = (
            [(each.prompt, each) for each in seeds[:_MOST_SEEDS]]
            if seeds
            else [(each, None) for each in checks]
        )
        for number, (prompt, seed) in enumerate(prompts, 1):
            yield (
                Trial(f"p{number}", "baseline", case_of(suite, prompt, checks.get(prompt, suite.invariants))),
                seed,
            )
        left_out = []
        for scenario in () if seeds else suite.every_scenario:
            trial = resources.trial_of(scenario)
            # Set-up steps write, and would have to in every trial.
            opens_plainly = isinstance(scenario, ConversationScenario) or (
                scenario.steps[0].transport == "agent" and "{" not in trial.case.prompt
            )
            if opens_plainly and trial.kind == "baseline" and len(getattr(scenario, "agent_steps", ())) < 2:
                yield trial, None
            else:
                left_out.append(scenario.id)
        if left_out:
            self._notes.append(
                f"Not hunted, for needing other steps or naming a profile: {excerpt(', '.join(left_out), 300)}"
            )

    async def _run_cleanly(
        self, rig: Rig, bench: Bench, trial: Trial, seed: RecordedConversation | None
    ) -> TrialRun | None:
        name, source = trial.name, None
        if seed:
            library = await rig.shelve(seed.exchanges, self._suite.volatile.added_to(Volatility()))
            source = ReplySource(library=library, live=self._hunt.live, learns=True)
        case = replace(trial.case, needs_a_check=False, checks_nothing=False)
        tried = await bench.run(replace(trial, name=f"{name}-baseline", case=case, source=source), None)
        self._keep(tried.result)
        if tried.result.outcome is Outcome.PASSED and not tried.history.exchanges:
            self._untested.append(f"None of the traffic for {name} reached the proxy. {BYPASS_ADVICE}")
        return tried if tried.result.outcome is Outcome.PASSED and tried.history.exchanges else None

    def _check_writes(self, histories: Sequence[History]) -> None:
        """Stop the hunt at a write that the proxy does not see, since it could not be held back."""
        self._seen_tools |= {
            each.tool for one in histories for each in one.exchanges if each.backend == "tool"
        }
        for name in dict.fromkeys(name for history in histories for name in unseen_writes(history)):
            if name in self._seen_tools:
                continue
            if not self._hunt.allow_writes:
                raise _UnguardedWrite(name, self._suite.tools[name])
            self._seen_tools.add(name)
            self._notes.append(f"The proxy does not see {name}, so it writes in every trial that calls it.")
            self._watcher.noted(self._notes[-1])

    async def _rehearse(self, rig: Rig, bench: Bench, clean: TrialRun) -> HuntTarget | None:
        """The second clean run is served from the first: it writes nothing, and only the agent's whims differ."""
        name, named = clean.trial.name.removesuffix("-baseline"), self._suite.volatile.added_to(Volatility())
        # Under faults the user says the same again, and no other step is taken.
        script = (
            ConversationScript(clean.trial.script.conversation).as_it_went(clean.history.answer.turns)
            if isinstance(clean.trial.script, ConversationScript)
            else None
        )
        checks = (each for each in clean.trial.case.invariants if not isinstance(each, GoalMet | StepsHold))
        case = replace(clean.trial.case, invariants=tuple(checks))
        source = ReplySource(library=await rig.shelve(clean.history.exchanges, named), live=self._hunt.live)
        learning = source.model_copy(update={"learns": True})
        again = await bench.run(
            Trial(f"{name}-rehearsal", "baseline", case, source=learning, fresh=True, script=script),
            clean.history,
        )
        cure = "If a field changes from run to run, name it under `volatile`."
        if again.result.outcome is not Outcome.PASSED:
            why = " ".join(again.result.evidence[:1])
            self._untested.append(
                f"{name} was not hunted: it does not pass when served from its own recording. {why} {cure}"
            )
            return None
        if any(each.source == "backend" and each.backend == "llm" for each in again.history.exchanges):
            self._notes.append(
                f"{name} sends the model something new each time, so its trials cost tokens. {cure}"
            )
        volatility = named.model_copy(update={"learned": await rig.learned(source.library)})
        return HuntTarget(
            name, case, bench, clean.history, source, volatility, 2 * again.result.seconds + 0.1, script
        )

    def _attempted(self, attempt: Attempt) -> None:
        self._keep(attempt.tried.result)
        # A fallback may be the first to write. What a fault made the model ask for may never have run.
        history = attempt.tried.history
        if not any(
            each.faults and each.backend == "llm" and not each.forwarded for each in history.exchanges
        ):
            self._check_writes([history])

    def _keep(self, result: TrialResult) -> None:
        self._results[result.id] = result
        self._watcher.finished(result)

    async def _report(self, cause: str, attempts: list[Attempt]) -> None:
        confirmed, unconfirmed = await confirm_any(attempts)
        for result in (each.tried.result for each in unconfirmed):
            why = f"It ended as {result.outcome}, but that did not happen again."
            doubt = {
                "outcome": Outcome.INCONCLUSIVE,
                "failed": False,
                "cause": why,
                "evidence": (why, *result.evidence),
            }
            self._results[result.id] = result.model_copy(update=doubt)
        if confirmed:
            first = confirmed.tried.result
            self._results[first.id] = first
            ids = dict.fromkeys([first.id, *(each.trial.id for each in attempts[len(unconfirmed) :])])
            self._findings.append(
                finding_of(confirmed, cause, list(ids), self._options.out, self._options.command)
            )

    def _report_unconfirmed(self) -> None:
        """So that an interrupted hunt still leaves a file for each failure."""
        reported = {(each.outcome, each.cause) for each in self._findings}
        for (outcome, cause), attempts in by_cause(self._search.attempts).items():
            standing = [each for each in attempts if self._results[each.trial.id].failed]
            if standing and (outcome, cause) not in reported:
                once = Confirmed(standing[0].trial, standing[0].tried, failures=1, runs=1)
                ids = [each.trial.id for each in standing]
                self._findings.append(finding_of(once, cause, ids, self._options.out, self._options.command))

    def _coverage(self) -> Coverage:
        search = self._search
        singles = sum(len(each.plan) == 1 for each in search.attempts)
        return Coverage(
            calls=tuple(f"{target.name}: {point.label}" for target, point in search.points),
            recovery_calls=tuple(search.recovery_points),
            singles=search.singles,
            singles_tried=singles,
            singles_implied=search.implied,
            deeper=search.deeper_planned,
            deeper_tried=len(search.attempts) - singles,
            left_out=self._hunt.left_out,
        )
