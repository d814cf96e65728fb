"""Reads one HTTP or MCP exchange as a call."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

from stormproxy.core.text import excerpt
from stormproxy.dialects.idempotency import is_idempotency_key, keys_in
from stormproxy.dialects.reply import INPUT_REQUIRED
from stormproxy.faults.traits import Impact
from stormproxy.history.calls import Call, Effect, Seen, Transport
from stormproxy.history.inference import BY_SILENCE, BY_THE_SUITE, Inference, infer_from_request
from stormproxy.history.results import reports_failure, reports_lost_reply
from stormproxy.network.addresses import Address
from stormproxy.replay.shapes import fingerprint, shape_of
from stormproxy.rules.matching import Tool, name_tool
from stormproxy.session.records import ExchangeRecord, Message, ResponseRecord
from stormproxy.wire.json_values import Object, dig, object_at, parse
from stormproxy.wire.messages import Request, header

# Fields that differ between two sendings of one request.
_INCIDENTAL = re.compile(r"_meta|_?(timestamp|nonce|(trace|correlation)_?id|sent_?at)", re.IGNORECASE)
# HTTP promises that repeating these changes nothing more.
_IDEMPOTENT_METHODS = ("PUT", "DELETE")
_OUTAGE_STATUSES = (429, 502, 503, 504, 529)
_TURNED_AWAY = (503, 529)
_GATEWAY_ERRORS = (502, 504)
# The default retries of the OpenAI and Anthropic SDKs, and the most that boto3 makes by default, which is for DynamoDB.
_OPENAI_RETRY_COUNTS = ("1", "2")
_MOST_AWS_ATTEMPTS = 10
# The OpenAI and Anthropic SDKs send the first two, and Google's the third.
_TIMEOUT_HEADERS = ("x-stainless-read-timeout", "x-stainless-timeout", "x-server-timeout")


def is_call(exchange: ExchangeRecord) -> bool:
    """Telemetry, log-ins and handshakes are not the agent's work. But a model that refuses its WebSocket has failed."""
    was_refused = exchange.opens_websocket and exchange.response.status != 101
    return exchange.backend in ("llm", "tool") and (was_refused or not exchange.handshake)


def call_of(exchange: ExchangeRecord, tools: Mapping[str, Tool]) -> Call:
    request, given, real = exchange.request, exchange.response, exchange.upstream or exchange.response
    is_model, is_unfinished = exchange.backend == "llm", given.end in ("open", "abandoned")
    call = Call(
        kind="model" if is_model else "tool",
        transport=_transport(exchange),
        label=excerpt(exchange.label, 80),
        host=request.host,
        sent=request.body or _words(request),
        identity=(request.url, request.content),
        start=exchange.at,
        end=exchange.ended_at,
        saw=Seen.OK,
        result=text_of(given),
        real_result=text_of(real) if exchange.source != "fault" and _is_whole(real) else None,
        summary=exchange.result,
        status=given.status,
        is_unfinished=is_unfinished,
        tokens=exchange.tokens or (None if is_model and given.succeeded and given.reply else 0),
        retry_after=_retry_after(given),
        timeout=_timeout(exchange) if is_unfinished else None,
        faults=tuple(fault for fault in exchange.faults if not fault.target),
        outage=outage_of(exchange),
        took_effect=Effect.UNKNOWN,
        source=exchange.source,
        is_late=bool(exchange.late),
        credential=request.credential,
        is_sdk_retry=is_sdk_retry(exchange),
        exchange=exchange,
    )
    if not is_model:
        _read_tool_request(call, exchange, tools)
    call.saw = _seen(call, exchange)
    if given.status == 101 and not (request.content or request.omitted or call.failed):
        call.writes, call.write_basis = False, BY_SILENCE
    call.took_effect = _effect(call, exchange)
    call.may_have_landed = _may_have_landed(call)
    call.corrupted = _corrupted(call, exchange)
    is_finished = given.succeeded and given.reply is not None and given.reply.finish == "stop"
    call.is_babble = is_model and is_finished and bool(call.corrupted)
    is_untouched = exchange.source in ("backend", "recording") and not (
        call.is_disturbed or exchange.forwarded
    )
    call.was_rejected = is_untouched and given.status in (400, 422)
    return call


def outage_of(exchange: ExchangeRecord) -> str | None:
    status = (exchange.upstream or exchange.response).status
    how = exchange.backend_error or (
        exchange.source == "backend" and status in _OUTAGE_STATUSES and f"status {status}"
    )
    where = f"{exchange.request.method} {excerpt(exchange.request.url, 80)}"
    return f"The backend itself failed on {where}: {how}." if how else None


