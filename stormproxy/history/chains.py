"""Links each request to a model with the one that it retries or carries on from."""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from stormproxy.history.outlines import ModelOutline

CLOCK_SLACK = 0.003
"""Times in a session are rounded to milliseconds."""
LONGEST_RETRY_WAIT = 120
_MOST_CANDIDATES, _MOST_RIVALS = 100, 20


@dataclass
class Chains:
    before: dict[ModelOutline, ModelOutline] = field(default_factory=dict)
    after: dict[ModelOutline, ModelOutline] = field(default_factory=dict)
    rivals: dict[ModelOutline, list[ModelOutline]] = field(default_factory=dict)
    """For a request that could follow any of several, as when two users have said the same: all of those."""


def link_model_calls(calls: Sequence[ModelOutline], *, keys_are_whole: bool) -> Chains:
    """`calls` are in the order in which they began.

    With `keys_are_whole`, two keys are never one conversation. Otherwise a key may cover only a turn, as a trace does.
    """
    linker = _Linker(keys_are_whole, frozenset())
    chains = linker.link(calls)
    # If several users opened with the same words, one who sends them after another's failure is not retrying.
    openings = Counter(call.digest for call in calls if call.is_opening and call not in chains.before)
    common = frozenset(call.digest for call in linker.repeated_openings if openings[call.digest] > 1)
    # Such a user may have taken the place of the real retry, so the links are made again.
    return _Linker(keys_are_whole, common).link(calls) if common else chains


class _Linker:
    def __init__(self, keys_are_whole: bool, common_openings: frozenset[int | None]) -> None:
        self._common_openings = common_openings
        self.chains = Chains()
        self.repeated_openings: list[ModelOutline] = []
        self._keys_are_whole = keys_are_whole
        self._under_way: list[tuple[float, int, ModelOutline]] = []
        self._numbers = itertools.count()
        self._waiting: defaultdict[int, dict[ModelOutline, None]] = defaultdict(dict)
        self._opening: dict[ModelOutline, int | None] = {}
        self._times_offered: Counter[int] = Counter()
        self._seen_keys: set[Hashable] = set()

    def link(self, calls: Sequence[ModelOutline]) -> Chains:
        for call in calls:
            self._add(call)
        return self.chains

    def _add(self, call: ModelOutline) -> None:
        while self._under_way and self._under_way[0][0] <= call.start + CLOCK_SLACK:
            self._offer(heapq.heappop(self._under_way)[2])
        # A call whose key is known already stays within that key.
        earlier = self._choose(call, scope := call.key if call.key in self._seen_keys else None)
        # In a trace that covers one turn, a router's call may come first, and the last reply is in another trace.
        if scope and not (earlier or call.is_opening or self._keys_are_whole):
            earlier = self._choose(call, None)
        if earlier:
            self._withdraw(earlier)
            self.chains.before[call], self.chains.after[earlier] = earlier, call
        self._opening[call] = self._opening[earlier] if earlier else call.digest
        self._seen_keys.add(call.key)
        heapq.heappush(self._under_way, (call.replied, next(self._numbers), call))

    def _offer(self, call: ModelOutline) -> None:
        self._times_offered.update(call.offers.bare)
        for key in self._keys_of(call):
            self._waiting[key][call] = None

    def _withdraw(self, call: ModelOutline) -> None:
        for key in self._keys_of(call):
            del self._waiting[key][call]
            if not self._waiting[key]:
                del self._waiting[key]

    def _keys_of(self, call: ModelOutline) -> set[int]:
        # After a failure an agent sends the same request again, or starts its job over.
        again = {_again(call.digest), _again(self._opening[call])} if call.failed and call.digest else ()
        return {
            hash((scope, each)) for each in itertools.chain(*call.offers, again) for scope in (None, call.key)
        }

    def _choose(self, call: ModelOutline, scope: Hashable) -> ModelOutline | None:
        may_be_a_newcomer = call.is_opening and scope is None and not call.is_sdk_retry
        if may_be_a_newcomer and (not call.is_personal or call.digest in self._common_openings):
            return None
        failures = [
            each
            for each in self._candidates(call, scope, _again(call.digest))
            if call.start - each.end < LONGEST_RETRY_WAIT
            and (call.key == each.key or not (call.key and each.key))
        ]
        # Some backends give every tool call the same id, so a reply alone counts only if it was given once.
        unique = (each for each in call.follows.bare if self._times_offered[each] == 1)
        keys = call.follows.exact if failures else (*call.follows.exact, *call.follows.loose, *unique)
        replies = next(filter(None, (self._candidates(call, scope, each) for each in keys)), [])
        if call.is_opening:
            replies = [each for each in replies if each.failed and each.is_personal]
        # Words that another user is unlikely to have sent are a retry, even if others were given the same reply.
        is_retry = call.is_sdk_retry or call.is_personal
        if not (found := failures + replies if is_retry else replies + failures):
            return None
        if len(found := list(dict.fromkeys(found))) > 1:
            self.chains.rivals[call] = found
        if may_be_a_newcomer:
            self.repeated_openings.append(call)
        return found[0]

    def _candidates(self, call: ModelOutline, scope: Hashable, key: int) -> list[ModelOutline]:
        """The calls that nothing has followed yet, from the likeliest."""
        waiting = self._waiting.get(hash((scope, key)), {})
        recent = list(itertools.islice(reversed(waiting), _MOST_CANDIDATES))[::-1]
        if self._keys_are_whole and call.key:
            recent = [each for each in recent if each.key in (None, call.key)]
        return list(itertools.islice(_in_likely_order(recent, call.start), _MOST_RIVALS))


def _in_likely_order(calls: list[ModelOutline], now: float) -> Iterable[ModelOutline]:
    """Of conversations that are under way, the one that has waited longest goes on first."""
    is_fresh = [now - each.end < LONGEST_RETRY_WAIT for each in calls]
    stale = [each for each, fresh in zip(calls, is_fresh, strict=True) if not fresh]
    return (*itertools.compress(calls, is_fresh), *reversed(stale))


def _again(digest: int | None) -> int:
    return hash(("again", digest))
