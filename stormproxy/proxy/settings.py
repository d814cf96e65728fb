"""How a proxy is to be run."""

from dataclasses import dataclass, field
from pathlib import Path

from stormproxy.network.addresses import ANY_PORT, Address, Origin
from stormproxy.redaction.redactor import RedactionSettings


@dataclass(frozen=True)
class Settings:
    seed: int
    profiles: tuple[Path, ...] = ()
    listen: Address = ANY_PORT
    control: Address = ANY_PORT
    reverse: tuple[tuple[Address, Origin], ...] = ()
    transparent: bool = False
    intercept: tuple[str, ...] = ()
    """Globs for hosts. With none, every host is intercepted."""
    credentials: str | None = None
    control_token: str | None = None
    state_dir: Path | None = None
    upstream_ca: Path | None = None
    export_ca: Path | None = None
    record: Path | bool = True
    """A file, or True for a new one in the state folder."""
    replica: str | None = None
    disk_budget: int | None = None
    bodies: bool = True
    probes: bool = False
    """The proxy starts a command, and gives it the probe."""
    redaction: RedactionSettings = field(default_factory=RedactionSettings)
    replay: Path | None = None
    paced: bool = False
    volatile: tuple[str, ...] = ()
    otlp: str | None = None
    """The whole URL to which spans are posted."""
    otlp_bodies: bool = False
    marks_injected: bool = False
    drain_seconds: float = 0
