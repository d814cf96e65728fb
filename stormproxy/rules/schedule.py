"""Decides, call by call, which rules fire."""

from collections.abc import Iterable
from dataclasses import dataclass

from stormproxy.dialects import Call
from stormproxy.faults import Shot
from stormproxy.rules.profile import Profile, Rule
from stormproxy.seeds import generator
from stormproxy.text import plural


@dataclass
class Tally:
    """How far one rule has got."""

    rule: str
    fault: str
    matched: int = 0
    fired: int = 0
    delivered: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        counts = (self.matched + other.matched, self.fired + other.fired, self.delivered + other.delivered)
        return Tally(self.rule, self.fault, *counts)

    def shortfall(self) -> str:
        """Why a rule delivered nothing."""
        if self.fired:
            why = f"fired {plural(self.fired, 'time')} but was never delivered; the session says why"
        elif self.matched:
            why = f"never fired, in {plural(self.matched, 'matching request')}"
        else:
            why = "never fired: no request matched it"
        return f"Rule {self.rule} ({self.fault}) {why}."


class Schedule:
    """The rules of some profiles, from the moment when they are applied."""

    def __init__(self, profiles: Iterable[Profile], seed: int, now: float, trial: str = "") -> None:
        self._seed = seed
        self._trial = trial
        self._applied = now
        self._rules: dict[str, Rule] = {}
        for profile in profiles:
            for name, rule in profile.named_rules().items():
                self._rules[f"{profile.name}#{name}" if name in self._rules else name] = rule
        self.tallies = {name: Tally(name, rule.kind) for name, rule in self._rules.items()}

    def fire(self, call: Call, now: float) -> list[Shot]:
        """The rules that fire, in order. Those that cannot apply come back declined."""
        shots = []
        won = False
        for name, rule in self._rules.items():
            if not rule.match.holds(call):
                continue
            tally = self.tallies[name]
            tally.matched += 1
            random = generator(self._seed, self._trial, name, tally.matched)
            if not rule.when.holds(tally.matched, now - self._applied, random.random()):
                continue
            if won and not rule.fault.stacks:
                continue
            shot = Shot(rule.fault, name, call, random, declined=rule.fault.unfit(call))
            won = won or not (rule.fault.stacks or shot.declined)
            tally.fired += 1
            shots.append(shot)
        return shots
