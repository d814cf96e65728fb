"""Puts a prompt into the request that a suite describes."""

import json
import re
from urllib.parse import parse_qsl

import httpx

from stormproxy.agents.base import Question
from stormproxy.suites.agents import HttpSpec, OpenAISpec
from stormproxy.wire.json_values import as_text, object_at, parse, serialise

_DEFAULT_TEMPLATE = '{"input": "{prompt}"}'
_CHAT_PATH = "/chat/completions"
_FORM = re.compile(r"[\w.-]+=[^\s&]*(?:&[\w.-]+=[^\s&]*)*")
_PLACEHOLDER = re.compile(r"\{([A-Za-z]\w*)\}")
_JSON_PIECE = re.compile(rf'"(?:[^"\\]|\\.)*"|{_PLACEHOLDER.pattern}')


class MissingField(Exception):
    """The template takes only fields from the prompt, and the prompt lacks one."""


def request_for(spec: HttpSpec, endpoint: str, question: Question) -> httpx.Request:
    headers, url = httpx.Headers(spec.headers), httpx.URL(endpoint).copy_merge_params(spec.query_params)
    if isinstance(spec, OpenAISpec):
        if spec.api_key:
            headers.setdefault("authorization", f"Bearer {spec.api_key}")
        url = url.copy_with(path=url.path.rstrip("/").removesuffix(_CHAT_PATH) + _CHAT_PATH)
        usual = json.dumps({"model": spec.model, "stream": spec.stream, "messages": "{messages}"})
    else:
        usual = _DEFAULT_TEMPLATE
    template = spec.request_template or usual
    template = template if isinstance(template, str) else json.dumps(template)
    template = template.replace('"{messages}"', "{messages}")
    names = _PLACEHOLDER.findall(template)
    keeps_history = "messages" in names or "session_id" in names
    values = _structured(question.prompt) if spec.parse_structured_input else {}
    values |= {
        "prompt": question.prompt if keeps_history else question.text,
        "sessionid": question.session_id,
    }
    values["messages"] = as_text(question.messages)
    if "prompt" not in names and (missing := [name for name in names if _key(name) not in values]):
        raise MissingField(missing[0])
    body, is_json = render(template, values)
    form = (
        {name: render(value, values)[0] for name, value in parse_qsl(template.strip())}
        if _FORM.fullmatch(template.strip())
        else None
    )
    if spec.method in ("get", "delete"):
        fields = form or object_at(parse(body) if is_json else None) or {"q": body}
        query = {name: as_text(value) for name, value in fields.items()}
        return httpx.Request(spec.method, url.copy_merge_params(query), headers=headers)
    if form:
        return httpx.Request(spec.method, url, headers=headers, data=form)
    headers.setdefault("content-type", "application/json" if is_json else "text/plain; charset=utf-8")
    return httpx.Request(spec.method, url, headers=headers, content=body.encode(errors="backslashreplace"))


def _key(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _structured(prompt: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for line in prompt.splitlines():
        if separator := next((each for each in (":", "=", " - ") if each in line), None):
            name, _, value = line.partition(separator)
            values.setdefault(_key(name), value.strip())
    return values


def render(template: str, values: dict[str, str]) -> tuple[str, bool]:
    """The body, and whether it is JSON. In JSON a value is escaped, so no prompt can change the structure."""

    def value_of(found: re.Match[str]) -> str:
        return values.get(_key(found[1]), found[0])

    def in_json(found: re.Match[str]) -> str:
        if found[1] is None:
            return _PLACEHOLDER.sub(lambda inner: serialise(value_of(inner)).decode()[1:-1], found[0])
        value = value_of(found)
        is_number = found[1] != "prompt" and type(parse(value)) in (int, float, bool)
        return value if is_number or found[1] == "messages" else serialise(value).decode()

    outline = _JSON_PIECE.sub(lambda found: found[0] if found[1] is None else "0", template)
    if isinstance(parse(outline), dict | list):
        return _JSON_PIECE.sub(in_json, template), True
    return _PLACEHOLDER.sub(value_of, template), False
