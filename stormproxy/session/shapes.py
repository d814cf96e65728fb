"""What makes two requests the same: method, URL and body, without headers, key order or spacing."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, urlsplit

from stormproxy.session.masking import REDACTED
from stormproxy.session.records import RequestRecord
from stormproxy.text import excerpt
from stormproxy.wire.json_values import Object, parse
from stormproxy.wire.messages import header, media_type

_ABSENT = object()


def shape_of(request: RequestRecord) -> Object:
    url = urlsplit(request.url)
    return {
        "method": request.method,
        "host": url.netloc.lower(),
        "path": url.path,
        "query": _fields(url.query),
        "body": _body(request),
    }


def fingerprint(shape: Object) -> str:
    return hashlib.sha256(json.dumps(shape, sort_keys=True).encode()).hexdigest()


def _fields(text: str) -> Object:
    fields = parse_qs(text, keep_blank_values=True, errors="surrogateescape")
    return {name: values[0] if len(values) == 1 else values for name, values in fields.items()}


def _body(request: RequestRecord) -> Any:
    text = request.content.decode(errors="surrogateescape")
    if isinstance(value := parse(text), dict | list):
        return value
    if media_type(request.headers) == "application/x-www-form-urlencoded":
        return _fields(text)
    if boundary := re.search(r'boundary="?([^";]+)', header(request.headers, "content-type")):
        return text.replace(boundary[1], "BOUNDARY")
    return text


@dataclass(frozen=True)
class Difference:
    path: str
    recorded: Any
    sent: Any

    def __str__(self) -> str:
        path = "$" + self.path.removeprefix("body") if self.path.startswith("body") else self.path
        recorded, sent = (_show(value) for value in (self.recorded, self.sent))
        # Long prompts differ far from their start.
        same = next((i for i, (a, b) in enumerate(zip(recorded, sent, strict=False)) if a != b), 0)
        if same > 40:
            recorded, sent = f"…{recorded[same - 20 :]}", f"…{sent[same - 20 :]}"
        return f"{path}: recorded {excerpt(recorded, 80)}, sent {excerpt(sent, 80)}"


def _show(value: Any) -> str:
    return "nothing" if value is _ABSENT else json.dumps(value, ensure_ascii=False)


def differences(recorded: Any, sent: Any, path: str = "") -> Iterator[Difference]:
    """Where two shapes differ. A redacted part stands for any secret, so a replay needs no real key."""
    if isinstance(recorded, dict) and isinstance(sent, dict):
        for key in recorded | sent:
            inner = f"{path}.{key}" if path else key
            yield from differences(recorded.get(key, _ABSENT), sent.get(key, _ABSENT), inner)
    elif isinstance(recorded, list) and isinstance(sent, list):
        for index in range(max(len(recorded), len(sent))):
            left, right = (items[index] if index < len(items) else _ABSENT for items in (recorded, sent))
            yield from differences(left, right, f"{path}[{index}]")
    elif isinstance(recorded, str) and isinstance(sent, str):
        if recorded != sent and not (_covers(recorded, sent) or _covers(sent, recorded)):
            yield Difference(path, recorded, sent)
    elif recorded == REDACTED and type(sent) in (int, float):
        return
    elif recorded != sent or isinstance(recorded, bool) != isinstance(sent, bool):
        yield Difference(path, recorded, sent)


def _covers(redacted: str, text: str) -> bool:
    if REDACTED not in redacted:
        return False
    first, *middle, last = redacted.split(REDACTED)
    if len(text) < len(first) + len(last) or not (text.startswith(first) and text.endswith(last)):
        return False
    rest = text[len(first) : len(text) - len(last)]
    for piece in middle:
        secret, found, rest = rest.partition(piece) if piece else ("", "", rest)
        if (piece and not found) or " " in secret:
            return False
    return " " not in rest
