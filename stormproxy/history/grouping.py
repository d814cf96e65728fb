"""Sorts the exchanges of many users into conversations. docs/audit.md gives the rules in words."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

from stormproxy.core.errors import UserError
from stormproxy.history.chains import LONGEST_RETRY_WAIT, Chains, link_model_calls
from stormproxy.history.outlines import ModelOutline, Outline, ToolOutline
from stormproxy.history.placement import Placement, place_tool_calls
from stormproxy.redaction.markers import REDACTED
from stormproxy.session.records import ExchangeRecord
from stormproxy.session.tracing import trace_id_of
from stormproxy.wire.messages import header

# A trace in which more jobs than this begin is that of a whole process or batch, and not of one user.
_MOST_JOBS_IN_A_TRACE = 10


@dataclass(frozen=True)
class GroupBy:
    header: str | None = None
    """`traceparent`, or another header whose every value is one conversation. None lets traces be joined."""

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"auto|(traceparent)|header\s*:\s*([\w.-]+)", text.strip().lower())
        if not found:
            raise UserError(
                f"--group-by: '{text}' is not auto, traceparent or header:NAME. Write one of those."
            )
        return cls(found[1] or found[2])

    def key_of(self, exchange: ExchangeRecord) -> str | None:
        if self.header in (None, "traceparent"):
            return trace_id_of(exchange)
        value = header(exchange.request.headers, self.header or "")
        return None if value in ("", REDACTED) else value


@dataclass(eq=False)
class Conversation:
    id: str
    outlines: list[Outline]
    """In the order in which they began."""
    unplaced: list[ToolOutline] = field(default_factory=list)
    """Calls that may be its own, and that would matter to its verdict."""
    has_a_twin: bool = False
    """Another user's conversation looked the same, and a call failed in one of them, so they may be mixed up."""

    @property
    def model_calls(self) -> list[ModelOutline]:
        return [each for each in self.outlines if isinstance(each, ModelOutline)]


@dataclass
class Grouping:
    conversations: list[Conversation]
    unplaced: list[ToolOutline]


class _Groups:
    """Disjoint sets of outlines and keys."""

    def __init__(self) -> None:
        self._parents: dict[Hashable, Hashable] = {}

    def __contains__(self, member: Hashable) -> bool:
        return member in self._parents

    def of(self, member: Hashable) -> Hashable:
        while (parent := self._parents.setdefault(member, member)) is not member and parent != member:
            self._parents[member], member = self._parents[parent], parent
        return member

    def join(self, member: Hashable, other: Hashable) -> None:
        self._parents[self.of(member)] = self.of(other)


def group(outlines: Sequence[Outline], *, keys_are_whole: bool) -> Grouping:
    """`outlines` are in the order in which they began. With `keys_are_whole`, each key is one conversation."""
    if not keys_are_whole:
        _drop_useless_keys(outlines)
    parents = _parents_of(outlines)
    models = [each for each in outlines if isinstance(each, ModelOutline) and each not in parents]
    chains, groups = link_model_calls(models, keys_are_whole=keys_are_whole), _Groups()
    for model in models:
        groups.join(model, chains.before.get(model, model))
        groups.join(model.key or model, model)
    tools = [each for each in outlines if isinstance(each, ToolOutline) and each not in parents]
    loose = [each for each in tools if each.key not in groups]
    placement = place_tool_calls(models, loose, chains)
    for call in tools:
        if cause := placement.causes.get(call) or (call.key in groups and call.key):
            groups.join(call, cause)
    _clear_traced_suspects(placement, {each.key for each in tools if each.key in groups})
    _join_by_key(loose, groups, keys_are_whole=keys_are_whole, has_models=bool(models))
    _join_repeated_writes((each for each in loose if not (each in groups or each in placement.tied)), groups)
    members: defaultdict[Hashable, list[Outline]] = defaultdict(list)
    for each in outlines:
        if each in parents and parents[each] in groups:
            groups.join(each, parents[each])
        if each in groups:
            members[groups.of(each)].append(each)
    conversations = {root: Conversation(f"c{at}", own) for at, (root, own) in enumerate(members.items(), 1)}
    _mark_doubts(conversations, groups, chains, placement)
    return Grouping(list(conversations.values()), [each for each in loose if each not in groups])


