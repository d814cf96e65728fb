"""Turns a conversation's exchanges into calls."""

import bisect
from collections.abc import Hashable, Iterable, Mapping, Sequence

from stormproxy.history.calls import Call, Effect
from stormproxy.history.exchanges import call_of, is_call
from stormproxy.history.inference import BY_COLLECTION
from stormproxy.history.linking import link
from stormproxy.history.nested import with_nested
from stormproxy.history.tool_requests import tool_requests
from stormproxy.rules.matching import Tool
from stormproxy.session.children import without_children
from stormproxy.session.records import ExchangeRecord


def read_calls(
    exchanges: Iterable[ExchangeRecord],
    tools: Mapping[str, Tool],
    answered_at: Sequence[str] = (),
    usual: Sequence[Call] = (),
) -> tuple[Call, ...]:
    """`answered_at` holds the time of each of the agent's turns, and `usual` the writes of the clean run."""
    work, children = without_children(filter(is_call, exchanges))
    requests = tool_requests([each for each in work if each.backend == "llm"])
    seen = []
    for exchange in work:
        nested = [call_of(each, tools) for each in children.get((exchange.trial, exchange.id), ())]
        seen += with_nested(call_of(exchange, tools), nested) if nested else [call_of(exchange, tools)]
    calls = link(seen, requests, tools)
    _share_evidence_of_writes(calls, usual)
    _mark_unsent(calls, usual)
    latest: dict[Hashable, Call] = {}
    turn = 0
    for number, call in enumerate(calls):
        turn = bisect.bisect_left(answered_at[:-1], call.exchange.time) if call.exchange else turn
        call.number, call.turn = number, turn
        earlier = latest.get(call.identity)
        # Polling is not retrying, and neither are two calls that are made side by side.
        if earlier and (earlier.failed or earlier.is_disturbed) and call.start >= _answered_at(earlier):
            call.retries = earlier
        latest[call.identity] = call
    return tuple(calls)


def _share_evidence_of_writes(calls: Sequence[Call], usual: Sequence[Call]) -> None:
    """A reply shows what a route does, also for an attempt on it that failed: a 201 writes, and a list is a search."""
    known = {call.route: call.write_basis for call in (*usual, *calls) if call.writes}
    guessed = [call for call in calls if call.write_basis == BY_COLLECTION]
    searches = {call.route for call in guessed if (call.real_result or "").startswith("[")}
    for call in calls:
        if call.route in searches and call.write_basis == BY_COLLECTION:
            call.writes, call.write_basis = None, ""
        elif call.writes is None and call.route in known:
            call.writes, call.write_basis = True, known[call.route]


def _mark_unsent(calls: Sequence[Call], usual: Sequence[Call]) -> None:
    """A tool that writes through the proxy in the clean run, and that made no traffic here, did not write."""
    asked = [(call.request.name, call.transport == "local") for call in usual if call.request]
    remote = {name for name, is_local in asked if not is_local} - {
        name for name, is_local in asked if is_local
    }
    for call in calls:
        if call.transport == "local" and call.tool in remote:
            call.took_effect, call.may_have_landed, call.is_unsent = Effect.NO, False, True


def _answered_at(call: Call) -> float:
    """A client may act on a status before the body has ended."""
    return call.start + (call.exchange.response.head_ms or 0) / 1000 if call.exchange else call.end
