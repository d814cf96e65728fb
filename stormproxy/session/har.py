"""A session as an HTTP Archive, for browsers' tools and other proxies."""

import base64
import os
from datetime import datetime
from operator import itemgetter
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from stormproxy import __version__
from stormproxy.core.errors import UserError, reason
from stormproxy.dialects.api_errors import status_phrase
from stormproxy.session.reader import Session
from stormproxy.session.records import ExchangeRecord, Message
from stormproxy.wire.json_values import serialise
from stormproxy.wire.messages import header
from stormproxy.wire.websocket import Kind


def write_har(session: Session, path: Path) -> None:
    """Each entry has the response that the agent got; `_faults` says what was done to it."""
    creator = {"name": "stormproxy", "version": __version__}
    log = {"version": "1.2", "creator": creator, "entries": [_entry(each) for each in session.exchanges]}
    try:
        # The file is as private as a session, and must be new so that it cannot overwrite one.
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(serialise({"log": log}, indent=2))
    except OSError as error:
        raise UserError(f"cannot write {path}: {reason(error)}. Name a new file.") from None


def _entry(exchange: ExchangeRecord) -> dict[str, Any]:
    request, response = exchange.request, exchange.response
    query = parse_qsl(urlsplit(request.url).query, keep_blank_values=True)
    waited = response.end_ms if response.head_ms is None else response.head_ms
    return {
        "startedDateTime": exchange.time,
        "time": response.end_ms,
        "request": {
            "method": request.method,
            "url": request.url,
            "queryString": _pairs(query),
            **_common(request, request.http_version),
            **(
                {"postData": _content(request, "_encoding")}
                if request.content and not request.messages
                else {}
            ),
        },
        "response": {
            "status": response.status or 0,
            "statusText": status_phrase(response.status) if response.status else "",
            "content": {"size": len(response.content), **_content(response, "encoding")},
            "redirectURL": header(response.headers, "location"),
            **_common(response, request.http_version),
        },
        "cache": {},
        "timings": {"send": 0, "wait": waited, "receive": round(max(0, response.end_ms - waited), 1)},
        "comment": "; ".join(f"{fault.fault}: {fault.effect}" for fault in exchange.faults),
        "_faults": [fault.as_json() for fault in exchange.faults],
        "_end": response.end,
        **({} if response.messages is None else _socket_fields(exchange)),
    }


def _socket_fields(exchange: ExchangeRecord) -> dict[str, Any]:
    """The fields in which Chrome and mitmproxy keep a WebSocket's messages."""
    began = datetime.fromisoformat(exchange.time).timestamp()
    messages = [
        {
            "type": direction,
            "time": began + each.ms / 1000,
            "opcode": Kind[each.type.upper()].value,
            "data": each.text if each.type == "text" else base64.b64encode(each.content).decode(),
        }
        for direction, side in (("send", exchange.request), ("receive", exchange.response))
        for each in side.messages or ()
        if each.is_data
    ]
    return {"_resourceType": "websocket", "_webSocketMessages": sorted(messages, key=itemgetter("time"))}


def _common(message: Message, version: str) -> dict[str, Any]:
    sizes = {"headersSize": -1, "bodySize": len(message.content)}
    return {"httpVersion": version, "cookies": [], "headers": _pairs(message.headers), **sizes}


def _content(message: Message, encoding_field: str) -> dict[str, Any]:
    """HAR 1.2 has `encoding` only for a response, and a field of our own must start with an underscore."""
    text = (
        {"text": message.body_base64, encoding_field: "base64"}
        if message.body_base64
        else {"text": message.body or ""}
    )
    return {"mimeType": header(message.headers, "content-type"), **text}


def _pairs(pairs: Any) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in pairs]
