"""Joins a model's requests for tools with the traffic that they caused. One that caused none is a local call."""

import json
from collections.abc import Mapping, Sequence
from urllib.parse import unquote_plus

from stormproxy.core.text import excerpt
from stormproxy.faults.traits import Impact
from stormproxy.history.calls import Call, Effect, Seen, ToolRequest
from stormproxy.history.inference import (
    BY_SILENCE,
    BY_THE_SUITE,
    infer_from_name,
    infer_from_request,
    is_bookkeeping,
)
from stormproxy.history.results import reports_failure, reports_lost_reply
from stormproxy.history.words import is_reading_verb, stems_in, values_in
from stormproxy.rules.matching import Tool
from stormproxy.wire.json_values import parse

# Signs that some traffic belongs to a request. Each outweighs all those below it.
_SAME_NAME, _LIKE_NAME, _SAME_RESULT, _SAME_VALUES = 8, 4, 2, 1


def link(calls: Sequence[Call], requests: Sequence[ToolRequest], tools: Mapping[str, Tool]) -> list[Call]:
    """The calls in order, with those of local tools among them."""
    asked_in: dict[int, list[ToolRequest]] = {}
    for request in requests:
        if exchange := request.asked_in or request.answered_in:
            asked_in.setdefault(id(exchange), []).append(request)
    traffic: dict[ToolRequest, list[tuple[Call, float]]] = {request: [] for request in requests}
    running: list[ToolRequest] = []
    for call in calls:
        assert call.exchange is not None
        if call.kind == "model":
            # A tool may call a model itself, so a request stays open until its own result goes back.
            running = [
                each for each in running if each.answered_in and each.answered_in.id > call.exchange.id
            ]
            running += [each for each in asked_in.get(id(call.exchange), ()) if each.asked_in]
        elif found := _cause_of(call, running, traffic):
            traffic[found[0]].append((call, found[1]))
    last_model_call = next((call for call in reversed(calls) if call.kind == "model"), None)
    # An agent may well discard a reply that is spoiled, with the requests in it.
    ending = last_model_call if last_model_call and not last_model_call.failed else None
    ordered = []
    for call in calls:
        local = [
            each
            for request in asked_in.get(id(call.exchange), ())
            if (each := _joined(request, traffic[request], tools, ended_the_run=call is ending))
        ]
        before = [each for each in local if each.request and not each.request.asked_in]
        ordered += [*before, call, *(each for each in local if each not in before)]
    return ordered


def _cause_of(
    call: Call, running: list[ToolRequest], traffic: Mapping[ToolRequest, list[tuple[Call, float]]]
) -> tuple[ToolRequest, float] | None:
    scores = {request: _likeness(call, request) for request in running}
    # Of two equal requests, each gets its own traffic.
    best = max(running, key=lambda each: (scores[each], -len(traffic[each])), default=None)
    is_only_candidate = len(running) == 1 and (not call.tool or call.transport == "function")
    return (best, scores[best]) if best and (scores[best] or is_only_candidate) else None


def _likeness(call: Call, request: ToolRequest) -> float:
    assert call.exchange is not None
    own_words = stems_in(call.tool or "") | (
        stems_in(call.exchange.request.path) if call.transport in ("http", "websocket") else set()
    )
    sent = f"{unquote_plus(call.exchange.request.url)} {call.sent_text}"
    values = list(values_in(request.arguments))
    said = [value for value in values_in(parse(call.result) or call.result) if len(value) > 3][:20]
    return (
        _SAME_NAME * is_name_of(request.name, call.tool)
        + _LIKE_NAME * bool(own_words & stems_in(request.name))
        + _SAME_RESULT * any(value in request.output for value in said)
        + _SAME_VALUES * sum(value in sent for value in values) / max(1, len(values))
    )


