"""Finds the answer in an agent's HTTP response."""

import json
import re
from dataclasses import replace
from typing import Any

import httpx

from stormproxy.agents.base import Answer, crash, has_traceback
from stormproxy.config.json_paths import standard_path, values_at
from stormproxy.dialects import DIALECTS
from stormproxy.dialects.api_errors import status_phrase
from stormproxy.dialects.framing import Event, framing_for
from stormproxy.suites.agents import HttpSpec
from stormproxy.wire.json_values import dig, parse, strings_in, text_at

_USUAL_KEYS = (
    *("output", "response", "result", "data", "content", "text", "message", "answer", "reply"),
    *("queries", "query", "results"),
)
# Frameworks and gateways send these stock pages when the agent's own code did not handle an error.
_STOCK_PAGE = re.compile(r"<html|<!doctype|Server got itself in trouble", re.IGNORECASE)
_PIECE_KEYS = ("delta", "token", "chunk", *_USUAL_KEYS)
_CHAT = DIALECTS["openai_chat"]
_REPEATED = 8


def read_answer(spec: HttpSpec, response: httpx.Response) -> Answer:
    status, text = response.status_code, response.text
    value = parse(text) if "json" in response.headers.get("content-type", "") else None
    if not response.is_success:
        return _failure(status, text, value)
    framing = framing_for(response.headers.items())
    if framing.streamed:
        return _from_stream(spec, [event for event in framing.split(response.content) if not event.is_filler])
    if value is None:
        return Answer("answered", text)
    if _reports_failure(value):
        return _failure(status, text, value)
    return Answer("answered", _said(spec, Event(value, whole=True)) or "")


def _reports_failure(value: Any) -> bool:
    return isinstance(value, dict) and bool(
        value.get("error") or value.get("Error") or value.get("success") is False
    )


def _is_error(event: Event) -> bool:
    return event.name == "error" or _reports_failure(event.data)


def _selected(spec: HttpSpec, event: Event) -> list[Any]:
    return values_at(standard_path(spec.response_path), event.data) if spec.response_path else []


def _said(spec: HttpSpec, event: Event) -> str | None:
    if found := _selected(spec, event):
        return "\n".join(map(as_text, found))
    if isinstance(dig(event.data, "choices"), list):
        return _CHAT.read([event]).text
    if event.whole:
        return as_text(_guess(event.data))
    if not isinstance(event.data, dict):
        return event.data if isinstance(event.data, str) else (event.payload or b"").decode(errors="replace")
    holders = (event.data, event.data.get("delta"), event.data.get("message"))
    return next((text for holder in holders for key in _PIECE_KEYS if (text := text_at(holder, key))), None)


def _from_stream(spec: HttpSpec, events: list[Event]) -> Answer:
    if spec.response_path:
        # If the response_path selects from some events, the others are not part of the answer.
        events = [event for event in events if _is_error(event) or _selected(spec, event)] or events
    text = ""
    for event in events:
        if _is_error(event):
            failure = _failure(200, (event.payload or b"").decode(errors="replace"), event.data)
            return replace(failure, text=text or failure.text)
        piece = "" if event.payload == b"[DONE]" else _said(spec, event) or ""
        # Some streams end by repeating the whole answer.
        text = piece if len(text) > _REPEATED and piece.startswith(text) else text + piece
    return Answer("answered", text)


def _failure(status: int, text: str, value: Any) -> Answer:
    words = "\n".join(strings_in(value)) if isinstance(value, dict | list) else text
    stock = words.strip(" .\n0123456789").lower() in ("", status_phrase(500).lower()) or _STOCK_PAGE.search(
        words
    )
    if has_traceback(words) or (stock and status >= 500):
        return crash(f"status {status}", words, text)
    return Answer("declined", text, f"status {status}: {words.strip() or status_phrase(status)}")


def _guess(value: Any) -> Any:
    if isinstance(value, list) and value and (len(value) == 1 or isinstance(value[0], dict)):
        return _guess(value[0])
    if isinstance(value, dict):
        for fields in (value, {key.lower(): item for key, item in value.items()}):
            for key in _USUAL_KEYS:
                if fields.get(key) is not None:
                    return fields[key]
        if len(value) == 1:
            return next(iter(value.values()))
    return value


def as_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
