"""One trial's use of a copy of the agent."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from stormproxy.agents import Answer, Question
from stormproxy.agents.stacks import stack_of_crash, stack_of_hang
from stormproxy.core.errors import ProxyError
from stormproxy.engine.pool import AgentInstance
from stormproxy.engine.proxy_client import ProxyClient, Traffic
from stormproxy.rules.profile import Profile
from stormproxy.rules.trials import TrialSpec
from stormproxy.session.records import ExchangeRecord, Turn
from stormproxy.suites.agents import AgentSpec, CommandSpec

_LONGEST_WAIT = 10
_LEASE_MARGIN = _LONGEST_WAIT + 15
_QUIET_SECONDS = 2
# A model that plays the user takes its time too.
_SECONDS_PER_USER_TURN = 120


class TrialContext:
    def __init__(
        self, proxy: ProxyClient, instance: AgentInstance, spec: AgentSpec, trial_spec: TrialSpec
    ) -> None:
        self.traffic = Traffic()
        self._proxy = proxy
        self._instance = instance
        self._spec = spec
        self._trial_spec = trial_spec
        self._session_id = str(uuid.uuid4())
        self._has_hung = False

    @property
    def exchanges(self) -> tuple[ExchangeRecord, ...]:
        return self.traffic.exchanges

    def forget_traffic(self) -> None:
        self.traffic = Traffic(problems=self.traffic.problems)

    @asynccontextmanager
    async def under(self, profile: Profile | None, turns: int = 1) -> AsyncIterator[None]:
        lane, lease = self._instance.lane, turns * self._spec.timeout + (turns - 1) * _SECONDS_PER_USER_TURN
        terms = {"profiles": (profile,) if profile else (), "lease_seconds": lease + _LEASE_MARGIN}
        await self._proxy.begin_trial(lane, self._trial_spec.model_copy(update=terms))
        try:
            yield
        except BaseException:
            with suppress(ProxyError):
                await self._proxy.end_trial(lane)
            raise
        # A command's processes end with its answer, and an agent that hung is ended or waited for below.
        may_go_on = profile and not (self._has_hung or isinstance(self._spec, CommandSpec))
        patience = min(self._spec.timeout, _LONGEST_WAIT) if may_go_on else 0
        old, new = self.traffic, await self._proxy.end_trial(lane, patience)
        self.traffic = Traffic(
            old.exchanges + new.exchanges, old.rule_stats + new.rule_stats, old.problems + new.problems
        )
        if self._has_hung and not self._spec.is_ours_to_start:
            await self._wait_for_quiet()

    async def ask(self, prompt: str, earlier: Sequence[Turn] = ()) -> tuple[Answer, float]:
        question = Question.after(
            earlier, prompt, self._session_id, transcript=self._spec.history == "transcript"
        )
        # A command's imports are part of its answer's time, even where a fork server has done them.
        head_start = self._instance.agent.head_start
        started = time.monotonic() - head_start
        asking = asyncio.create_task(self._instance.agent.ask(question))
        try:
            if (await asyncio.wait([asking], timeout=self._spec.timeout - head_start))[0]:
                answer = asking.result()
            else:
                # The stack is read before the task is cancelled, because that ends the agent.
                answer = Answer("hung", stack=stack_of_hang(await self._instance.stacks(), self._spec.cwd))
                self._has_hung = True
        finally:
            asking.cancel()
            await asyncio.wait([asking])
        if answer.ended == "crashed":
            output = (answer.error or "").partition("\n")[2]
            answer = replace(answer, stack=stack_of_crash(output, self._spec.cwd))
        return answer, min(time.monotonic() - started, self._spec.timeout)

    async def _wait_for_quiet(self) -> None:
        """An agent that we cannot restart is still at work, and its calls would count in the next trial."""
        deadline = time.monotonic() + self._spec.timeout
        await asyncio.sleep(_QUIET_SECONDS)
        while (
            time.monotonic() < deadline
            and await self._proxy.quiet_seconds(self._instance.lane) < _QUIET_SECONDS
        ):
            await asyncio.sleep(0.2)
