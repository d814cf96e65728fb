"""How well a tool call fits a model's request for a tool."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from stormproxy.history.linking import is_name_of
from stormproxy.history.outlines import ModelOutline, RequestOutline, ToolOutline, telling_words
from stormproxy.history.values import number_in

PATIENCE = 60
"""A request whose result is never fed back stays open for this many seconds after its last traffic."""
_REQUESTS_RECALLED = 20
# A shorter number is too likely to be the id of some other kind of thing as well.
_TELLING_DIGITS = 4


@dataclass(eq=False, slots=True)
class PendingRequest:
    """A request for a tool, from the model's reply until its result goes back."""

    outline: RequestOutline
    asked_in: ModelOutline
    answered_in: ModelOutline | None
    closes: float
    earlier: "PendingRequest | None"
    """The request before it in its conversation."""
    calls: list[ToolOutline] = field(default_factory=list)

    @property
    def fed_back(self) -> frozenset[str]:
        return self.answered_in.results.get(self.outline.id, frozenset()) if self.answered_in else frozenset()

    def is_open_for(self, call: ToolOutline) -> bool:
        answer = self.answered_in
        return (call.start, call.id) < (answer.start, answer.id) if answer else call.start < self.closes

    def contradicts(self, call: ToolOutline) -> bool:
        return self.outline.values.contradict(call.values)

    def is_named_like(self, call: ToolOutline) -> bool:
        return not call.words.isdisjoint(telling_words(self.outline.name))

    def recalls(self, call: ToolOutline) -> bool:
        """Whether earlier tools of its conversation gave every id of the call, which the agent may have kept."""
        unknown = call.values.ids
        for each in self._earlier_requests():
            unknown = unknown.difference(each.fed_back, *(made.result_ids for made in each.calls[-3:]))
            # A request that names a thing of its own is not about what an earlier one named.
            if not self.outline.values.ids:
                unknown -= each.outline.values.ids
        return not unknown

    def _earlier_requests(self) -> Iterator["PendingRequest"]:
        request = self.earlier
        for _ in range(_REQUESTS_RECALLED):
            if request:
                yield request
                request = request.earlier

    def made(self, call: ToolOutline) -> bool:
        """Whether it has made the same call with success, and so had no reason to make this one."""
        same = (each for each in self.calls[-20:] if each.identity == call.identity and not each.failed)
        return any(each.start <= call.start or not call.failed for each in same)

    def take(self, call: ToolOutline) -> None:
        self.calls.append(call)
        self.closes = max(self.closes, call.end + PATIENCE)


def best_fits(call: ToolOutline, requests: Sequence[PendingRequest]) -> list[PendingRequest]:
    scores = {each: score for each in requests if any(score := _fit(each, call))}
    best = max(scores.values(), default=None)
    return [each for each, score in scores.items() if score == best]


def _numbers_in_common(asked: frozenset[str], sent: frozenset[str]) -> set[str]:
    """Those that one side has bare, and the other after a prefix, as with `1007` and `A-1007`."""
    return {*sent.intersection(map(number_in, asked)), *asked.intersection(map(number_in, sent))}


def _fit(request: PendingRequest, call: ToolOutline) -> tuple[int, ...]:
    """Signs that the request caused the call. Each outweighs all those after it."""
    asked, sent, name = request.outline.values, call.values, request.outline.name
    ids, values = len(asked.ids & sent.every), len(asked.every & sent.every)
    has_its_name = 2 * is_name_of(name, call.tool) or request.is_named_like(call)
    numbers = set() if ids else _numbers_in_common(asked.ids, sent.ids)
    has_its_number = any(has_its_name or len(each) >= _TELLING_DIGITS for each in numbers)
    is_recalled = bool(has_its_name and sent.ids) and not ids and request.recalls(call)
    earlier = (each.result_ids for each in request.calls[-20:])
    goes_on = any(not result.isdisjoint(sent.every) for result in earlier)
    # A failed call has no result to be known by, and one result does not stand for two calls.
    gave_the_result = not (call.failed or call.result_ids.isdisjoint(request.fed_back) or request.made(call))
    # A name alone is a sign only if the model gave no value that the call could have carried.
    has_enough = values > len(asked.every) / 2 or (has_its_name and (values or not asked.every))
    has_a_sign = ids or has_its_number or goes_on or is_recalled or gave_the_result or has_enough
    if request.contradicts(call) or not has_a_sign:
        return ()
    return (
        ids,
        has_its_number,
        has_its_name,
        values,
        goes_on,
        is_recalled,
        gave_the_result,
        -len(asked.every - sent.every) if values else 0,
    )
