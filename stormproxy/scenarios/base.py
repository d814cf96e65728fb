"""The interface of a script, which plays one trial, and the result that it returns."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from stormproxy.agents import Answer
from stormproxy.rules.profile import Profile
from stormproxy.session.records import ExchangeRecord, Turn


class AgentSession(Protocol):
    def under(self, profile: Profile | None, turns: int = 1) -> AbstractAsyncContextManager[None]:
        """Within this context, the agent's traffic meets the profile's faults and is recorded."""

    @property
    def exchanges(self) -> tuple[ExchangeRecord, ...]:
        """Those of the contexts that have ended."""

    def forget_traffic(self) -> None:
        """Leave the traffic so far out of the trial."""

    async def ask(self, prompt: str, earlier: Sequence[Turn] = ()) -> tuple[Answer, float]: ...


@dataclass(frozen=True)
class ScriptResult:
    answer: Answer
    seconds: float
    details: dict[str, Any] = field(default_factory=dict)
    """Further fields of the answer's record."""
    warnings: tuple[str, ...] = ()

    def answer_fields(self) -> dict[str, Any]:
        answer = self.answer
        return {
            "text": answer.text,
            "error": answer.error,
            "truncated": answer.truncated or None,
            "stack": answer.stack and answer.stack.as_json(),
            **self.details,
        }


class Script(Protocol):
    async def play(self, session: AgentSession, profile: Profile | None) -> ScriptResult: ...


@dataclass(frozen=True)
class OnePrompt:
    prompt: str

    async def play(self, session: AgentSession, profile: Profile | None) -> ScriptResult:
        async with session.under(profile):
            return ScriptResult(*await session.ask(self.prompt))
