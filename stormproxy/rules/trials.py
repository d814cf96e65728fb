"""What a driver asks of a lane for one trial."""

from typing import Literal

from pydantic import PositiveFloat

from stormproxy.config.documents import ConfigModel
from stormproxy.rules.matching import Tool
from stormproxy.rules.profile import Profile


class ReplySource(ConfigModel):
    """Where replies come from, in place of the backends."""

    cassette: str
    live: Literal["none", "reads", "all"]
    """Which requests go to the real backend when the cassette lacks them."""
    learns: bool = False


class TrialSpec(ConfigModel):
    id: str
    seed_key: str | None = None
    """What its random choices are drawn from, beside the seed. By default, its id."""
    source: ReplySource | None = None
    seed: int
    profiles: tuple[Profile, ...] = ()
    tools: dict[str, Tool] = {}  # noqa: RUF012 (pydantic copies defaults)
    secrets: tuple[str, ...] = ()
    """Values that the suite gives the agent, which the proxy could not otherwise know for secrets."""
    lease_seconds: PositiveFloat
    """The trial lapses after this long, in case the driver is killed."""
