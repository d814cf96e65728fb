"""Copies of the agent, each on a lane of its own."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from stormproxy.agents import agent_for
from stormproxy.agents.resets import Resetter
from stormproxy.engine.interruption import together
from stormproxy.engine.proxy_client import LaneAddress, ProxyClient, ProxyError
from stormproxy.network.environment import agent_variables
from stormproxy.rules.trials import ReplySource, TrialSpec
from stormproxy.session.records import ExchangeRecord
from stormproxy.suites.agents import AgentSpec
from stormproxy.suites.suite import Suite

_GUARD_MARGIN = 120


class AgentInstance:
    def __init__(self, spec: AgentSpec, lane: LaneAddress, environment: Mapping[str, str]) -> None:
        self.lane = lane
        self.agent = agent_for(spec, environment)
        self._resetter = Resetter(spec, self.agent, environment)

    async def prepare(self, *, fresh: bool) -> str | None:
        """Why it is not ready, if it is not."""
        if fresh:
            await self.agent.stop()
        await self.agent.prepare()
        return await self._resetter.reset()

    async def close(self) -> None:
        await self._resetter.close()
        await self.agent.close()


class AgentPool:
    def __init__(
        self, suite: Suite, proxy: ProxyClient, roots: Path, most: int, defaults: Mapping[str, str]
    ) -> None:
        self.most = most
        self._suite = suite
        self._proxy = proxy
        self._roots = roots
        self._defaults = defaults
        self._all: list[AgentInstance] = []
        self._idle: list[AgentInstance] = []
        self._room = asyncio.Semaphore(most)
        self._has_main_lane = True
        self._guard: TrialSpec | None = None

    async def start(self, count: int, *, watched: bool) -> tuple[ExchangeRecord, ...]:
        """All at once and before any trial, so that no start-up slows a trial that is being timed."""
        self._idle = [await self._add() for _ in range(count)]
        lane = self._idle[0].lane
        if watched:
            trial_spec = TrialSpec(
                id="startup",
                seed=0,
                tools=self._suite.tools,
                lease_seconds=self._suite.agent.start_timeout + _GUARD_MARGIN,
            )
            await self._proxy.begin_trial(lane, trial_spec)
        async with together() as tasks:
            for instance in self._idle:
                tasks.create_task(instance.agent.prepare())
        return (await self._proxy.end_trial(lane)).exchanges if watched else ()

    async def guard(self, source: ReplySource) -> None:
        lease = self._suite.agent.timeout * 3 + _GUARD_MARGIN
        self._guard = TrialSpec(
            id="guard", seed=0, tools=self._suite.tools, source=source, lease_seconds=lease
        )
        for instance in self._all:
            await self._proxy.set_guard(instance.lane, self._guard)

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[AgentInstance]:
        async with self._room:
            # The one used last is the likeliest to be running.
            instance = self._idle.pop() if self._idle else await self._add()
            try:
                yield instance
            finally:
                self._idle.append(instance) if instance.agent.is_warm else self._idle.insert(0, instance)

    async def close(self) -> None:
        async with together() as tasks:
            for instance in self._all:
                tasks.create_task(instance.close())
        for instance in self._all if self._guard else ():
            with suppress(ProxyError):
                await self._proxy.set_guard(instance.lane, None)

    async def _add(self) -> AgentInstance:
        is_first, self._has_main_lane = self._has_main_lane, False
        lane = self._proxy.main_lane if is_first else await self._proxy.open_lane()
        if self._guard:
            await self._proxy.set_guard(lane, self._guard)
        environment = {
            **self._defaults,
            **os.environ,
            **agent_variables(lane.proxy_url, self._roots, os.environ),
        }
        self._all.append(AgentInstance(self._suite.agent, lane, environment))
        return self._all[-1]
