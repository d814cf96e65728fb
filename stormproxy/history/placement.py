"""Finds the model's request that caused each tool call, among those of many users at once."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from stormproxy.history.chains import CLOCK_SLACK, Chains
from stormproxy.history.linking import is_name_of
from stormproxy.history.outlines import ModelOutline, RequestOutline, ToolOutline, telling_words

# A request whose result is never fed back stays open for this many seconds after its last traffic.
_PATIENCE = 60
# Each call that is placed may settle another tie.
_TIE_BREAKING_ROUNDS = 5


@dataclass
class Placement:
    causes: dict[ToolOutline, ModelOutline] = field(default_factory=dict)
    """For each call that was placed, the call to the model that asked for it."""
    suspects: dict[ToolOutline, list[ModelOutline]] = field(default_factory=dict)
    """For a call that was not placed, those that may have asked for it."""
    tied: set[ToolOutline] = field(default_factory=set)
    """The calls that fit the requests of several conversations equally well."""


@dataclass(eq=False, slots=True)
class _Request:
    """A request for a tool, from the model's reply until its result goes back."""

    outline: RequestOutline
    asked_in: ModelOutline
    answered_in: ModelOutline | None
    closes: float
    calls: list[ToolOutline] = field(default_factory=list)

    @property
    def fed_back(self) -> frozenset[str]:
        return self.answered_in.results.get(self.outline.id, frozenset()) if self.answered_in else frozenset()

    def is_open_for(self, call: ToolOutline) -> bool:
        answer = self.answered_in
        return (call.start, call.id) < (answer.start, answer.id) if answer else call.start < self.closes

    def made(self, call: ToolOutline) -> bool:
        """Whether it has made the same call with success, and so had no reason to make this one."""
        same = (each for each in self.calls[-20:] if each.identity == call.identity and not each.failed)
        return any(each.start <= call.start or not call.failed for each in same)

    def take(self, call: ToolOutline) -> None:
        self.calls.append(call)
        self.closes = max(self.closes, call.end + _PATIENCE)


def place_tool_calls(
    models: Sequence[ModelOutline], calls: Sequence[ToolOutline], chains: Chains
) -> Placement:
    """`calls` are in the order in which they began."""
    requests = [
        _Request(each, model, chains.after.get(model), model.end + _PATIENCE)
        for model in sorted(models, key=lambda each: each.replied)
        for each in model.requests
    ]
    open_requests = _OpenRequests(requests)
    ties: dict[ToolOutline, list[_Request]] = {}
    strays: dict[ToolOutline, list[_Request]] = {}
    for call in calls:
        best = _best_fits(call, open_requests.that_may_fit(call))
        if len({each.asked_in for each in best}) == 1:
            open_requests.take(min(best, key=lambda each: len(each.calls)), call)
        elif best:
            ties[call] = best
        elif call.failed and call.may_write:
            strays[call] = [each for each in open_requests.every(call) if not _contradicts(each, call)]
    _break_ties(ties)
    placement = Placement({call: each.asked_in for each in requests for call in each.calls}, tied=set(ties))
    placement.suspects = {call: [each.asked_in for each in own] for call, own in ties.items()}
    for call, own in strays.items():
        placement.suspects[call] = [each.asked_in for each in own if not each.calls or each.calls[-1].failed]
    return placement


class _OpenRequests:
    """Requests are looked up by their ids, so that the work for each call does not grow with the traffic."""

    def __init__(self, requests: Sequence[_Request]) -> None:
        self._coming = list(reversed(requests))
        self._by_id: defaultdict[Hashable, list[_Request]] = defaultdict(list)

    def that_may_fit(self, call: ToolOutline) -> list[_Request]:
        return self._under([None, *call.values.every], call)

    def every(self, call: ToolOutline) -> list[_Request]:
        return self._under([...], call)

    def take(self, request: _Request, call: ToolOutline) -> None:
        """A tool's later calls may carry an id that an earlier reply gave it."""
        request.take(call)
        for each in call.result_ids if request.outline.values.ids else ():
            self._by_id[each].append(request)

    def _under(self, keys: Sequence[Hashable], call: ToolOutline) -> list[_Request]:
        while self._coming and self._coming[-1].asked_in.replied <= call.start + CLOCK_SLACK:
            request = self._coming.pop()
            for key in (..., *(request.outline.values.ids or [None])):
                self._by_id[key].append(request)
        found: dict[_Request, None] = {}
        for key in keys:
            if requests := self._by_id.get(key):
                requests[:] = [each for each in requests if each.is_open_for(call)]
                found |= dict.fromkeys(requests)
        return list(found)


def _best_fits(call: ToolOutline, requests: Sequence[_Request]) -> list[_Request]:
    scores = {each: score for each in requests if any(score := _fit(each, call))}
    best = max(scores.values(), default=None)
    return [each for each, score in scores.items() if score == best]


def _contradicts(request: _Request, call: ToolOutline) -> bool:
    return request.outline.values.contradict(call.values)


def _fit(request: _Request, call: ToolOutline) -> tuple[int, ...]:
    """Signs that the request caused the call. Each outweighs all those after it."""
    asked, sent, name = request.outline.values, call.values, request.outline.name
    ids, values = len(asked.ids & sent.every), len(asked.every & sent.every)
    has_its_name = 2 * is_name_of(name, call.tool) or bool(telling_words(name) & call.words)
    earlier = (each.result_ids for each in request.calls[-20:])
    goes_on = any(not result.isdisjoint(sent.ids) for result in earlier)
    # A failed call has no result to be known by, and one result does not stand for two calls.
    gave_the_result = not (call.failed or call.result_ids.isdisjoint(request.fed_back) or request.made(call))
    # A name alone is a sign only if the model gave no value that the call could have carried.
    has_enough = values > len(asked.every) / 2 or (has_its_name and (values or not asked.every))
    if _contradicts(request, call) or not (ids or goes_on or gave_the_result or has_enough):
        return ()
    return (
        ids,
        has_its_name,
        values,
        goes_on,
        gave_the_result,
        -len(asked.every - sent.every) if values else 0,
    )


def _break_ties(ties: dict[ToolOutline, list[_Request]]) -> None:
    """If all but one of the requests have made this very call already, it belongs to the one that has not."""
    for _ in range(_TIE_BREAKING_ROUNDS):
        for call, requests in list(ties.items()):
            if len(left := [each for each in requests if not each.made(call)]) == 1:
                left[0].take(call)
                del ties[call]
