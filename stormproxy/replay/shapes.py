"""What makes two requests the same: method, URL and body, without headers, key order or spacing."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, urlsplit

from stormproxy.core.text import excerpt
from stormproxy.redaction.markers import REDACTED, without_key_labels, without_labels
from stormproxy.redaction.secret_names import Hint, names_a_record, parameter_hint
from stormproxy.session.records import RequestRecord
from stormproxy.wire.json_values import Object, parse
from stormproxy.wire.messages import header, media_type

_ABSENT = object()
_ENCODED_MARKER = re.compile(r"%5B(REDACTED[a-z-]*)%5D", re.IGNORECASE)


def shape_of(request: RequestRecord) -> Object:
    """The request's shape, without the labels of API keys, since a call with a refreshed key is the same call."""
    shape = labelled_shape_of(request)
    has_key = "REDACTED-key" in request.url or "REDACTED-key" in (request.body or "")
    return relabelled(shape, without_key_labels) if has_key or request.body_base64 else shape


def labelled_shape_of(request: RequestRecord) -> Object:
    return address_of(request.method, request.url) | {"body": _body(request)}


def address_of(method: str, url: str) -> Object:
    """The part of a shape that is not the body."""
    parts = urlsplit(url)
    return {
        "method": method,
        "host": parts.netloc.lower(),
        # An agent that was served a marker may send it back in a path.
        "path": _ENCODED_MARKER.sub(r"[\1]", parts.path),
        "query": _fields(parts.query) if parts.query else {},
    }


def relabelled[T](value: T, change: Callable[[str], str]) -> T:
    """A copy of a JSON value, with its markers changed."""
    text = json.dumps(value)
    return value if (changed := change(text)) == text else json.loads(changed)


def fingerprint(shape: Object) -> str:
    return hashlib.sha256(json.dumps(shape, sort_keys=True).encode()).hexdigest()


def _fields(text: str) -> Object:
    fields = parse_qs(text, keep_blank_values=True, errors="surrogateescape")
    return {name: values[0] if len(values) == 1 else values for name, values in fields.items()}


def _body(request: RequestRecord) -> Any:
    # A WebSocket is matched by its handshake, and its messages one by one as they come.
    text = "" if request.messages else request.content.decode(errors="surrogateescape")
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
        # The common start is left out, because two long prompts often differ only far into the text.
        same = next((i for i, (a, b) in enumerate(zip(recorded, sent, strict=False)) if a != b), 0)
        if same > 40:
            recorded, sent = f"…{recorded[same - 20 :]}", f"…{sent[same - 20 :]}"
        return f"{path}: recorded {excerpt(recorded, 80)}, sent {excerpt(sent, 80)}"


def _show(value: Any) -> str:
    return "nothing" if value is _ABSENT else json.dumps(value, ensure_ascii=False)


def differences(recorded: Any, sent: Any, path: str = "") -> Iterator[Difference]:
    """Where two shapes differ. A marker stands for any secret here; `stand_ins` compares their labels."""
    if isinstance(recorded, dict) and isinstance(sent, dict):
        for key in recorded | sent:
            inner = f"{path}.{key}" if path else key
            yield from differences(recorded.get(key, _ABSENT), sent.get(key, _ABSENT), inner)
    elif isinstance(recorded, list) and isinstance(sent, list):
        for index in range(max(len(recorded), len(sent))):
            left, right = (items[index] if index < len(items) else _ABSENT for items in (recorded, sent))
            yield from differences(left, right, f"{path}[{index}]")
    elif isinstance(recorded, str) and isinstance(sent, str):
        recorded, sent = without_labels(recorded), without_labels(sent)
        if recorded != sent and not _may_be_equal(recorded, sent, path):
            yield Difference(path, recorded, sent)
    elif _hides_a_number(recorded, sent) or _hides_a_number(sent, recorded):
        return
    elif recorded != sent or isinstance(recorded, bool) != isinstance(sent, bool):
        yield Difference(path, recorded, sent)


def _hides_a_number(text: Any, number: Any) -> bool:
    return isinstance(text, str) and without_labels(text) == REDACTED and type(number) in (int, float)


def _may_be_equal(recorded: str, sent: str, path: str) -> bool:
    """Whether two texts may be equal although only one is redacted, as with a dummy key or an older release."""
    name = path.rpartition(".")[2]
    if REDACTED in (recorded, sent) and (hint := parameter_hint(name)):
        # A marker does not match a plain value such as `?key=PROJ-1234`, which names a different record.
        return recorded == REDACTED or not (hint is Hint.FAINT or names_a_record(name))
    return _covers(recorded, sent) or _covers(sent, recorded)


def _covers(redacted: str, text: str) -> bool:
    if REDACTED not in redacted:
        return False
    first, *middle, last = redacted.split(REDACTED)
    if len(text) < len(first) + len(last) or not (text.startswith(first) and text.endswith(last)):
        return False
    rest = text[len(first) : len(text) - len(last)]
    for before, piece in zip([first, *middle], middle, strict=False):
        secret, found, rest = rest.partition(piece) if piece else ("", "", rest)
        if (piece and not found) or not _is_one_value(secret, before):
            return False
    return _is_one_value(rest, [first, *middle][-1])


def _is_one_value(hidden: str, before: str) -> bool:
    """Whether one marker could have replaced this text, which must be one word or all of a quoted string."""
    quote = before[-1:]
    return " " not in hidden or (quote in ("'", '"') and quote not in hidden)
