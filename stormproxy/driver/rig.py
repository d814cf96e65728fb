"""A proxy, its lanes, and a copy of the agent on each."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stormproxy.checks.history import History
from stormproxy.driver.agents import Agent, Answer, agent_for
from stormproxy.driver.agents.resets import Resetter
from stormproxy.driver.proxies import Lane, ProxyClient, ProxyTrouble, Traffic, find_proxy, start_proxy
from stormproxy.driver.trials import Trial
from stormproxy.errors import UserError
from stormproxy.network.addresses import ANY_PORT, DEFAULT_CONTROL, DEFAULT_LISTEN, Address, is_free
from stormproxy.network.environment import agent_variables
from stormproxy.network.state import StateDir
from stormproxy.rules.counting import Tally
from stormproxy.rules.trials import TrialOrder
from stormproxy.session.records import AnswerRecord
from stormproxy.session.redaction import Redactor
from stormproxy.session.writer import redact_strings
from stormproxy.suites.suite import Suite

_MOST_LANES = 4
_LEASE_MARGIN = 15
_QUIET_SECONDS = 2


@dataclass(frozen=True)
class Placement:
    """Where the proxy is, or is to be."""

    listen: Address = DEFAULT_LISTEN
    control: Address = DEFAULT_CONTROL
    state_dir: Path | None = None
    upstream_ca: Path | None = None


@dataclass(frozen=True)
class _Station:
    lane: Lane
    agent: Agent
    resetter: Resetter


class Rig:
    def __init__(self, suite: Suite, proxy: ProxyClient, stations: list[_Station], *, borrowed: bool) -> None:
        self.lanes = len(stations)
        self.borrowed = borrowed
        """The proxy was running already."""
        self.proxy_url = proxy.main_lane.proxy_url
        self.redactor = Redactor(os.environ)
        self._suite = suite
        self._proxy = proxy
        self._secrets = _secrets_of(suite)
        self._idle: asyncio.Queue[_Station] = asyncio.Queue()
        for secret in self._secrets:
            self.redactor.learn(secret)
        for station in stations:
            self._idle.put_nowait(station)

    async def run(self, trial: Trial, seed: int) -> tuple[History, tuple[Tally, ...]]:
        station = await self._idle.get()
        try:
            answer, seconds, traffic = await self._ask(station, trial, seed)
        except ProxyTrouble as trouble:
            answer, seconds, traffic = Answer("not_run", error=str(trouble)), 0, Traffic()
        finally:
            self._idle.put_nowait(station)
        try:
            text, error = await self.redact([answer.text, answer.error])
        except ProxyTrouble as trouble:
            # What the agent said may hold a key that only the proxy knew.
            answer = Answer("not_run", error=str(trouble))
            text, error = answer.text, answer.error
        record = AnswerRecord(
            trial=trial.id, text=text, ended=answer.ended, error=error, seconds=round(seconds, 4)
        )
        history = History(
            record,
            traffic.exchanges,
            self._suite.tools,
            traffic.problems,
            bool(trial.profile and trial.profile.rules and not trial.case.faults),
            answer.text,
        )
        return history, traffic.tallies

    async def redact(self, value: Any) -> Any:
        return redact_strings(await self._proxy.redact(value), self.redactor)

    async def _ask(self, station: _Station, trial: Trial, seed: int) -> tuple[Answer, float, Traffic]:
        spec = self._suite.agent
        order = TrialOrder(
            id=trial.id,
            seed=seed,
            profiles=(trial.profile,) if trial.profile else (),
            tools=self._suite.tools,
            secrets=self._secrets,
            lease_seconds=spec.timeout + _LEASE_MARGIN,
        )
        await station.agent.prepare()
        if problem := await station.resetter.reset():
            return Answer("not_run", error=problem), 0, Traffic()
        await self._proxy.begin_trial(station.lane, order)
        started = time.monotonic()
        try:
            async with asyncio.timeout(spec.timeout):
                answer = await station.agent.ask(trial.case.prompt)
        except TimeoutError:
            answer = Answer("hung")
        except BaseException:
            with suppress(ProxyTrouble):
                await self._proxy.end_trial(station.lane)
            raise
        seconds = min(time.monotonic() - started, spec.timeout)
        traffic = await self._proxy.end_trial(station.lane)
        if answer.ended == "hung" and not spec.is_ours_to_start:
            await self._wait_for_quiet(station.lane)
        return answer, seconds, traffic

    async def _wait_for_quiet(self, lane: Lane) -> None:
        """An agent that we cannot restart is still at work, and its calls would count in the next trial."""
        deadline = time.monotonic() + self._suite.agent.timeout
        await asyncio.sleep(_QUIET_SECONDS)
        while time.monotonic() < deadline and await self._proxy.quiet_seconds(lane) < _QUIET_SECONDS:
            await asyncio.sleep(0.2)


def lanes_for(suite: Suite, asked: int | None) -> int:
    if not suite.agent.can_have_copies or suite.agent.shares_its_state:
        return 1
    # FlakeStorm ignores its `concurrency`, whose default of ten would crowd a small machine into false alarms.
    usual = min(os.cpu_count() or 1, _MOST_LANES)
    written = suite.advanced.concurrency or usual
    return asked or (min(written, usual) if suite.is_flakestorm else written)


def _secrets_of(suite: Suite) -> tuple[str, ...]:
    redactor = Redactor({**suite.agent.env, "API_KEY": getattr(suite.agent, "api_key", None) or ""})
    redactor.headers(getattr(suite.agent, "headers", {}).items())
    redactor.text(
        "".join(f"&{name}={value}" for name, value in getattr(suite.agent, "query_params", {}).items())
    )
    redactor.text(getattr(suite.agent, "endpoint", None) or "")
    return redactor.known


@asynccontextmanager
async def open_rig(
    suite: Suite, placement: Placement, lanes: int, *, needs_traffic: bool
) -> AsyncIterator[Rig]:
    spec = suite.agent
    if unset := spec.unset_variables():
        raise UserError(f"the suite's agent uses ${{{unset[0]}}}, which is not set. Export it.")
    async with AsyncExitStack() as stack:
        running = None if spec.is_ours_to_start else await find_proxy(placement.control)
        if running:
            stack.push_async_callback(running.close)
        # An agent that is running already knows one address for its proxy, if it knows any.
        fixed = not spec.is_ours_to_start and (needs_traffic or is_free(placement.listen))
        upstream_ca = placement.upstream_ca or suite.advanced.upstream_ca
        proxy = running or await stack.enter_async_context(
            start_proxy(placement.listen if fixed else ANY_PORT, placement.state_dir, upstream_ca)
        )
        roots = StateDir(placement.state_dir).agent_roots(os.environ) if running else proxy.roots
        stations = []
        for number in range(lanes):
            lane = await proxy.open_lane() if number else proxy.main_lane
            environment = {**os.environ, **agent_variables(lane.proxy_url, roots, os.environ)}
            agent = agent_for(spec, environment)
            stations.append(_Station(lane, agent, Resetter(spec, agent, environment)))
            stack.push_async_callback(agent.close)
            stack.push_async_callback(stations[-1].resetter.close)
        # All at once and before any trial, so that no start-up slows a trial that is being timed.
        async with together() as tasks:
            for station in stations:
                tasks.create_task(station.agent.prepare())
        yield Rig(suite, proxy, stations, borrowed=running is not None)


@asynccontextmanager
async def together() -> AsyncIterator[asyncio.TaskGroup]:
    """A task group whose first error comes out as itself."""
    try:
        async with asyncio.TaskGroup() as tasks:
            yield tasks
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
