"""What the engine sends to the proxy to begin a trial."""

from typing import Literal

from pydantic import PositiveFloat

from stormproxy.config.documents import ConfigModel
from stormproxy.rules.matching import Tool
from stormproxy.rules.profile import Profile

type EditedTurnPolicy = Literal["always", "until_fault", "never"]
"""When a model's recorded turn is served although the prompt, the tools, the model or its parameters differ."""


class ReplySource(ConfigModel):
    """Where replies come from, in place of the backends."""

    cassette: str
    live: Literal["none", "reads", "all"]
    """Which requests go to the real backend when the cassette lacks them."""
    learns: bool = False
    edited_turns: EditedTurnPolicy | None = None
    """Set when a finding's file is replayed, where the agent may have been edited since the recording."""
    max_tokens: int | None = None
    """The most that the trial's new calls to a model may use."""


class TrialSpec(ConfigModel):
    id: str
    seed_key: str | None = None
    """The trial's random choices depend on this key and the seed. By default the key is the trial's id."""
    source: ReplySource | None = None
    seed: int
    profiles: tuple[Profile, ...] = ()
    tools: dict[str, Tool] = {}  # noqa: RUF012 (pydantic copies defaults)
    secrets: tuple[str, ...] = ()
    """Secrets that the suite gives the agent, and that the proxy might not recognise by itself."""
    lease_seconds: PositiveFloat
    """The trial's rules lapse after this long, in case the engine is killed."""
