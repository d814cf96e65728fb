"""What a driver asks of a lane for one trial."""

from pydantic import PositiveFloat

from stormproxy.documents import Section
from stormproxy.rules.matching import Tool
from stormproxy.rules.profile import Profile


class TrialOrder(Section):
    id: str
    seed: int
    profiles: tuple[Profile, ...] = ()
    tools: dict[str, Tool] = {}  # noqa: RUF012 (pydantic copies defaults)
    secrets: tuple[str, ...] = ()
    """Values that the suite gives the agent, which the proxy could not otherwise know for secrets."""
    lease_seconds: PositiveFloat
    """The trial lapses after this long, in case the driver is killed."""
