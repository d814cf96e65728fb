"""Sends a clean prompt to an agent that has just been through faults, to see whether it has recovered."""

import asyncio
import time
from dataclasses import dataclass

from stormproxy.agents import Answer
from stormproxy.history import History
from stormproxy.rules.profile import Profile
from stormproxy.scenarios.base import AgentSession, ScriptResult


@dataclass(frozen=True)
class AfterFaults:
    """Each round asks under the faults, and then cleanly. Only the last clean prompt is judged."""

    prompt: str
    baseline: History
    rounds: int
    patience: float = 0
    """How many seconds the agent has to recover, as one does whose circuit breaker has opened."""

    async def play(self, session: AgentSession, profile: Profile | None) -> ScriptResult:
        for done in range(1, self.rounds + 1):
            faulted, _ = await self._ask(session, profile)
            if faulted.ended == "hung" or (done == 1 and not any(each.faults for each in session.exchanges)):
                why = "hung under the fault" if faulted.ended == "hung" else "never met the fault"
                return ScriptResult(
                    Answer("not_run", error=f"The agent {why}, so its recovery was not tested."), 0
                )
            answer, seconds = await self._ask(session, None)
            if self._is_broken(answer, session):
                break
        deadline, wait = time.monotonic() + self.patience, 1.0
        # An agent that hung has been ended, so there is nothing left to recover.
        while answer.ended != "hung" and self._is_broken(answer, session) and time.monotonic() < deadline:
            await asyncio.sleep(min(wait := wait * 2, deadline - time.monotonic()))
            answer, seconds = await self._ask(session, None)
        return ScriptResult(answer, seconds, {"after_faults": done})

    async def _ask(self, session: AgentSession, profile: Profile | None) -> tuple[Answer, float]:
        session.forget_traffic()
        async with session.under(profile):
            return await session.ask(self.prompt)

    def _is_broken(self, answer: Answer, session: AgentSession) -> bool:
        usual = self.baseline.answer
        fell_short = len(History(session.exchanges).calls) < len(History(self.baseline.exchanges).calls)
        return usual is not None and (
            answer.ended != usual.ended or (fell_short and answer.text != usual.text)
        )