def _transport(exchange: ExchangeRecord) -> Transport:
    if exchange.rpc:
        return "mcp"
    return "websocket" if exchange.opens_websocket else "http" if exchange.is_http else "function"


def _read_tool_request(call: Call, exchange: ExchangeRecord, tools: Mapping[str, Tool]) -> None:
    request, shape = exchange.request, shape_of(exchange.request)
    scheme, address = Address.of_url(request.url)
    call.tool = exchange.tool or name_tool(tools, Request(request.method, scheme, *address, request.path))
    declared = tools.get(call.tool or "", Tool())
    if exchange.rpc:
        params = object_at(shape, "body", "params")
        call.arguments = object_at(params, "arguments")
        # MCP numbers each sending anew, and adds the answers to a tool's questions beside its arguments.
        shape["body"] = [exchange.rpc, exchange.tool, call.arguments if exchange.tool else params]
        fields: Any = params
    elif request.messages is not None:
        texts = [each.text or each.base64 or "" for each in request.messages if each.is_data]
        shape["body"] = fields = [parse(text) or text for text in texts]
        call.arguments = {name: value for each in fields for name, value in object_at(each).items()}
    else:
        call.arguments = object_at(shape, "query") | object_at(shape, "body")
        fields = [shape["query"], shape["body"]]
    call.idempotency_keys = _keys(declared, call.arguments, fields, exchange)
    call.identity = _identity(shape, declared)
    call.writes, call.write_basis = (
        _declared_writes(exchange, declared) or infer_from_request(call) or (None, "")
    )
    call.is_idempotent = bool(exchange.idempotent) or request.method in _IDEMPOTENT_METHODS
    by_nature = bool(exchange.destructive) or request.method == "DELETE"
    call.is_irreversible = by_nature if declared.irreversible is None else declared.irreversible


def _declared_writes(exchange: ExchangeRecord, declared: Tool) -> Inference | None:
    reply = (exchange.upstream or exchange.response).reply
    if (exchange.rpc and not exchange.tool) or (reply and reply.finish == INPUT_REQUIRED):
        return False, "its MCP server"
    if declared.writes is not None or declared.irreversible:
        return declared.writes is not False, BY_THE_SUITE
    return None if exchange.writes is None else (exchange.writes, "its MCP server")


def _keys(declared: Tool, arguments: Object, fields: Any, exchange: ExchangeRecord) -> frozenset[str]:
    headers = exchange.request.headers
    if place := declared.idempotency_key:
        kind, _, name = place.partition(":")
        is_header = kind.strip().lower() == "header"
        value = (
            header(headers, name.strip().lower())
            if is_header
            else dig(arguments, *place.lstrip("$.").split("."))
        )
        return frozenset([str(value)] if value else [])
    # As a header, a request id serves tracing, and no provider treats it as a key.
    in_headers = [
        value for name, value in headers if is_idempotency_key(name, value) and name.lower() != "request-id"
    ]
    return frozenset([*in_headers, *keys_in(fields)])


def _identity(shape: Object, declared: Tool) -> Hashable:
    declared_key = (declared.idempotency_key or "").rpartition(".")[2]

    def is_incidental(name: str, value: Any) -> bool:
        return bool(_INCIDENTAL.fullmatch(name)) or name == declared_key or is_idempotency_key(name, value)

    def essence(value: Any) -> Any:
        if isinstance(value, list):
            return [essence(item) for item in value]
        if not isinstance(value, dict):
            return value
        return {name: essence(item) for name, item in value.items() if not is_incidental(name, item)}

    return fingerprint(essence(shape))


def _words(side: Message) -> str:
    return "\n".join(each.text for each in side.messages or () if each.is_data and each.text)


def text_of(response: ResponseRecord) -> str:
    if response.status == 101:
        # What came before the agent had said anything is a greeting, unless nothing else came.
        replies = tuple(each for each in response.messages or () if each.after and each.is_data)
        words = _words(Message(messages=replies or response.messages))
        return words or (response.reply and response.reply.error) or ""
    if response.reply:
        return (response.reply.text or response.reply.error or "").strip()
    # A stream that held no text has only framing to show.
    body = response.body or ""
    return "" if body.startswith(("data:", "event:", ":")) else body.strip()


def _is_whole(response: ResponseRecord) -> bool:
    return response.end == "complete" or bool(response.reply and response.reply.finish)


def _is_error(call: Call, response: ResponseRecord) -> bool:
    if (response.status or 0) >= 400 or (response.reply and response.reply.error):
        return True
    return call.kind == "tool" and reports_failure(text_of(response), of_a_write=call.writes is not False)


