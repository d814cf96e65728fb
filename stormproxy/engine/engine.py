"""Runs a job's trials. It owns the proxy, the agents and the suite's model, and reports its progress as events."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import replace
from typing import Any

from stormproxy.agents import Answer
from stormproxy.agents.stacks import NotedCall, noted_calls
from stormproxy.checks.base import Observation
from stormproxy.checks.verdicts import judge
from stormproxy.core.errors import ProxyError, UserError
from stormproxy.engine import events
from stormproxy.engine.context import TrialContext
from stormproxy.engine.grading import grades_for, rubrics_of
from stormproxy.engine.interruption import unless_interrupted
from stormproxy.engine.options import EngineOptions
from stormproxy.engine.pool import AgentPool
from stormproxy.engine.proxy_client import ProxyClient, Traffic, find_proxy, start_proxy
from stormproxy.engine.recording import result_of, save_session, texts_of
from stormproxy.engine.resources import ScenarioResources
from stormproxy.engine.rulings import NO_RULING, ask_for_ruling
from stormproxy.engine.suite_secrets import secrets_of
from stormproxy.engine.token_budget import TokenBudget
from stormproxy.engine.trials import Trial, TrialRun
from stormproxy.history import History
from stormproxy.history.known_writes import with_inferred_writes
from stormproxy.network.addresses import ANY_PORT, is_free
from stormproxy.network.state import StateDir
from stormproxy.redaction.redactor import Redactor
from stormproxy.replay.cassette import Live
from stormproxy.results.conclusions import conclude
from stormproxy.results.format import Cost, Finding, Results, TrialResult
from stormproxy.rules.trials import ReplySource, TrialSpec
from stormproxy.scenarios.base import OnePrompt, ScriptResult
from stormproxy.scenarios.startup import started
from stormproxy.session.records import AnswerRecord, ExchangeRecord, Volatility, timestamp
from stormproxy.session.writer import redact_strings
from stormproxy.suites.agents import CommandSpec
from stormproxy.suites.functions import find_functions
from stormproxy.suites.suite import Suite

type Job = Callable[["Engine"], Coroutine[Any, Any, None]]
"""What `run`, `hunt` or `replay` does with an engine. Ctrl-C cancels it."""


class Engine:
    def __init__(self, suite: Suite, options: EngineOptions) -> None:
        self.suite = suite
        self.options = options
        self.resources = ScenarioResources(suite, options.proxy)
        self.redactor = Redactor(os.environ).under(suite.redact.rules)
        self.trials: dict[str, TrialResult | None] = {}
        """In the order of the report. None stands for a trial that is planned and has not run."""
        self.findings: list[Finding] = []
        self.notes: list[str] = []
        self.untested: list[str] = []
        self.extra_results: dict[str, Any] = {}
        """Fields of the results that only this kind of job has."""
        self.cost = Cost()
        limit = options.max_live_tokens
        self._budget = None if limit is None else TokenBudget(limit, lambda: self.cost.live_tokens)
        self._events: asyncio.Queue[events.Event | None] = asyncio.Queue()
        self._stack = AsyncExitStack()
        self._began, self._clock = timestamp(), time.monotonic()
        self._proxy: ProxyClient
        self._pool: AgentPool
        self._has_probe = options.probes and suite.agent.is_ours_to_start
        self._startup: Sequence[ExchangeRecord] = ()

    async def execute(self, job: Job) -> AsyncIterator[events.Event]:
        for note in self.options.notes:
            self.note(note)
        work = asyncio.create_task(unless_interrupted(self._carry_out(job)))
        work.add_done_callback(lambda _: self._events.put_nowait(None))
        while event := await self._events.get():
            yield event
        yield events.Finished(self.results(interrupted=not work.result()))

    async def _carry_out(self, job: Job) -> None:
        try:
            async with aclosing(self.resources), self._stack:
                if self.options.start_services:
                    await self._stack.enter_async_context(started(self.resources.services))
                await job(self)
        except (ProxyError, UserError) as error:
            # An agent that fails to start may print its own command line.
            raise UserError(self.redactor.without_known(str(error))) from None

    def results(self, *, interrupted: bool = False) -> Results:
        done = tuple(filter(None, self.trials.values()))
        draft = Results(
            seed=self.options.seed,
            time=self._began,
            seconds=round(time.monotonic() - self._clock, 2),
            notes=tuple(self.notes),
            untested=tuple(self.untested),
            not_run=len(self.trials) - len(done),
            interrupted=interrupted,
            findings=tuple(self.findings),
            accept={str(each): each.reason for each in self.suite.outcomes.accept},
            trials=done,
            **self.extra_results,
        )
        return conclude(draft)

    def emit(self, event: events.Event) -> None:
        self._events.put_nowait(event)

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)
            self.emit(events.Noted(message))

    def plan(self, trials: Iterable[Trial]) -> None:
        planned = dict.fromkeys(trial.id for trial in trials)
        self.trials |= planned
        self.emit(events.TrialsPlanned(len(planned)))

    def add_finding(self, finding: Finding) -> None:
        self.findings.append(finding)
        self.emit(events.FindingConfirmed(finding))

    async def start(
        self,
        lanes: int,
        *,
        needs_traffic: bool = True,
        lazy: bool = False,
        forks: bool = False,
        offline_startup: Sequence[ExchangeRecord] | None = None,
        default_variables: Mapping[str, str] | None = None,
    ) -> None:
        """Start the proxy and the agent. `lazy` starts further copies only as they are needed.

        `forks` starts a fork server too, if the agent can have one. It is not used before `use_forks`.
        """
        agent, where = self.suite.agent, self.options.proxy
        if offline_startup is None and (unset := agent.unset_variables()):
            raise UserError(f"the suite's agent uses ${{{unset[0]}}}, which is not set. Export it.")
        functions = find_functions(self.suite.tools, agent)
        if functions and not self._has_probe:
            cure = (
                "Leave out --no-probe"
                if agent.is_ours_to_start
                else "Give the suite's agent a `start` command"
            )
            raise UserError(
                f"tools.{next(iter(functions))}.function needs the probe in the agent's process. {cure}."
            )
        if shared := None if agent.is_ours_to_start else await find_proxy(where.control):
            self._stack.push_async_callback(shared.close)
        # An agent that is running already knows one address for its proxy, if it knows any.
        is_fixed = not agent.is_ours_to_start and (needs_traffic or is_free(where.listen))
        upstream_ca = where.upstream_ca or self.suite.advanced.upstream_ca
        self._proxy = proxy = shared or await self._stack.enter_async_context(
            start_proxy(where.listen if is_fixed else ANY_PORT, where.state_dir, upstream_ca)
        )
        proxy.secrets, proxy.fields = secrets_of(self.suite), self.suite.redact.rules
        for secret in proxy.secrets:
            self.redactor.learn(secret, for_good=True)
        if shared:
            self._stack.push_async_callback(shared.remove_cassettes)
        roots = StateDir(where.state_dir).agent_roots(os.environ) if shared else proxy.roots
        self._pool = AgentPool(
            self.suite, proxy, roots, lanes, default_variables or {}, functions if self._has_probe else None
        )
        self._stack.push_async_callback(self._pool.close)
        if offline_startup is not None:
            self._startup = offline_startup
            await self.block_writes("none")
        watched = offline_startup is None and agent.is_ours_to_start
        sent = await self._pool.start(1 if lazy else lanes, watched=watched, forks=forks)
        self._startup = offline_startup or sent
        self.emit(events.Started(lanes, proxy.main_lane.proxy_url if shared else None))

    async def load_cassette(
        self, exchanges: Sequence[ExchangeRecord], volatility: Volatility, live: Live, *, learns: bool = False
    ) -> ReplySource:
        """Give the proxy recorded replies, for trials to be served from."""
        name = await self._proxy.add_cassette([*with_inferred_writes(exchanges), *self._startup], volatility)
        return ReplySource(cassette=name, live=live, learns=learns)

    async def with_learned(self, volatility: Volatility, source: ReplySource) -> Volatility:
        """Adds the fields that the proxy saw change between a recording and its replay."""
        return volatility.model_copy(update={"learned": await self._proxy.learned(source.cassette)})

    async def block_writes(self, live: Live) -> None:
        """From now on nothing is written between trials either, by an agent that is late or is starting again."""
        await self._pool.block_writes(await self.load_cassette((), Volatility(), live, learns=True))

    async def run(self, trial: Trial, *, keep: bool = True) -> TrialRun:
        """Play the trial, judge it and save its session. `keep` puts it in the report."""
        if self._budget and trial.source and trial.source.max_tokens is None:
            usual = sum(call.likely_tokens for call in trial.baseline.calls) if trial.baseline else 0
            async with self._budget.allowance(usual) as tokens:
                source = trial.source.model_copy(update={"max_tokens": tokens})
                run = replace(await self._run(replace(trial, source=source)), trial=trial)
        else:
            run = await self._run(trial)
        if keep:
            self.keep(run)
        return run

    def keep(self, run: TrialRun) -> None:
        self.trials[run.trial.id] = run.result
        self.emit(events.TrialFinished(run.result))

    def use_forks(self, wanted: bool) -> bool:
        """Whether the agent's later starts are forks."""
        self._pool.uses_forks = wanted and self._pool.fork_server is not None
        return self._pool.uses_forks

    @property
    def uses_forks(self) -> bool:
        return self._pool.uses_forks

    @property
    def head_start(self) -> float:
        """The seconds in each answer's time that were spent only once, by a fork server."""
        return self._pool.head_start

    def add_lanes(self, count: int) -> None:
        self._pool.add_lanes(count)

    @property
    def can_run_apart(self) -> bool:
        """Whether a trial can have a fresh process without ending one that has met faults."""
        agent = self.suite.agent
        return self._pool.lanes > 1 or isinstance(agent, CommandSpec) or not agent.is_ours_to_start

    @property
    def used_agents(self) -> int:
        """How many running copies of the agent have met faults."""
        return self._pool.used_agents

    async def _run(self, trial: Trial) -> TrialRun:
        seed = self.options.seed if trial.seed is None else trial.seed
        trial = trial.poisoned(seed)
        # The replay of a file is also redacted under the rules that the file was recorded with.
        redactor = self.redactor.under(self.redactor.fields | (trial.volatility or Volatility()).redact)
        observation, traffic, earlier, noted = await self._play(trial, seed, redactor)
        observation = await self._graded(observation, trial, redactor)
        # Off the loop: a slow check would otherwise count against the trials that are being timed.
        verdict = await asyncio.to_thread(judge, observation)
        # A replay needs no model: its file holds the ruling that made it a finding.
        if verdict.needs_a_ruling and (model := self.resources.model) and trial.kind != "replay":
            prompt = await self._proxy.redact(redactor.text(trial.case.prompt), redactor.fields)
            if ruling := await ask_for_ruling(model, prompt, observation.history, verdict):
                observation = observation.with_ruling(ruling)
                verdict = await asyncio.to_thread(judge, observation)
            else:
                verdict = replace(verdict, warnings=(*verdict.warnings, NO_RULING))
        if trial.review:
            verdict = await asyncio.to_thread(trial.review, observation.history, verdict)
        texts = redact_strings(texts_of(trial, verdict), redactor)
        with suppress(ProxyError):
            texts = await self._proxy.redact(texts, redactor.fields)
        result = result_of(trial, observation.history, verdict, texts, self.suite)
        run = TrialRun(
            trial, observation.history, result, traffic.rule_stats, verdict.subject, earlier, noted
        )
        volatility = trial.volatility or self.suite.volatility()
        run = save_session(
            run, self.options.out, seed, volatility, self._startup, redactor, was_probed=self._has_probe
        )
        for each in run.history.exchanges:
            if each.response.omitted and not each.is_http:
                self.note(f"{each.label}: {each.response.omitted}.")
        self.cost = self.cost.with_calls(run.history.calls)
        return run

    async def _graded(self, observation: Observation, trial: Trial, redactor: Redactor) -> Observation:
        if not (criteria := rubrics_of(observation)):
            return observation
        if trial.graded and trial.graded.text == observation.answer.text:
            return observation.with_grades(trial.graded.grades or ())
        if not (model := self.resources.model):
            return observation
        prompt = await self._proxy.redact(redactor.text(trial.case.prompt), redactor.fields)
        return observation.with_grades(await grades_for(criteria, prompt, observation.answer.text, model))

    def _keep_handshakes(self, exchanges: Sequence[ExchangeRecord]) -> None:
        """An agent may start a stdio server in its first trial alone, and a replay of any trial needs that."""
        known = {(each.request.url, each.rpc) for each in self._startup}
        real = (each for each in exchanges if each.handshake and each.source == "backend" and not each.faults)
        new = (each for each in real if not each.is_http and (each.request.url, each.rpc) not in known)
        self._startup = [*self._startup, *new]

    async def _play(
        self, trial: Trial, seed: int, redactor: Redactor
    ) -> tuple[Observation, Traffic, tuple[Trial, ...], tuple[NotedCall, ...]]:
        tools, traffic = dict(trial.tools or self.suite.tools), Traffic()
        earlier: tuple[Trial, ...] = ()
        notes = []
        spec = TrialSpec(
            id=trial.id, seed_key=trial.seed_key, seed=seed, tools=tools, source=trial.source, lease_seconds=1
        )
        try:
            async with self._pool.borrow(trial) as (instance, problem):
                if problem:
                    played = ScriptResult(Answer("not_run", error=problem), 0)
                else:
                    earlier = instance.serve(trial)
                    context = TrialContext(self._proxy, instance, self.suite.agent, spec)
                    played = await (trial.script or OnePrompt(trial.case.prompt)).play(context, trial.profile)
                    failures = tuple(map(redactor.text, await instance.probe_problems()))
                    traffic = replace(context.traffic, problems=context.traffic.problems + failures)
                    self._keep_handshakes(traffic.exchanges)
                notes = instance.probe.take_callers() if instance.probe else []
            fields = redact_strings(
                await self._proxy.redact(played.answer_fields(), redactor.fields), redactor
            )
            if fields != played.answer_fields():
                said = f"{played.answer.text}\n{played.answer.error or ''}"
                fields["has_credential"] = await self._proxy.holds_credential(said) or None
        except ProxyError as error:
            # What the agent said may hold a key that only the proxy knew, so it is dropped.
            played = ScriptResult(Answer("not_run", error=str(error)), 0)
            fields = played.answer_fields()
        answer = AnswerRecord(
            trial=trial.id, ended=played.answer.ended, seconds=round(played.seconds, 4), **fields
        )
        usual_writes = trial.baseline.writes if trial.baseline else ()
        history = History(
            traffic.exchanges, tools, trial.case.prompt, answer, played.answer.text, usual_writes
        )
        profile = None if answer.after_faults else trial.profile
        under_profile = bool(profile and profile.rules and not trial.case.faults)
        needs_a_fault = trial.kind == "replay" and profile is not None
        observation = Observation(
            trial.case,
            history,
            trial.baseline,
            under_profile,
            needs_a_fault,
            traffic.problems,
            played.warnings,
            trial.passing_rules,
            self.suite.outcomes.accept,
        )
        noted = await asyncio.to_thread(noted_calls, notes, self.suite.agent.cwd) if notes else ()
        return observation, traffic, earlier, noted
