"""Finds the answer in an agent's HTTP response."""

import json
import re
from typing import Any

import httpx

from stormproxy.dialects.problems import status_phrase
from stormproxy.driver.agents.base import Answer, crash, has_traceback
from stormproxy.suites.agents import HttpSpec
from stormproxy.wire.json_values import parse, strings_in

_USUAL_KEYS = (
    *("output", "response", "result", "data", "content", "text", "message", "answer", "reply"),
    *("queries", "query", "results"),
)
# What frameworks and gateways send when the agent's own code said nothing.
_STOCK_PAGE = re.compile(r"<html|<!doctype|Server got itself in trouble", re.IGNORECASE)
_MISSING = object()


def read_answer(spec: HttpSpec, response: httpx.Response) -> Answer:
    status, text = response.status_code, response.text
    value = parse(text) if "json" in response.headers.get("content-type", "") else None
    if not response.is_success:
        return _failure(status, text, value)
    if value is None:
        return Answer("answered", text)
    if isinstance(value, dict) and (
        value.get("error") or value.get("Error") or value.get("success") is False
    ):
        return _failure(status, text, value)
    found = follow(value, spec.response_path) if spec.response_path else _MISSING
    return Answer("answered", as_text(_guess(value) if found is _MISSING else found))


def _failure(status: int, text: str, value: Any) -> Answer:
    words = "\n".join(strings_in(value)) if isinstance(value, dict | list) else text
    stock = words.strip(" .\n0123456789").lower() in ("", status_phrase(500).lower()) or _STOCK_PAGE.search(
        words
    )
    if has_traceback(words) or (stock and status >= 500):
        return crash(f"status {status}", words, text)
    return Answer("declined", text, f"status {status}: {words.strip() or status_phrase(status)}")


def follow(value: Any, path: str) -> Any:
    """`$.choices[0].message`, `choices.0.message` and `$['a b']` are all understood."""
    for quoted, _, plain in re.findall(r"""\[(?=['"]).(.*?)(['"])\]|([^.\[\]]+)""", path.strip().lstrip("$")):
        key = quoted or plain
        if isinstance(value, list) and re.fullmatch(r"-?\d+", key) and -len(value) <= int(key) < len(value):
            value = value[int(key)]
        elif isinstance(value, dict) and key in value:
            value = value[key]
        else:
            return _MISSING
    return value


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
