"""Copies of the agent, each on a lane of its own."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stormproxy.agents import agent_for
from stormproxy.agents.forks import ForkServer
from stormproxy.agents.resets import Resetter
from stormproxy.core.errors import ProxyError
from stormproxy.engine.cores import Cores
from stormproxy.engine.interruption import together
from stormproxy.engine.proxy_client import LaneAddress, ProxyClient
from stormproxy.engine.trials import Trial
from stormproxy.network.environment import agent_variables
from stormproxy.network.probing import Probe
from stormproxy.rules.trials import ReplySource, TrialSpec
from stormproxy.session.records import ExchangeRecord
from stormproxy.suites.agents import AgentSpec, CommandSpec
from stormproxy.suites.suite import Suite

if TYPE_CHECKING:
    from stormproxy.probe.settings import Function

_LEASE_MARGIN = 120


class AgentInstance:
    def __init__(
        self, spec: AgentSpec, lane: LaneAddress, environment: Mapping[str, str], probe: Probe | None
    ) -> None:
        self.lane = lane
        self.probe = probe
        # The probe's variables come last, because they add to any PYTHONPATH or NODE_OPTIONS of the suite's.
        added = probe.variables({**environment, **spec.env}) if probe else {}
        self.agent = agent_for(spec.model_copy(update={"env": spec.env | added}), environment)
        self._resetter = Resetter(spec, self.agent, environment)
        self._served: list[Trial] = []
        self._runs_once = isinstance(spec, CommandSpec)

    async def prepare(self, *, fresh: bool, notes_callers: bool) -> str | None:
        """Why it is not ready, if it is not."""
        if notes_callers and self.probe:
            self.probe.ask_for_callers()
        if fresh:
            await self.agent.stop()
        if not self.agent.is_warm:
            self._served = []
        await self.agent.prepare()
        problem = await self._resetter.reset()
        if notes_callers and self.probe:
            # The calls that the agent made as it started are no part of the trial.
            self.probe.ask_for_callers()
        return problem

    @property
    def is_used(self) -> bool:
        """Whether a process that has met faults is still running."""
        return bool(self._served) and self.agent.is_warm

    def serve(self, trial: Trial) -> tuple[Trial, ...]:
        """Notes the trial. Returns the trials under faults that this process has served before it."""
        earlier = tuple(self._served)
        self._served += [trial] if trial.profile and not self._runs_once else []
        return earlier

    async def stacks(self) -> list[Any]:
        process = self.agent.process
        return (
            await self.probe.stacks(lambda: process.send_signal(signal.SIGURG))
            if self.probe and process
            else []
        )

    async def probe_problems(self) -> list[str]:
        """How the probe has failed. The agent is then started anew, so that later trials are not affected."""
        problems = self.probe.problems() if self.probe else []
        if self.probe and (problems or self._runs_once):
            await self.agent.stop()
            self.probe.forget_problems()
        return problems

    async def close(self) -> None:
        await self._resetter.close()
        await self.agent.close()
        if self.probe:
            self.probe.close()


class AgentPool:
    def __init__(
        self,
        suite: Suite,
        proxy: ProxyClient,
        roots: Path,
        most: int,
        defaults: Mapping[str, str],
        functions: Mapping[str, "Function"] | None,
    ) -> None:
        self.lanes = most
        self.fork_server: ForkServer | None = None
        self.uses_forks = False
        self._suite = suite
        self._proxy = proxy
        self._roots = roots
        self._defaults = defaults
        self._functions = functions
        """Those that the probe routes. None if the agent gets no probe."""
        self._all: list[AgentInstance] = []
        self._idle: list[AgentInstance] = []
        self._room = asyncio.Semaphore(most)
        self._cores = Cores()
        self._has_main_lane = True
        self._write_block: TrialSpec | None = None

    async def start(self, count: int, *, watched: bool, forks: bool = False) -> tuple[ExchangeRecord, ...]:
        """All at once and before any trial, so that no start-up slows a trial that is being timed."""
        self._idle = [await self._add() for _ in range(count)]
        lane = self._idle[0].lane
        if watched:
            trial_spec = TrialSpec(
                id="startup",
                seed=0,
                tools=self._suite.tools,
                lease_seconds=self._suite.agent.start_timeout + _LEASE_MARGIN,
            )
            await self._proxy.begin_trial(lane, trial_spec)
        async with together() as tasks:
            for instance in self._idle:
                tasks.create_task(instance.agent.prepare())
            if forks:
                await self._start_fork_server(self._idle[0])
        return (await self._proxy.end_trial(lane)).exchanges if watched else ()

    async def _start_fork_server(self, instance: AgentInstance) -> None:
        if instance.probe and (launch := instance.agent.launch):
            own = (instance.lane.proxy_url, "{port}")
            varying = [
                name for name, value in launch.environment.items() if any(each in value for each in own)
            ]
            self.fork_server = await ForkServer.start(launch, varying, self._suite.agent.start_timeout)

    @property
    def head_start(self) -> float:
        return max(each.agent.head_start for each in self._all)

    def add_lanes(self, count: int) -> None:
        self.lanes += count
        for _ in range(count):
            self._room.release()

    @property
    def used_agents(self) -> int:
        return sum(instance.is_used for instance in self._all)

    async def block_writes(self, source: ReplySource) -> None:
        lease = self._suite.agent.timeout * 3 + _LEASE_MARGIN
        self._write_block = TrialSpec(
            id="write-block", seed=0, tools=self._suite.tools, source=source, lease_seconds=lease
        )
        for instance in self._all:
            await self._hold_writes(instance)

    @asynccontextmanager
    async def borrow(self, trial: Trial) -> AsyncIterator[tuple[AgentInstance, str | None]]:
        """A prepared instance, and why it is not ready if it is not.

        Of the trials with `busy_seconds`, no more work at once than there are cores. One that outlasts that time
        is only waiting, and gives its core up.
        """
        core = nullcontext(lambda: None) if trial.busy_seconds is None else self._cores.take()
        async with core as give_up_core, self._room:
            instance = self._take_idle(apart=trial.apart and self.lanes > 1) or await self._add()
            try:
                instance.agent.forks = self.fork_server if self.uses_forks else None
                problem = await instance.prepare(fresh=trial.fresh, notes_callers=trial.notes_callers)
                asyncio.get_running_loop().call_later(trial.busy_seconds or 0, give_up_core)
                yield instance, problem
                if trial.apart and sum(each.agent.is_warm for each in self._all) > self.lanes:
                    await instance.agent.stop()
            finally:
                self._idle.insert(len(self._idle) if instance.agent.is_warm else 0, instance)

    async def close(self) -> None:
        async with together() as tasks:
            for instance in self._all:
                tasks.create_task(instance.close())
        if self.fork_server:
            await self.fork_server.close()
        for instance in self._all if self._write_block else ():
            with suppress(ProxyError):
                await self._proxy.set_write_block(instance.lane, None)

    def _take_idle(self, *, apart: bool) -> AgentInstance | None:
        # The one that was used last is the likeliest to be running, and those that have stopped come first.
        choice = [each for each in self._idle if not each.is_used] if apart else self._idle[-1:]
        if not choice:
            return None
        self._idle.remove(choice[0])
        return choice[0]

    async def _add(self) -> AgentInstance:
        is_first, self._has_main_lane = self._has_main_lane, False
        lane = self._proxy.main_lane if is_first else await self._proxy.open_lane()
        environment = {
            **self._defaults,
            **os.environ,
            **agent_variables(lane.proxy_url, self._roots, os.environ),
        }
        probe = None
        if self._functions is not None:
            probe = Probe(lane.proxy_url, self._roots, self._suite.agent.cwd, gives_stacks=True)
            probe.route(self._functions)
        self._all.append(instance := AgentInstance(self._suite.agent, lane, environment, probe))
        if self._write_block:
            await self._hold_writes(instance)
        return instance

    async def _hold_writes(self, instance: AgentInstance) -> None:
        if instance.probe:
            instance.probe.hold_tools()
        await self._proxy.set_write_block(instance.lane, self._write_block)
