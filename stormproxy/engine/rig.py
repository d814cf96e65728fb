"""A proxy, its lanes, and a copy of the agent on each."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stormproxy.agents import Answer
from stormproxy.checks.history import History
from stormproxy.core.errors import UserError
from stormproxy.engine.context import TrialContext
from stormproxy.engine.pool import AgentPool
from stormproxy.engine.proxy_client import ProxyClient, ProxyError, Traffic, find_proxy, start_proxy
from stormproxy.engine.suite_secrets import secrets_of
from stormproxy.engine.trials import Trial
from stormproxy.network.addresses import ANY_PORT, DEFAULT_CONTROL, DEFAULT_LISTEN, Address, is_free
from stormproxy.network.state import StateDir
from stormproxy.redaction.field_rules import FieldRules
from stormproxy.redaction.redactor import Redactor
from stormproxy.replay.cassette import Live
from stormproxy.rules.counting import RuleStats
from stormproxy.rules.trials import ReplySource, TrialSpec
from stormproxy.scenarios.base import OnePrompt, ScriptResult
from stormproxy.session.records import AnswerRecord, ExchangeRecord, Volatility
from stormproxy.session.writer import redact_strings
from stormproxy.suites.steps import StepScenario
from stormproxy.suites.suite import Suite

_MOST_LANES = 4


@dataclass(frozen=True)
class ProxyOptions:
    """Where the proxy is, or is to be."""

    listen: Address = DEFAULT_LISTEN
    control: Address = DEFAULT_CONTROL
    state_dir: Path | None = None
    upstream_ca: Path | None = None


class Rig:
    def __init__(self, suite: Suite, proxy: ProxyClient, pool: AgentPool, *, borrowed: bool) -> None:
        self.suite = suite
        self.lanes = pool.most
        self.borrowed = borrowed
        """The proxy was running already."""
        self.proxy_url = proxy.main_lane.proxy_url
        self.redactor = Redactor(os.environ).under(suite.redact.rules)
        self.startup: Sequence[ExchangeRecord] = ()
        """What the agent sent as it started."""
        self._proxy = proxy
        self._pool = pool
        self._cores = asyncio.Semaphore(os.cpu_count() or 1)
        self._libraries: list[str] = []
        self._recorded_rules: dict[str, FieldRules | None] = {}
        proxy.secrets, proxy.fields = secrets_of(suite), suite.redact.rules
        for secret in proxy.secrets:
            self.redactor.learn(secret, for_good=True)

    async def run(self, trial: Trial, seed: int) -> tuple[History, tuple[RuleStats, ...]]:
        tools = dict(trial.tools or self.suite.tools)
        trial_spec = TrialSpec(
            id=trial.id,
            draws=trial.draws,
            seed=seed,
            tools=tools,
            source=trial.source,
            lease_seconds=1,
        )
        traffic = Traffic()
        try:
            async with self._turn(trial) as started, self._pool.borrow() as instance:
                if problem := await instance.prepare(fresh=trial.fresh):
                    played = ScriptResult(Answer("not_run", error=problem), 0)
                else:
                    started()
                    context = TrialContext(self._proxy, instance, self.suite.agent, trial_spec)
                    played = await (trial.script or OnePrompt(trial.case.prompt)).play(context, trial.profile)
                    traffic = context.traffic
            shown, warnings = await self.redact([_fields(played), played.warnings], trial)
        except ProxyError as trouble:
            # What the agent said may hold a key that only the proxy knew.
            played = ScriptResult(Answer("not_run", error=str(trouble)), 0)
            shown, warnings = _fields(played), []
        record = AnswerRecord(
            trial=trial.id, ended=played.answer.ended, seconds=round(played.seconds, 4), **shown
        )
        under_profile = bool(trial.profile and trial.profile.rules and not trial.case.faults)
        history = History(
            record,
            traffic.exchanges,
            tools,
            traffic.problems,
            under_profile,
            played.answer.text,
            tuple(warnings),
        )
        return history, traffic.rule_stats

    def redactor_for(self, trial: Trial) -> Redactor:
        """The replay of a file is also redacted under the rules that the file was recorded with."""
        recorded = self._recorded_rules.get(trial.source.library) if trial.source else None
        return self.redactor.under(self.redactor.fields | recorded)

    async def redact(self, value: Any, trial: Trial) -> Any:
        redactor = self.redactor_for(trial)
        return redact_strings(await self._proxy.redact(value, redactor.fields), redactor)

    async def shelve(self, exchanges: Sequence[ExchangeRecord], volatility: Volatility) -> str:
        """Give the proxy replies to serve. The name that comes back goes into a trial's `source`."""
        self._libraries.append(await self._proxy.add_library([*exchanges, *self.startup], volatility))
        self._recorded_rules[self._libraries[-1]] = volatility.redact
        return self._libraries[-1]

    async def learned(self, library: str) -> tuple[str, ...]:
        return await self._proxy.learned(library)

    async def guard(self, live: Live) -> None:
        """From now on nothing is written between trials either: by an agent that is late, or is starting again."""
        source = ReplySource(library=await self.shelve((), Volatility()), live=live, learns=True)
        await self._pool.guard(source)

    async def close(self) -> None:
        await self._pool.close()
        for library in self._libraries if self.borrowed else ():
            with suppress(ProxyError):
                await self._proxy.remove_library(library)

    @asynccontextmanager
    async def _turn(self, trial: Trial) -> AsyncIterator[Callable[[], object]]:
        """No more trials work at once than there are cores. One that outlasts its work gives its core up."""
        if trial.busy_seconds is None:
            yield lambda: None
            return
        await self._cores.acquire()
        over = asyncio.get_running_loop().create_future()
        over.add_done_callback(lambda _: self._cores.release())
        try:
            yield lambda: asyncio.get_running_loop().call_later(trial.busy_seconds or 0, over.cancel)
        finally:
            over.cancel()


