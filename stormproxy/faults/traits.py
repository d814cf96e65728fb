"""What a fault says about itself, so that the judge and the hunt need no list of fault names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

MOST_STEPS = 100
"""An agent that follows a stuck model for more steps than this is taken to have no limit."""


class Impact(StrEnum):
    """What a fault does to the reply."""

    DELAY = "delay"
    """The same bytes come later."""
    ERROR = "error"
    """The call fails, by its status, its body or its connection."""
    NO_CONNECTION = "no_connection"
    """The call fails in a way that tells the client that the request never left."""
    LATE_EFFECT = "late_effect"
    """The call fails, and the backend acts on it afterwards."""
    CORRUPTION = "corruption"
    """The reply looks like a success, but its content is lost or wrong."""
    MALFORMED = "malformed"
    """All the content is there, but a parser rejects it."""
    VARIATION = "variation"
    """The reply is valid and loses nothing, but differs from the backend's."""
    STAND_IN = "stand_in"
    """The reply is one that the user wrote, and may be a good one."""
    WRONG_VALUE = "wrong_value"
    """The reply is valid and plausible, but a value in it is wrong."""
    LOOP = "loop"
    """The model's reply is valid, and leads the agent round in a circle."""


@dataclass(frozen=True)
class Traits:
    impact: Impact | None = None
    """If this is None, the impact is worked out by comparing the backend's reply with the one that the agent got."""
    advice: str = (
        "Catch the failed call. Retry a few times with backoff, then tell the user what could not be done."
    )
    """How to fix an agent that fails under this fault."""
    hunt: Mapping[str, Any] | None = field(default_factory=dict)
    """The parameters with which a hunt tries it. None keeps it out of hunts."""
    rank: int | None = None
    """A hunt tries ranked faults first, from the lowest. Only ranked faults are tried as the second of a pair."""
    waits: bool = False
    """In a hunt, the fault keeps the agent waiting until the agent gives up."""
    alone: bool = False
    """A hunt tries it only once at a call: neither persistently, nor as one of a pair."""
    variants: tuple[Mapping[str, Any], ...] = ()
    """More parameters for a hunt to try, each alone, wherever they leave the agent another part of a model's reply."""
    field_parameter: str | None = None
    """The parameter that names a field. A hunt tries the fault on each field whose value reaches a write."""


CHECK_THE_FINISH = (
    "Use a reply only if it ended with the finish reason that you expect. Otherwise try again, or say so."
)
CHECK_THE_CALL = (
    "Check a tool call's name and arguments before running it, and tell the model what was wrong."
)
CHECK_THE_BODY = "Status 200 proves little. Check the body's shape, and treat a surprise as a failed call."
RENEW_THE_CREDENTIAL = (
    "Catch the rejection, and do not retry it as it is. Renew the credential once, or tell the user."
)
