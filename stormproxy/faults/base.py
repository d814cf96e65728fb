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
    """One application of a rule to one call. It counts as delivered only when its effect reaches the agent."""

    fault: "Fault"
    rule: str
    call: ApiCall
    random: random.Random
    memory: Memory = field(default_factory=dict)
    state: Any = None
    """Anything that the fault's `arm` method stores for its `apply` method."""
    result: int | None = None
    """The index of the tool result that the fault edits in the request. If None, it acts on the response."""
    target: str | None = None
    """The name of the tool whose result it edited."""
    is_bystander: bool = False
    """The fault sees the call but does not make it fail, as with a call within a rate limit's budget."""
    canary: str | None = None
    send_after: float | None = None
    """The backend is to get the request this many seconds after the agent's exchange has ended."""
    effect: str | None = None
    delivered: bool = False
    declined: str | None = None
    pausing: bool = False
    is_released: bool = False
    """The rule has been withdrawn, so this firing must cause no further delay."""

    @property
    def wins(self) -> bool:
        """Whether this firing keeps later rules from firing on the same call."""
        return not (self.fault.stacks or self.declined or self.is_bystander or self.result is not None)

    def strike(self, effect: str) -> None:
        """Say that the next step carries the fault. It is delivered when that step is sent."""
        self.effect = self.effect or effect

    def decline(self, reason: str) -> None:
        """Say why the fault has no meaning for this exchange."""
        self.declined = reason

    async def delay(self, seconds: float, effect: str) -> None:
        """Wait, for a fault that is a delay. The fault counts as delivered when the wait begins."""
        if seconds > 0 and not self.is_released:
            self.strike(effect)
            self.pausing = True
            await pause(seconds)
            self.pausing = False


class Fault(ConfigModel):
    """The base of all faults. The docstrings of subclasses and their fields are published as the fault reference."""

    name: ClassVar[str]
    family: ClassVar[str] = "other"
    stacks: ClassVar[bool] = False
    """The fault can apply together with others. Otherwise only the first rule that fires is applied."""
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
        """This is called when the rule fires, in the order in which requests arrive."""

    def charge(self, shot: Firing, tokens: int) -> None:
        """This is called when the backend has reported how many tokens the call used."""

    @abstractmethod
    def apply(self, shot: Firing, backend: Steps) -> Steps:
        """Yield a head, data and one ending. The backend is called when `backend` is first read."""


def needs_stream(call: ApiCall) -> str | None:
    return "the reply is not streamed" if call.stream is False else None


def needs_llm(call: ApiCall) -> str | None:
    return "the call is not to a model" if isinstance(call.dialect, ToolDialect) else None


def needs_http(call: ApiCall) -> str | None:
    return None if call.dialect.is_http else "the call is not made over HTTP"


def needs_bytes(call: ApiCall) -> str | None:
    return None if call.dialect.has_bytes else "a function's result is not sent as bytes"
