"""Decides, call by call, which rules fire."""

from collections.abc import Iterable
from dataclasses import dataclass

from stormproxy.core.text import excerpt
from stormproxy.dialects import ApiCall, ModelDialect
from stormproxy.faults import Firing
from stormproxy.faults.outputs import ResultFault
from stormproxy.rules.conversations import UNKNOWN, Conversations
from stormproxy.rules.counting import RuleCounter
from stormproxy.rules.local_tools import LocalTools
from stormproxy.rules.profile import Profile, Rule
from stormproxy.rules.scope import Scope
from stormproxy.rules.unseen_tools import UnseenTools


@dataclass(frozen=True, slots=True)
class Placement:
    """Where a call stands with the scopes in force."""

    in_scope: bool | None = None
    """None if there is no scope."""
    spared_by: frozenset[str] = frozenset()
    """The names of the rules that may not fire on it."""
    conversation: str | None = None
    """For a call to a model, its conversation, if a scope samples those."""


_UNSCOPED = Placement()


class Schedule:
    """The rules of some profiles, from the moment when they are applied."""

    def __init__(
        self,
        profiles: Iterable[Profile],
        seed: int,
        now: float,
        trial: str = "",
        *,
        scope: Scope | None = None,
        conversations: Conversations | None = None,
    ) -> None:
        """`scope` limits every rule. `conversations` holds what was learned under the schedules before this one."""
        rules: dict[str, Rule] = {}
        self._scope = scope
        self._profile_scopes: dict[str, Scope] = {}
        """By the rule's name."""
        for profile in profiles:
            for name, rule in profile.named_rules().items():
                name = f"{profile.name}#{name}" if name in rules else name
                rules[name] = rule
                if profile.scope:
                    self._profile_scopes[name] = profile.scope
        is_sampled = any(
            each and each.samples_conversations for each in (scope, *self._profile_scopes.values())
        )
        self.conversations = (conversations or Conversations()) if is_sampled else None
        self._counters = [RuleCounter(name, rule, (seed, trial), now) for name, rule in rules.items()]
        self._local = {counter: LocalTools(counter, in_trial=bool(trial)) for counter in self._counters}
        self.follows_tools = any(local.traffic for local in self._local.values())
        """Whether any rule learns from `note_reply`."""
        self._unseen_tools = UnseenTools()
        self.rule_stats = {counter.name: counter.stats for counter in self._counters}

    def resume(self, earlier: "Schedule") -> None:
        """Carry over the clocks and counts of rules that `earlier` had too, so that a past outage does not repeat."""
        known = {counter.name: counter for counter in earlier._counters}
        for at, counter in enumerate(self._counters):
            if (same := known.get(counter.name)) and same.rule == counter.rule:
                self._counters[at], self._local[same] = same, earlier._local[same]
                self.rule_stats[same.name] = same.stats

    def halt(self) -> None:
        """Stop every rule from firing. The rules' statistics are kept."""
        self._counters = []

    def place(self, call: ApiCall, parent: ApiCall | None = None) -> Placement:
        if not (self._scope or self._profile_scopes):
            return _UNSCOPED
        candidates = self.conversations.candidates(call, parent) if self.conversations else frozenset()
        conversation = None
        if self.conversations and call.conversation is not None:
            conversation = next(iter(candidates)) if len(candidates) == 1 else UNKNOWN
        if self._scope and not self._scope.covers(call, parent, candidates):
            return Placement(False, frozenset(self.rule_stats), conversation)
        own = self._profile_scopes
        spared_by = frozenset(name for name in own if not own[name].covers(call, parent, candidates))
        return Placement(bool(self._scope) or len(spared_by) < len(own), spared_by, conversation)

    def fire(
        self, call: ApiCall, now: float, parent: ApiCall | None = None, placement: Placement | None = None
    ) -> list[Firing]:
        """The firings for this call, in the rules' order. One whose fault cannot apply is marked as declined."""
        firings: list[Firing] = []
        spared_by = (placement or self.place(call, parent)).spared_by
        for tool in self._unseen_tools.shown_by(call) if self._counters else ():
            for counter in self._counters:
                if not counter.stats.matched and counter.rule.match.may_be_meant_for(tool):
                    counter.stats.unseen_tool = excerpt(tool, 60)
        for counter in self._counters:
            rule, local = counter.rule, self._local[counter]
            if counter.name in spared_by:
                counter.stats.out_of_scope += rule.match.holds(call)
                continue
            # A tool call and the requests that it makes are one call, which a rule meets only once.
            if (
                parent
                and rule.match.holds(parent)
                and not rule.fault.unfit(parent)
                and counter.name not in self.place(parent).spared_by
            ):
                continue
            if _edits_results(rule, call):
                taken = {firing.result for firing in firings}
                fired = [
                    firing
                    for firing in local.fire(call, now)
                    if firing.result is None or firing.result not in taken
                ]
            elif rule.match.holds(call):
                local.note_traffic(call, now)
                fired = _fire(counter, call, now, won=any(firing.wins for firing in firings))
            else:
                continue
            counter.stats.fired += sum(not firing.is_bystander for firing in fired)
            firings += fired
        return firings

    def note_reply(self, call: ApiCall, text: str) -> None:
        """Learn what a tool told the agent, to know it again in the next request to the model."""
        for local in self._local.values():
            if local.traffic:
                local.traffic.note_reply(call, text)

    def edits_of_results(self, call: ApiCall, now: float) -> list[Firing]:
        """The edits that `fire` will make in this call's tool results, for a backend that is sent those in advance."""
        firings: dict[int | None, Firing] = {}
        spared_by = self.place(call).spared_by
        for counter in self._counters:
            if _edits_results(counter.rule, call) and counter.name not in spared_by:
                local = self._local[counter]
                had_traffic = local.has_new_traffic
                firings = {firing.result: firing for firing in local.fire(call, now)} | firings
                local.has_new_traffic = had_traffic
        return list(firings.values())


def _edits_results(rule: Rule, call: ApiCall) -> bool:
    fault = rule.fault
    asked = isinstance(fault, ResultFault) and (rule.match.is_about_tools or not fault.needs_tool_name)
    return asked and isinstance(call.dialect, ModelDialect)


def _fire(counter: RuleCounter, call: ApiCall, now: float, *, won: bool) -> list[Firing]:
    fault = counter.rule.fault
    number, fires = counter.count(now)
    if not (fires or fault.holds_over(call, counter.memory)) or (won and not fault.stacks):
        return []
    firing = counter.firing(call, number)
    firing.declined = fault.unfit(call)
    if not firing.declined:
        fault.arm(firing, now)
    return [firing]
