"""What `stormproxy gameday` sends to each proxy, which then keeps the timetable itself."""

from typing import Annotated

from pydantic import Field

from stormproxy.config.documents import ConfigModel
from stormproxy.rules.profile import Profile
from stormproxy.rules.scope import Scope

LEASE_SECONDS = 3.0
"""A proxy ends a game day if it has not heard from `gameday` for this long."""
LEAD_SECONDS = 1.0
"""The first stage begins this long after the order to start, so that the order can still be taken back."""
HUNG_AFTER = 30.0
LONGEST_STAGE = 24 * 3600
LONGEST_WINDOW = 3600


class TimedStage(ConfigModel):
    seconds: Annotated[float, Field(gt=0, le=LONGEST_STAGE)]
    profiles: tuple[Profile, ...] = ()


class Timetable(ConfigModel):
    seed: int
    scope: Scope | None = None
    stages: Annotated[tuple[TimedStage, ...], Field(min_length=1)]
    windows: tuple[Annotated[float, Field(gt=0, le=LONGEST_WINDOW)], ...] = ()
    """For each of these lengths in seconds, the proxy reports how many of the latest calls failed."""
    hung_after: Annotated[float, Field(gt=0)] = HUNG_AFTER
