"""How a proxy is to be run."""

from dataclasses import dataclass
from pathlib import Path

from stormproxy.network.addresses import ANY_PORT, Address, Origin
from stormproxy.rules.profile import Profile


@dataclass(frozen=True)
class Settings:
    seed: int
    profiles: tuple[Profile, ...] = ()
    listen: Address = ANY_PORT
    control: Address = ANY_PORT
    reverse: tuple[tuple[Address, Origin], ...] = ()
    state_dir: Path | None = None
    upstream_ca: Path | None = None
    record: Path | bool = True
    """A file, or True for a new one in the state folder."""
    replay: Path | None = None
    paced: bool = False
    volatile: tuple[str, ...] = ()