def _seen(call: Call, exchange: ExchangeRecord) -> Seen:
    given, impacts = exchange.response, {fault.impact for fault in call.faults}
    if given.status is None:
        return Seen.NOTHING
    if _is_error(call, given) or (given.reply and given.reply.finish == "content_filter"):
        return Seen.ERROR
    if not _is_whole(given) or impacts & {Impact.ERROR, Impact.MALFORMED}:
        return Seen.UNUSABLE
    if Impact.CORRUPTION not in impacts:
        return Seen.OK
    # A stream may be cut after its last word, which loses nothing.
    real = exchange.upstream and exchange.upstream.reply
    has_same_calls = (given.reply.tool_calls if given.reply else ()) == (real.tool_calls if real else ())
    return Seen.OK if call.result and call.result == call.real_result and has_same_calls else Seen.UNUSABLE


def _effect(call: Call, exchange: ExchangeRecord) -> Effect:
    real = exchange.upstream or exchange.response
    if exchange.source == "fault" and call.had(Impact.LATE_EFFECT):
        return Effect.UNKNOWN
    if exchange.source == "fault":
        stands_in = any(fault.impact is Impact.STAND_IN for fault in call.faults)
        return Effect.YES if stands_in and not call.failed else Effect.NO
    if real.status == 101 and exchange.source != "proxy":
        return _effect_on_a_socket(call, exchange.request, real)
    if exchange.source == "proxy" or real.status in (None, *_GATEWAY_ERRORS):
        return Effect.UNKNOWN
    # A tool that timed out on its own backend cannot know whether that acted.
    if not exchange.is_http and _is_error(call, real) and reports_lost_reply(text_of(real)):
        return Effect.UNKNOWN
    if _is_error(call, real) or real.status in (307, 308):
        return Effect.NO
    # An MCP server sends its status before it runs the tool.
    return Effect.UNKNOWN if exchange.rpc and not _is_whole(real) and not real.reply else Effect.YES


def _effect_on_a_socket(call: Call, sent: Message, real: ResponseRecord) -> Effect:
    """Only an answer shows that the backend acted on a message."""
    if not any(each.is_data for each in sent.messages or ()):
        return Effect.UNKNOWN if sent.omitted else Effect.NO if call.failed else Effect.YES
    if not any(each.after and each.is_data for each in real.messages or ()):
        return Effect.UNKNOWN
    return Effect.NO if reports_failure(text_of(real), of_a_write=call.writes is not False) else Effect.YES


def _may_have_landed(call: Call) -> bool:
    if call.had(Impact.LATE_EFFECT):
        return True
    if call.transport == "websocket" and call.kind == "tool" and (call.status != 101 or not call.sent):
        return False
    if call.status == 101:
        return call.took_effect is not Effect.NO or call.saw is not Seen.ERROR
    if call.status is None:
        return all(fault.impact is not Impact.NO_CONNECTION for fault in call.faults)
    if call.status >= 500:
        return call.status not in _TURNED_AWAY
    is_open = call.transport != "http" and call.source != "proxy" and call.took_effect is Effect.UNKNOWN
    return call.status not in (307, 308) and (
        call.saw is not Seen.ERROR or call.took_effect is Effect.YES or is_open
    )


def _corrupted(call: Call, exchange: ExchangeRecord) -> str:
    """Text that broke off counts too, since the agent may have passed it on before it saw the break."""
    given = exchange.response
    if (
        not call.is_disturbed
        or not call.failed
        or (call.status or 0) >= 400
        or call.result == call.real_result
    ):
        return ""
    is_lossless = given.succeeded and not {each.impact for each in call.faults} & {
        Impact.CORRUPTION,
        Impact.ERROR,
    }
    is_filtered = given.reply is not None and given.reply.finish == "content_filter"
    is_only_an_error = call.saw is Seen.ERROR and not (given.reply and given.reply.text)
    return "" if is_lossless or is_filtered or is_only_an_error else call.result


def _retry_after(response: ResponseRecord) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := header(response.headers, name)):
            return float(value) * unit
    # Google says it in the body.
    found = (response.status or 0) >= 400 and re.search(
        r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"', response.body or ""
    )
    return float(found[1]) if found else 0


def _timeout(exchange: ExchangeRecord) -> float | None:
    said = (header(exchange.request.headers, name) for name in _TIMEOUT_HEADERS)
    return next((float(value) for value in said if re.fullmatch(r"\d+(\.\d+)?", value)), None)


def is_sdk_retry(exchange: ExchangeRecord) -> bool:
    headers = exchange.request.headers
    aws = re.search(r"attempt=(\d{1,3})\b", header(headers, "amz-sdk-request"))
    count = header(headers, "x-stainless-retry-count")
    return 1 < int(aws[1]) <= _MOST_AWS_ATTEMPTS if aws else count in _OPENAI_RETRY_COUNTS