def _drop_useless_keys(outlines: Sequence[Outline]) -> None:
    """A client that starts a trace for every call, or one trace for all, says nothing of who the call is for."""
    calls = [
        each
        for each in outlines
        if isinstance(each, ModelOutline | ToolOutline) and isinstance(each.key, str)
    ]
    models = [each for each in calls if isinstance(each, ModelOutline)]
    jobs = Counter(each.key for each in models if each.is_opening and each.requests and not each.failed)
    requests = {
        (each.key, each.digest if isinstance(each, ModelOutline) else each.identity) for each in calls
    }
    spans_calls = len(requests) > len({each.key for each in calls})
    # With one call for each conversation, a trace for each call is also a trace for each user.
    is_per_call = not spans_calls and not all(each.is_opening for each in models)
    for each in calls:
        if is_per_call or jobs[each.key] > _MOST_JOBS_IN_A_TRACE:
            each.key = None


def _parents_of(outlines: Sequence[Outline]) -> dict[Outline, Outline]:
    """The call to a stdio server or a function that made each request, where there is one."""
    wanted = {(each.process, each.parent) for each in outlines if each.parent}
    latest: dict[Hashable, Outline] = {}
    parents = {}
    for each in outlines:
        if parent := latest.get((each.process, each.parent)):
            parents[each] = parent
        if (each.process, each.id) in wanted:
            latest[each.process, each.id] = each
    return parents


def _clear_traced_suspects(placement: Placement, keys: set[Hashable]) -> None:
    """A conversation whose tool calls carry its key is not suspected of a call that lacks it and fits no request."""
    for call, suspects in placement.suspects.items():
        if not (call.is_lost or call in placement.tied):
            suspects[:] = [each for each in suspects if each.key not in keys]


def _join_by_key(
    calls: Sequence[ToolOutline], groups: _Groups, *, keys_are_whole: bool, has_models: bool
) -> None:
    """For keys that no call to a model carries. Their calls stay together, unless they are of several users."""
    by_key: defaultdict[Hashable, list[ToolOutline]] = defaultdict(list)
    for call in calls:
        by_key[call.key].append(call)
    for key, own in by_key.items():
        homes = {groups.of(each) for each in own if each in groups}
        # Beside the users' traces, one that has no model and nothing amiss is a background job or a health check.
        is_background = has_models and not homes and not _may_be_amiss(own)
        # A key that is not text is a trial's, and a trial is one conversation however few its calls.
        is_whole = keys_are_whole or not isinstance(key, str)
        if key and len(homes) <= 1 and (is_whole or (len(own) > 1 and not is_background)):
            home = next(iter(homes), key)
            for each in own:
                groups.join(each, home)


def _may_be_amiss(calls: Sequence[ToolOutline]) -> bool:
    writes = [each.identity for each in calls if each.may_write]
    return any(each.failed for each in calls) or len(set(writes)) < len(writes)


def _join_repeated_writes(calls: Iterable[ToolOutline], groups: _Groups) -> None:
    """A write of one particular thing that is sent again after it failed is a retry, whoever asked for it."""
    failures: dict[int, ToolOutline] = {}
    for call in (each for each in calls if each.may_write and each.values.ids):
        earlier = failures.pop(call.identity, None)
        if earlier and call.start - earlier.end < LONGEST_RETRY_WAIT:
            groups.join(call, earlier)
        if call.failed:
            failures[call.identity] = call


def _mark_doubts(
    conversations: dict[Hashable, Conversation], groups: _Groups, chains: Chains, placement: Placement
) -> None:
    troubled = {cause for call, cause in placement.causes.items() if call.failed}
    promptless = {root for root, each in conversations.items() if not each.model_calls}
    failures = {(cause, call.identity) for call, cause in placement.causes.items() if call.failed}
    for call, suspects in placement.suspects.items():
        # A success is known by the result that the model was given, and matters only as the retry of a failure.
        affected = [each for each in suspects if call.failed or (each, call.identity) in failures]
        if call not in groups or groups.of(call) in promptless:
            for root in set(map(groups.of, affected)):
                conversations[root].unplaced.append(call)
            troubled.update(affected)
    for later, earlier in chains.before.items():
        if earlier in troubled:
            troubled.add(later)
    for later, rivals in chains.rivals.items():
        roots = set(map(groups.of, (later, *rivals)))
        if len(roots) > 1 and not troubled.isdisjoint(rivals):
            for root in roots:
                conversations[root].has_a_twin = True
