"""Finds the model's request that caused each tool call, among those of many users at once."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from stormproxy.history.chains import CLOCK_SLACK, Chains
from stormproxy.history.fits import PATIENCE, PendingRequest, best_fits
from stormproxy.history.outlines import ModelOutline, ToolOutline, telling_words
from stormproxy.history.values import number_in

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


def place_tool_calls(
    models: Sequence[ModelOutline], calls: Sequence[ToolOutline], chains: Chains
) -> Placement:
    """`calls` are in the order in which they began."""
    requests = _requests_of(models, chains)
    open_requests = _OpenRequests(requests)
    ties: dict[ToolOutline, list[PendingRequest]] = {}
    strays: dict[ToolOutline, list[PendingRequest]] = {}
    for call in calls:
        best = best_fits(call, open_requests.that_may_fit(call))
        if not best and call.values.ids:
            best = best_fits(call, open_requests.named_like(call))
        if len({each.asked_in for each in best}) == 1:
            open_requests.take(min(best, key=lambda each: len(each.calls)), call)
        elif best:
            ties[call] = best
        elif call.failed and call.may_write:
            strays[call] = [each for each in open_requests.every(call) if not each.contradicts(call)]
    _break_ties(ties)
    _place_earlier_attempts([each for each in calls if each not in ties], requests)
    placement = Placement({call: each.asked_in for each in requests for call in each.calls}, tied=set(ties))
    placement.suspects = {call: [each.asked_in for each in own] for call, own in ties.items()}
    placement.suspects |= _suspects_of(
        {call: own for call, own in strays.items() if call not in placement.causes}
    )
    return placement


def _requests_of(models: Sequence[ModelOutline], chains: Chains) -> list[PendingRequest]:
    """In the order in which the models made them."""
    requests: list[PendingRequest] = []
    latest: dict[ModelOutline | None, PendingRequest | None] = {}
    for model in sorted(models, key=lambda each: each.replied):
        request = latest.pop(chains.before.get(model), None)
        for each in model.requests:
            request = PendingRequest(each, model, chains.after.get(model), model.end + PATIENCE, request)
            requests.append(request)
        latest[model] = request
    return requests


def _place_earlier_attempts(calls: Sequence[ToolOutline], requests: Sequence[PendingRequest]) -> None:
    """A call may be known only by its result, which its failed attempts lack. Those go where their retry went."""
    owners = {call: request for request in requests for call in request.calls}
    retried_by: dict[int, PendingRequest] = {}
    failures = {call.identity for call in calls if call.failed and call.values.ids and call not in owners}
    for call in (each for each in reversed(calls) if each.identity in failures):
        request = retried_by.get(call.identity)
        if call in owners:
            retried_by[call.identity] = owners[call]
        elif call.failed and request and request.asked_in.replied <= call.start + CLOCK_SLACK:
            request.calls.insert(0, call)


def _suspects_of(strays: dict[ToolOutline, list[PendingRequest]]) -> dict[ToolOutline, list[ModelOutline]]:
    """`strays` are the failed writes that fit no request, each with the requests that were open."""
    # A route that was called while every open request had traffic of its own is one that the code calls unasked.
    unasked = {call.words for call, requests in strays.items() if all(each.calls for each in requests)}

    def may_have_made(request: PendingRequest, call: ToolOutline) -> bool:
        if call.is_lost:
            return not request.calls or request.calls[-1].failed
        if request.is_named_like(call):
            return not any(each.may_write and request.is_named_like(each) for each in request.calls)
        return not request.calls and call.words not in unasked

    return {
        call: [each.asked_in for each in requests if may_have_made(each, call)]
        for call, requests in strays.items()
    }


class _OpenRequests:
    """Requests are looked up by their ids, so that the work for each call does not grow with the traffic."""

    def __init__(self, requests: Sequence[PendingRequest]) -> None:
        self._coming = list(reversed(requests))
        self._by_id: defaultdict[Hashable, list[PendingRequest]] = defaultdict(list)

    def that_may_fit(self, call: ToolOutline) -> list[PendingRequest]:
        return self._under([None, *call.values.every, *map(number_in, call.values.ids)], call)

    def named_like(self, call: ToolOutline) -> list[PendingRequest]:
        return self._under([("word", each) for each in call.words], call)

    def every(self, call: ToolOutline) -> list[PendingRequest]:
        return self._under([...], call)

    def take(self, request: PendingRequest, call: ToolOutline) -> None:
        """A tool's later calls may carry an id that an earlier reply gave it."""
        request.take(call)
        for each in call.result_ids if request.outline.values.ids else ():
            self._by_id[each].append(request)

    def _under(self, keys: Sequence[Hashable], call: ToolOutline) -> list[PendingRequest]:
        while self._coming and self._coming[-1].asked_in.replied <= call.start + CLOCK_SLACK:
            request = self._coming.pop()
            ids, words = request.outline.values.ids, telling_words(request.outline.name)
            for key in {..., *(ids or [None]), *map(number_in, ids), *(("word", each) for each in words)}:
                self._by_id[key].append(request)
        found: dict[PendingRequest, None] = {}
        for key in keys:
            if requests := self._by_id.get(key):
                requests[:] = [each for each in requests if each.is_open_for(call)]
                found |= dict.fromkeys(requests)
        return list(found)


def _break_ties(ties: dict[ToolOutline, list[PendingRequest]]) -> None:
    """If all but one of the requests have made this very call already, it belongs to the one that has not."""
    for _ in range(_TIE_BREAKING_ROUNDS):
        for call, requests in list(ties.items()):
            if len(left := [each for each in requests if not each.made(call)]) == 1:
                left[0].take(call)
                del ties[call]
