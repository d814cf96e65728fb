"""Puts a prompt into the request that a suite describes."""

import json
import re

import httpx

from stormproxy.suites.agents import HttpSpec
from stormproxy.wire.json_values import parse, serialise

_DEFAULT_TEMPLATE = '{"input": "{prompt}"}'
_PLACEHOLDER = re.compile(r"\{([A-Za-z]\w*)\}")
_JSON_PIECE = re.compile(rf'"(?:[^"\\]|\\.)*"|{_PLACEHOLDER.pattern}')


def request_for(spec: HttpSpec, endpoint: str, prompt: str) -> httpx.Request:
    template = spec.request_template or _DEFAULT_TEMPLATE
    body, is_json = render(
        template if isinstance(template, str) else json.dumps(template), {"prompt": prompt}
    )
    url = httpx.URL(endpoint).copy_merge_params(spec.query_params)
    if spec.method in ("get", "delete"):
        fields = parse(body) if is_json else None
        fields = fields if isinstance(fields, dict) else {"q": body}
        query = {
            name: value if isinstance(value, str) else json.dumps(value) for name, value in fields.items()
        }
        return httpx.Request(spec.method, url.copy_merge_params(query), headers=spec.headers)
    headers = httpx.Headers(spec.headers)
    headers.setdefault("content-type", "application/json" if is_json else "text/plain; charset=utf-8")
    return httpx.Request(spec.method, url, headers=headers, content=body.encode(errors="backslashreplace"))


def render(template: str, values: dict[str, str]) -> tuple[str, bool]:
    """The body, and whether it is JSON. In JSON a value is escaped, so no prompt can change the structure."""

    def value_of(found: re.Match[str]) -> str:
        return values.get(re.sub(r"[^a-z0-9]", "", found[1].lower()), found[0])

    def in_json(found: re.Match[str]) -> str:
        if found[1] is None:
            return _PLACEHOLDER.sub(lambda inner: serialise(value_of(inner)).decode()[1:-1], found[0])
        value = value_of(found)
        is_number = found[1] != "prompt" and type(parse(value)) in (int, float, bool)
        return value if is_number else serialise(value).decode()

    outline = _JSON_PIECE.sub(lambda found: found[0] if found[1] is None else "0", template)
    if isinstance(parse(outline), dict | list):
        return _JSON_PIECE.sub(in_json, template), True
    return _PLACEHOLDER.sub(value_of, template), False
