"""One call in full: what each side sent and what the other got, as messages and as raw bytes."""

from collections.abc import Iterator

from stormproxy.core.text import excerpt
from stormproxy.dialects.messages import Piece, pieces_of
from stormproxy.history import Call, ToolRequest
from stormproxy.session.records import ExchangeRecord, Message, RequestRecord, ResponseRecord
from stormproxy.wire.json_values import Object, as_text, object_at, parse, serialise

_MOST_MESSAGES = 200
_MOST_BINARY_BYTES = 2048
_ANSWERED_BY = {
    "fault": "Nothing. The fault answered, and the backend was not called.",
    "proxy": "Nothing. stormproxy held this call back.",
}


def call_detail(call: Call, longest: int) -> Object:
    """No text in it has more than `longest` characters."""
    if call.exchange:
        return exchange_detail(call.exchange, longest)
    request = call.request or ToolRequest("", call.label, call.arguments, None)

    def side(kind: str, text: str) -> Object:
        return {
            "messages": [{"kind": kind, "text": shortened(_indented(text), longest), "name": request.name}]
        }

    returned = {"title": "The tool returned", **side("tool_result", request.output)}
    shown = {"title": "The model got", **side("tool_result", request.shown)}
    return {
        "label": call.label,
        "facts": ["A tool inside the agent. Only its result, on the way to the model, passed the proxy."],
        "faults": [{"name": each.fault, "effect": each.effect} for each in call.faults],
        "replies": [returned, shown] if call.faults else [shown],
        "requests": [{"title": "The model asked for", **side("tool_call", as_text(call.arguments))}],
    }


def exchange_detail(exchange: ExchangeRecord, longest: int) -> Object:
    is_model = exchange.backend == "llm"
    is_recorded = exchange.source == "recording"
    replies = [_reply("The agent got", exchange.response, is_model, longest)]
    if exchange.upstream:
        title = "The backend sent" + " (from the recording)" * is_recorded
        replies.insert(0, _reply(title, exchange.upstream, is_model, longest, "the rest was not read"))
    elif exchange.source in _ANSWERED_BY:
        replies.insert(
            0, {"title": "The backend sent", "note": _ANSWERED_BY[exchange.source], "messages": []}
        )
    elif not exchange.faults:
        replies[0]["title"] = "The backend sent, and the agent got"
    requests = [_request("The agent sent", exchange.request, is_model, longest)]
    if exchange.forwarded:
        requests.append(_request("The backend got", exchange.forwarded, is_model, longest))
    facts = (
        f"{exchange.request.method} {excerpt(exchange.request.url, 300)}",
        exchange.model,
        f"{exchange.response.end_ms:,.0f} ms",
        exchange.tokens and f"{exchange.tokens:,} tokens",
        is_recorded and "answered from a recording",
        exchange.backend_error,
        exchange.proxy_error,
        *(f"{each.fault} was {each.reason}" for each in exchange.skipped),
    )
    return {
        "label": f"Model {exchange.model or ''}".strip() if is_model else excerpt(exchange.label, 80),
        "facts": list(filter(None, facts)),
        "faults": [{"name": each.fault, "effect": each.effect} for each in exchange.faults],
        "replies": replies,
        "requests": requests,
    }


def shortened(text: str, longest: int) -> str:
    if len(text) <= longest:
        return text
    half = longest // 2
    return f"{text[:half]}\n… {len(text) - 2 * half:,} characters left out …\n{text[-half:]}"


def _request(title: str, request: RequestRecord, is_model: bool, longest: int) -> Object:
    pieces = list(pieces_of(object_at(parse(request.content)))) if is_model else []
    left_out = len(pieces) - _MOST_MESSAGES
    return {
        "title": title,
        "messages": list(_messages(pieces[-_MOST_MESSAGES:], request, longest)),
        "note": f"The first {left_out:,} messages are only in the raw bytes."
        if left_out > 0
        else request.omitted,
        "raw": _raw(f"{request.method} {request.url} {request.http_version}", request, longest),
    }


def _reply(
    title: str, response: ResponseRecord, is_model: bool, longest: int, abandoned: str = "the agent gave up"
) -> Object:
    pieces, reply = [], response.reply
    if reply:
        pieces += [Piece("model" if is_model else "tool_result", reply.text)] if reply.text else []
        pieces += [Piece("tool_call", each.arguments, each.name) for each in reply.tool_calls]
    endings = {"cut": "cut off", "reset": "reset", "abandoned": abandoned, "open": "still open"}
    status = (
        str(response.status or "No response"),
        endings.get(response.end),
        reply and reply.finish and f"finish reason: {reply.finish}",
        reply and reply.error and f"error: {excerpt(reply.error, 300)}",
    )
    return {
        "title": title,
        "status": ", ".join(each for each in status if isinstance(each, str) and each),
        "messages": list(_messages(pieces, response, longest)),
        "note": response.omitted,
        "raw": _raw(str(response.status or ""), response, longest),
    }


def _messages(pieces: list[Piece], message: Message, longest: int) -> Iterator[Object]:
    """What no dialect can read is shown as it is."""
    for kind, text, name in pieces:
        yield {"kind": kind, "text": shortened(_indented(text), longest), "name": name}
    if not pieces and (body := _body(message)):
        yield {"kind": "body", "text": shortened(_indented(body), longest), "name": ""}


def _raw(first_line: str, message: Message, longest: int) -> Object:
    head = "\n".join([first_line, *(f"{name}: {value}" for name, value in message.headers)])
    return {"head": shortened(head, longest), "body": shortened(_body(message), longest)}


def _body(message: Message) -> str:
    if message.messages:
        return "\n".join(f"{each.ms:9.1f} ms  {each.text or f'({each.type})'}" for each in message.messages)
    if message.body_base64 is None:
        return message.body or ""
    content = message.content
    lines = (content[at : at + 16].hex(" ") for at in range(0, min(len(content), _MOST_BINARY_BYTES), 16))
    return "\n".join([f"{len(content):,} bytes that are not text:", *lines])


def _indented(text: str) -> str:
    value = parse(text) if text.startswith(("{", "[")) else None
    return serialise(value, indent=2).decode() if value else text
