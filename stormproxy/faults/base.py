"""What a fault is: its parameters, and one method that turns the backend's steps into the agent's."""

import random
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from stormproxy.dialects import Call
from stormproxy.documents import Section
from stormproxy.wire.messages import Steps
from stormproxy.wire.pump import pause


@dataclass(eq=False)
class Shot:
    """One firing of one rule at one call. It counts only once it has reached the agent."""

    fault: "Fault"
    rule: str
    call: Call
    random: random.Random
    effect: str | None = None
    delivered: bool = False
    declined: str | None = None
    pausing: bool = False

    def strike(self, effect: str) -> None:
        """Say that the next step carries the fault. It is delivered when that step is sent."""
        self.effect = self.effect or effect

    def decline(self, reason: str) -> None:
        """Say why the fault has no meaning for this exchange."""
        self.declined = reason

    async def delay(self, seconds: float, effect: str) -> None:
        """Pause, where the pause is itself the fault. It is delivered as it begins."""
        if seconds > 0:
            self.strike(effect)
            self.pausing = True
            await pause(seconds)
            self.pausing = False


class Fault(Section):
    """Subclasses' docstrings, and those of their fields, are the fault reference."""

    name: ClassVar[str]
    family: ClassVar[str]
    stacks: ClassVar[bool] = False
    """Applies beside other faults, where otherwise the first rule that fires wins."""
    calls_backend: ClassVar[bool] = True
    """The backend gets the request, and may act on it."""

    def unfit(self, call: Call) -> str | None:
        """Why the fault has no meaning for this call, if that is plain from the request."""
        return None

    @abstractmethod
    def apply(self, shot: Shot, backend: Steps) -> Steps:
        """Yield a head, data and one ending. The backend is called when `backend` is first read."""


def needs_stream(call: Call) -> str | None:
    return "the reply is not streamed" if call.stream is False else None
