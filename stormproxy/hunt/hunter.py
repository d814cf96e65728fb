"""A hunt from start to finish."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from stormproxy.checks.cases import Case
from stormproxy.checks.history import Outcome
from stormproxy.driver.bench import Bench, Tried
from stormproxy.driver.conclusions import conclude
from stormproxy.driver.interruption import together, unless_interrupted
from stormproxy.driver.planning import case_of
from stormproxy.driver.results import Coverage, Finding, Results, TrialResult
from stormproxy.driver.rig import Rig, lanes_for, open_rig
from stormproxy.driver.runner import RunOptions, Watcher
from stormproxy.driver.trials import Trial
from stormproxy.hunt.findings import by_cause, confirm_any, finding_of
from stormproxy.hunt.quarry import Attempt, Quarry
from stormproxy.hunt.search import Budget, Search
from stormproxy.hunt.seeding import Seed
from stormproxy.network.environment import BYPASS_ADVICE
from stormproxy.rules.trials import Source
from stormproxy.session.library import Live
from stormproxy.session.records import Volatility, timestamp
from stormproxy.suites.suite import Suite

# Most trials of a hunt are waiting: on a backoff, or on a call that hangs.
LANES = 12
_MOST_SEEDS = 20


@dataclass(frozen=True)
class HuntOptions:
    budget: Budget = Budget(seconds=60)  # noqa: RUF009 (it is frozen)
    live: Live = "reads"
    seeds: Sequence[Seed] = ()
    left_out: tuple[str, ...] = ()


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

    async def run(self) -> Results:
        options, began, started = self._options, timestamp(), time.monotonic()
        for check in self._suite.every_invariant:
            check.prepare()
        interrupted = not await unless_interrupted(self._run_all())
        if not interrupted and not any(each.faults and each.is_conclusive for each in self._results.values()):
            self._untested.append("No trial under a fault was conclusive.")
        draft = Results(
            seed=options.seed,
            time=began,
            seconds=round(time.monotonic() - started, 2),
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
        cases = self._cases()
        is_offline = self._hunt.seeds and self._hunt.live == "none"
        startup = self._hunt.seeds[0].exchanges if is_offline else None
        async with open_rig(
            self._suite, self._options.placement, self._lanes, needs_traffic=True, lazy=True, startup=startup
        ) as rig:
            self._watcher.began(len(cases), rig)
            self._bench = bench = Bench(rig, self._options.seed, self._options.out)
            async with together() as tasks:
                runs = [
                    tasks.create_task(self._run_cleanly(rig, bench, f"p{number}", *each))
                    for number, each in enumerate(cases, 1)
                ]
            await rig.guard(self._hunt.live)
            async with together() as tasks:
                rehearsals = [
                    tasks.create_task(self._rehearse(rig, bench, *found))
                    for run in runs
                    if (found := run.result())
                ]
            await self._search.sweep([quarry for task in rehearsals if (quarry := task.result())])
            await self._search.go_deeper(self._hunt.budget)
            async with together() as tasks:
                for (_, cause), attempts in by_cause(self._search.attempts).items():
                    tasks.create_task(self._report(cause, attempts))

    def _cases(self) -> list[tuple[Case, Seed | None]]:
        suite, seeds = self._suite, self._hunt.seeds
        checks = {golden.prompt: suite.invariants + golden.invariants for golden in suite.golden_prompts}
        if not seeds:
            return [(case_of(suite, prompt, own), None) for prompt, own in checks.items()]
        if len(seeds) > _MOST_SEEDS:
            self._notes.append(
                f"The session holds {len(seeds)} conversations, and the first {_MOST_SEEDS} were hunted."
            )
        return [
            (case_of(suite, each.prompt, checks.get(each.prompt, suite.invariants)), each)
            for each in seeds[:_MOST_SEEDS]
        ]

    async def _run_cleanly(
        self, rig: Rig, bench: Bench, name: str, case: Case, seed: Seed | None
    ) -> tuple[str, Case, Tried] | None:
        source = None
        if seed:
            library = await rig.shelve(seed.exchanges, self._suite.volatile.added_to(Volatility()))
            source = Source(library=library, live=self._hunt.live, learns=True)
        tried = await bench.run(Trial(f"{name}-baseline", "baseline", case, source=source), None)
        self._keep(tried.result)
        if tried.result.outcome is Outcome.PASSED and not tried.history.exchanges:
            self._untested.append(f"None of the traffic for prompt {name} reached the proxy. {BYPASS_ADVICE}")
        elif tried.result.outcome is Outcome.PASSED:
            return name, case, tried
        return None

    async def _rehearse(self, rig: Rig, bench: Bench, name: str, case: Case, clean: Tried) -> Quarry | None:
        """The second clean run is served from the first: it writes nothing, and only the agent's whims differ."""
        named = self._suite.volatile.added_to(Volatility())
        source = Source(library=await rig.shelve(clean.history.exchanges, named), live=self._hunt.live)
        trial = Trial(
            f"{name}-rehearsal",
            "baseline",
            case,
            source=source.model_copy(update={"learns": True}),
            fresh=True,
        )
        again = await bench.run(trial, clean.history)
        if again.result.outcome is not Outcome.PASSED:
            why = " ".join(again.result.evidence[:1])
            self._untested.append(
                f"Prompt {name} was not hunted, since it does not pass when served from its own recording. {why} "
                "If a field changes from run to run, name it under `volatile`."
            )
            return None
        if new := [
            each.label
            for each in again.history.exchanges
            if each.source == "backend" and each.backend == "llm"
        ]:
            self._notes.append(
                f"Prompt {name} makes a new {new[0]} each time, so its trials cost tokens. "
                "If a field changes from run to run, name it under `volatile`."
            )
        volatility = named.model_copy(update={"learned": await rig.learned(source.library)})
        return Quarry(name, case, bench, clean.history, source, volatility, 2 * again.result.seconds + 0.1)

    def _attempted(self, attempt: Attempt) -> None:
        self._keep(attempt.tried.result)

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

    def _coverage(self) -> Coverage:
        search = self._search
        singles = sum(len(each.blows) == 1 for each in search.attempts)
        return Coverage(
            calls=tuple(f"{quarry.name}: {site.label}" for quarry, site in search.sites),
            recovery_calls=tuple(search.recovery_sites),
            singles=search.singles,
            singles_tried=singles,
            singles_implied=search.implied,
            deeper=search.deeper_planned,
            deeper_tried=len(search.attempts) - singles,
            left_out=self._hunt.left_out,
        )