def _fields(played: ScriptResult) -> dict[str, Any]:
    answer = played.answer
    return {
        "text": answer.text,
        "error": answer.error,
        "truncated": answer.truncated or None,
        **played.details,
    }


def lanes_for(suite: Suite, asked: int | None, usual: int | None = None) -> int:
    # Step scenarios share their services' state.
    has_steps = any(isinstance(each, StepScenario) for each in suite.every_scenario)
    if has_steps or not suite.agent.can_have_copies or suite.agent.shares_its_state:
        return 1
    # FlakeStorm ignores its `concurrency`, whose default of ten would crowd a small machine into false alarms.
    usual = usual or min(os.cpu_count() or 1, _MOST_LANES)
    written = suite.advanced.concurrency or usual
    return asked or (min(written, usual) if suite.is_flakestorm else written)


@asynccontextmanager
async def open_rig(
    suite: Suite,
    proxy_options: ProxyOptions,
    lanes: int,
    *,
    needs_traffic: bool,
    lazy: bool = False,
    startup: Sequence[ExchangeRecord] | None = None,
    defaults: Mapping[str, str] | None = None,
) -> AsyncIterator[Rig]:
    """`lazy` starts further copies only as they are needed. With `startup`, the agent starts offline, from those."""
    spec = suite.agent
    if startup is None and (unset := spec.unset_variables()):
        raise UserError(f"the suite's agent uses ${{{unset[0]}}}, which is not set. Export it.")
    async with AsyncExitStack() as stack:
        running = None if spec.is_ours_to_start else await find_proxy(proxy_options.control)
        if running:
            stack.push_async_callback(running.close)
        # An agent that is running already knows one address for its proxy, if it knows any.
        fixed = not spec.is_ours_to_start and (needs_traffic or is_free(proxy_options.listen))
        upstream_ca = proxy_options.upstream_ca or suite.advanced.upstream_ca
        proxy = running or await stack.enter_async_context(
            start_proxy(proxy_options.listen if fixed else ANY_PORT, proxy_options.state_dir, upstream_ca)
        )
        roots = StateDir(proxy_options.state_dir).agent_roots(os.environ) if running else proxy.roots
        pool = AgentPool(suite, proxy, roots, lanes, defaults or {})
        rig = Rig(suite, proxy, pool, borrowed=running is not None)
        stack.push_async_callback(rig.close)
        try:
            if startup is not None:
                rig.startup = startup
                await rig.guard("none")
            sent = await pool.start(1 if lazy else lanes, watched=startup is None and spec.is_ours_to_start)
            rig.startup = startup or sent
            yield rig
        except ProxyError as trouble:
            raise UserError(str(trouble)) from None
        except UserError as error:
            # An agent that fails to start may print its own command line.
            error.args = (rig.redactor.without_known(str(error)),)
            raise
