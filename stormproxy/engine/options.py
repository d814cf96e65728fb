"""The settings that every kind of run shares."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from stormproxy.network.addresses import DEFAULT_CONTROL, DEFAULT_LISTEN, Address
from stormproxy.suites.steps import StepScenario
from stormproxy.suites.suite import Suite

_MOST_LANES = 4


@dataclass(frozen=True)
class ProxyOptions:
    """Where the proxy is, or is to be."""

    listen: Address = DEFAULT_LISTEN
    control: Address = DEFAULT_CONTROL
    state_dir: Path | None = None
    upstream_ca: Path | None = None


@dataclass(frozen=True)
class EngineOptions:
    seed: int
    out: Path
    concurrency: int | None = None
    proxy: ProxyOptions = field(default_factory=ProxyOptions)
    start_services: bool = False
    probes: bool = True
    max_live_tokens: int | None = None
    suite_flags: tuple[str, ...] = ()
    """The options that name the suite, for the command that replays a finding."""
    notes: tuple[str, ...] = ()


def lanes_for(suite: Suite, asked: int | None, usual: int | None = None) -> int:
    # Step scenarios share their services' state.
    has_steps = any(isinstance(each, StepScenario) for each in suite.every_scenario)
    if has_steps or not suite.agent.can_have_copies or suite.agent.shares_its_state:
        return 1
    # FlakeStorm ignores its `concurrency`, whose default of ten would crowd a small machine into false alarms.
    usual = usual or min(os.cpu_count() or 1, _MOST_LANES)
    written = suite.advanced.concurrency or usual
    return asked or (min(written, usual) if suite.is_flakestorm else written)
