"""A lane is a listener that carries one trial at a time, which is how traffic is told apart."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from stormproxy.proxy.exchange import Exchange
from stormproxy.redaction.field_rules import FieldRules
from stormproxy.replay.cassette import Playback
from stormproxy.rules.matching import Tool
from stormproxy.rules.schedule import Schedule
from stormproxy.session.records import ExchangeRecord


@dataclass(eq=False)
class RuleScope:
    """The rules in force, and the traffic that they have met: a trial, or a lane's time between trials."""

    schedule: Schedule
    trial: str | None = None
    tools: Mapping[str, Tool] = field(default_factory=dict)
    expires: float = float("inf")
    """When the rules lapse, so that an engine that was killed does not leave its faults switched on."""
    started: float = field(default_factory=time.monotonic)
    model_calls: int = 0
    open: set[Exchange] = field(default_factory=set)
    records: list[ExchangeRecord] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Failures of ours, or of the set-up, that make the trial inconclusive."""
    playback: Playback | None = None
    redact: FieldRules | None = None
    """The suite's redaction rules, which apply in addition to the proxy's own."""

    def halt(self) -> None:
        self.schedule.halt()
        for exchange in self.open:
            exchange.release()


@dataclass(eq=False)
class Lane:
    standing: RuleScope
    trial: RuleScope | None = None
    write_block: RuleScope | None = None
    """The scope that holds writes back between a hunt's trials."""
    last_request: float = 0.0

    @property
    def scope(self) -> RuleScope:
        if self.trial and time.monotonic() > self.trial.expires:
            self.trial.halt()
            self.trial = None
        if self.write_block and time.monotonic() > self.write_block.expires:
            self.write_block = None
        return self.trial or self.write_block or self.standing
