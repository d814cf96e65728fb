"""Counts each rule's calls, and makes its random choices."""

from dataclasses import dataclass

from stormproxy.core.seeds import generator
from stormproxy.core.text import plural
from stormproxy.dialects import ApiCall
from stormproxy.faults import Firing
from stormproxy.faults.base import Memory
from stormproxy.rules.profile import Rule
from stormproxy.rules.unseen_tools import ADVICE


@dataclass
class RuleStats:
    rule: str
    fault: str
    matched: int = 0
    fired: int = 0
    delivered: int = 0
    unseen_tool: str | None = None
    """A tool that the rule may be meant for, and that ran out of the proxy's sight."""
    out_of_scope: int = 0
    """Requests that it would have matched, but for a scope."""

    def __add__(self, other: "RuleStats") -> "RuleStats":
        counts = (self.matched + other.matched, self.fired + other.fired, self.delivered + other.delivered)
        unseen_tool, out_of_scope = (
            self.unseen_tool or other.unseen_tool,
            self.out_of_scope + other.out_of_scope,
        )
        return RuleStats(self.rule, self.fault, *counts, unseen_tool, out_of_scope)

    def shortfall(self) -> str:
        """Why a rule delivered nothing."""
        if self.fired:
            why = f"fired {plural(self.fired, 'time')} but was never delivered; the session says why"
        elif self.matched:
            why = f"never fired, in {plural(self.matched, 'matching request')}"
        elif self.out_of_scope:
            why = f"never fired: its scope left out {plural(self.out_of_scope, 'matching request')}"
        elif self.unseen_tool:
            why = f"never fired: the model got a result of {self.unseen_tool}, but its call never reached the proxy"
            return f"Rule {self.rule} ({self.fault}) {why}. {ADVICE}"
        else:
            why = "never fired: no request matched it"
        return f"Rule {self.rule} ({self.fault}) {why}."


class RuleCounter:
    def __init__(self, name: str, rule: Rule, origin: tuple[int, str], applied: float) -> None:
        self.name = name
        self.rule = rule
        self.stats = RuleStats(name, rule.kind)
        self.memory: Memory = {}
        self._origin = origin
        self._applied = applied

    def count(self, now: float) -> tuple[int, bool]:
        """Count a matching call. Returns its number, and whether the rule fires on it."""
        self.stats.matched += 1
        return self.stats.matched, self.would_fire(self.stats.matched, now)

    def would_fire(self, number: int, now: float) -> bool:
        when = self.rule.when
        draw = generator(*self._origin, self.name, number).random() if when.probability < 1 else 0
        return when.holds(number, now - self._applied, draw)

    def firing(self, call: ApiCall, number: int) -> Firing:
        source = generator(*self._origin, self.name, number, "fault")
        return Firing(self.rule.fault, self.name, call, source, self.memory)