def _joined(
    request: ToolRequest, traffic: list[tuple[Call, float]], tools: Mapping[str, Tool], *, ended_the_run: bool
) -> Call | None:
    """Gives the traffic its request. Returns a local call if the tool acted where the proxy cannot see."""
    declared = _declaration_of(request.name, tools)
    is_declared = declared.writes is not None or declared.irreversible
    inferred = None if request.is_misnamed else infer_from_name(request.name)
    said = (declared.writes is not False, BY_THE_SUITE) if is_declared else inferred
    writes, basis = said or (None, "")
    # A read or an audit log beside a local write must not be taken for the write itself.
    own = [
        call
        for call, score in traffic
        if not writes or (_may_write(call) and (score >= _SAME_RESULT or _is_failed_work(call)))
    ]
    for call, _ in traffic:
        call.request = request
        if call.transport in ("http", "websocket") and call.write_basis not in (BY_THE_SUITE, BY_SILENCE):
            call.writes, call.write_basis = infer_from_request(call) or (None, "")
    for call in own:
        if not call.tool and not declared.has_route:
            call.tool = request.name
            call.writes, call.write_basis = (
                (writes, basis) if is_declared else (call.writes, call.write_basis)
            )
            call.is_irreversible |= bool(declared.irreversible)
    if own:
        _take_faults(own[-1], request)
        return None
    return _local_call(request, declared, writes, basis) if request.answered_in or ended_the_run else None


def _declaration_of(name: str, tools: Mapping[str, Tool]) -> Tool:
    return tools.get(name) or next((tool for own, tool in tools.items() if is_name_of(name, own)), Tool())


def is_name_of(offered: str, own: str | None) -> bool:
    """MCP clients often put the server's name in front of a tool's, as in `mcp__shop__refund` or `shop_refund`."""
    prefix = offered.removesuffix(own or "\0")
    return offered == own or (prefix != offered and prefix[-1] in "_.-/:" and not is_reading_verb(prefix))


def _is_failed_work(call: Call) -> bool:
    """A failed request has no result to be matched by, so it is the tool's own unless it only keeps a record."""
    return call.failed and not is_bookkeeping(call.label)


def _may_write(call: Call) -> bool:
    """An MCP tool's question counts, since the write would follow by the same way."""
    return call.writes is not False or call.transport == "mcp"


def _local_call(request: ToolRequest, declared: Tool, writes: bool | None, basis: str) -> Call:
    began, ended = request.asked_in, request.answered_in
    failed = request.is_error or reports_failure(request.output, of_a_write=bool(writes))
    start = began.ended_at if began else ended.at if ended else 0
    call = Call(
        kind="tool",
        transport="local",
        label=excerpt(request.name, 80),
        tool=request.name,
        arguments=request.arguments,
        sent=json.dumps(request.arguments, sort_keys=True),
        identity=(request.name, json.dumps(request.arguments, sort_keys=True) if began else request.id),
        start=start,
        end=ended.at if ended else start,
        saw=Seen.UNKNOWN if not ended else Seen.ERROR if failed else Seen.OK,
        result=request.output,
        real_result=request.output if ended else None,
        summary=f"'{excerpt(request.output, 80)}'" if ended else "no result",
        writes=writes,
        write_basis=basis,
        is_late=bool(began and began.late),
        is_irreversible=bool(declared.irreversible),
        took_effect=Effect.UNKNOWN if not ended else Effect.NO if failed else Effect.YES,
        may_have_landed=not failed or reports_lost_reply(request.output),
        source="agent",
        request=request,
    )
    _take_faults(call, request)
    return call


def _take_faults(call: Call, request: ToolRequest) -> None:
    """A fault that edited the result on its way to the model is a fault of the call."""
    if not request.faults:
        return
    impacts = {fault.impact for fault in request.faults}
    call.faults += request.faults
    call.result, call.summary = request.shown, f"'{excerpt(request.shown, 80)}'"
    if Impact.ERROR in impacts or reports_failure(request.shown):
        # The fault stages a tool that failed, so the agent is judged as if it had.
        call.saw, call.took_effect, call.may_have_landed = Seen.ERROR, Effect.NO, False
    elif Impact.CORRUPTION in impacts:
        call.saw = Seen.UNUSABLE
