"""What a fault is: its parameters, and one method that turns the backend's steps into the agent's."""

import random
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

from stormproxy.config.documents import ConfigModel
from stormproxy.dialects import ApiCall, ToolDialect
from stormproxy.faults.traits import Traits
from stormproxy.wire.messages import Steps
from stormproxy.wire.pump import pause

type Memory = dict[Any, Any]
"""What a fault keeps between the firings of one rule."""


@dataclass(eq=False)
class Firing:
    """One firing of one rule at one call. It counts only once it has reached the agent."""

    fault: "Fault"
    rule: str
    call: ApiCall
    random: random.Random
    memory: Memory = field(default_factory=dict)
    state: Any = None
    """What `arm` decided."""
    result: int | None = None
    """Which of the request's tool results it edits, in place of the response."""
    target: str | None = None
    """The name of the tool whose result it edited."""
    is_bystander: bool = False
    """It takes part, but no fault is due: a call within its budget."""
    canary: str | None = None
    effect: str | None = None
    delivered: bool = False
    declined: str | None = None
    pausing: bool = False
    is_released: bool = False
    """Its rule was withdrawn, so it causes no further delay."""

    @property
    def wins(self) -> bool:
        """Whether it keeps later rules from firing."""
        return not (self.fault.stacks or self.declined or self.is_bystander or self.result is not None)

    def strike(self, effect: str) -> None:
        """Say that the next step carries the fault. It is delivered when that step is sent."""
        self.effect = self.effect or effect

    def decline(self, reason: str) -> None:
        """Say why the fault has no meaning for this exchange."""
        self.declined = reason

    async def delay(self, seconds: float, effect: str) -> None:
        """Pause, where the pause is itself the fault. It is delivered as it begins."""
        if seconds > 0 and not self.is_released:
            self.strike(effect)
            self.pausing = True
            await pause(seconds)
            self.pausing = False


class Fault(ConfigModel):
    """Subclasses' docstrings, and those of their fields, are the fault reference."""

    name: ClassVar[str]
    family: ClassVar[str] = "other"
    stacks: ClassVar[bool] = False
    """Applies beside other faults, where otherwise the first rule that fires wins."""
    calls_backend: ClassVar[bool] = True
    """The backend gets the request, and may act on it."""
    traits: ClassVar[Traits] = Traits()

    def unfit(self, call: ApiCall) -> str | None:
        """Why the fault has no meaning for this call, if that is plain from the request."""
        return None

    def holds_over(self, call: ApiCall, memory: Memory) -> bool:
        """Whether an earlier firing still applies to this call, whatever the rule's `when` says."""
        return False

    def arm(self, shot: Firing, now: float) -> None:
        """Called as the rule fires, in the order in which requests arrive."""

    def charge(self, shot: Firing, tokens: int) -> None:
        """Called when the backend has said what the call cost."""

    @abstractmethod
    def apply(self, shot: Firing, backend: Steps) -> Steps:
        """Yield a head, data and one ending. The backend is called when `backend` is first read."""


def needs_stream(call: ApiCall) -> str | None:
    return "the reply is not streamed" if call.stream is False else None


def needs_llm(call: ApiCall) -> str | None:
    return "the call is not to a model" if isinstance(call.dialect, ToolDialect) else None
