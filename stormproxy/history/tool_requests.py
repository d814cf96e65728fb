"""Pairs the tools that a model asked for with the results that the agent fed back."""

from collections.abc import Sequence

from stormproxy.dialects import DIALECTS, ModelDialect
from stormproxy.history.calls import ToolRequest
from stormproxy.session.records import ExchangeRecord, ToolResultRecord
from stormproxy.wire.json_values import object_at, parse


def tool_requests(model_exchanges: Sequence[ExchangeRecord]) -> list[ToolRequest]:
    requests: list[ToolRequest] = []
    waiting: list[ToolRequest] = []
    # A retry, or a fallback model, is sent the same results again.
    fed_back: set[tuple[int, ToolResultRecord]] = set()
    for exchange in model_exchanges:
        for position, result in enumerate(exchange.tool_results or ()):
            if (position, result) in fed_back:
                continue
            fed_back.add((position, result))
            if request := _request_for(result, waiting):
                waiting.remove(request)
            else:
                requests.append(request := ToolRequest(result.id, result.name or "a tool", {}, None))
            _answer(request, exchange, position, result)
        if asked := _asked_in(exchange):
            requests += asked
            waiting += asked
            fed_back.clear()
    return requests


def _asked_in(exchange: ExchangeRecord) -> list[ToolRequest]:
    given = exchange.response.reply.tool_calls if exchange.response.reply else ()
    finish = exchange.response.reply and exchange.response.reply.finish
    real = exchange.upstream.reply if exchange.upstream else None
    own = list(real.tool_calls if real else () if exchange.source == "fault" else given)
    requests = []
    for call in given:
        arguments, is_injected = parse(call.arguments), call not in own
        is_cut_short = is_injected and (arguments is None or finish in (None, "length"))
        request = ToolRequest(call.id, call.name, object_at(arguments), exchange, is_injected, is_cut_short)
        request.is_misnamed = real is not None and all(each.name != call.name for each in real.tool_calls)
        request.real_name = next((each.name for each in own if each.id == call.id), None)
        requests.append(request)
        if call in own:
            own.remove(call)
    return requests


def _request_for(result: ToolResultRecord, waiting: list[ToolRequest]) -> ToolRequest | None:
    """Some providers give no ids. A reply that the agent discarded leaves older requests that are never answered."""
    fits = [each for each in waiting if each.id == result.id and result.name in ("", each.name)]
    fits = fits or [each for each in waiting if each.name == result.name]
    return next((each for each in fits if each.asked_in is fits[-1].asked_in), None)


def _answer(request: ToolRequest, exchange: ExchangeRecord, position: int, result: ToolResultRecord) -> None:
    request.answered_in, request.is_error = exchange, result.is_error
    request.output = request.shown = result.text
    dialect = DIALECTS.get(exchange.dialect)
    if exchange.forwarded and isinstance(dialect, ModelDialect):
        edited = [
            each for each in dialect.conversation(parse(exchange.forwarded.content)).results if each.is_new
        ]
        if position < len(edited) and edited[position].text != result.text:
            request.shown = edited[position].text
            request.faults = tuple(fault for fault in exchange.faults if fault.target == request.name)
