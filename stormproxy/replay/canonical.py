"""A request without what never bears on its meaning."""

import itertools
import json
import re
from fnmatch import fnmatchcase
from typing import Any

from stormproxy.redaction.markers import without_labels
from stormproxy.replay.shapes import labelled_shape_of
from stormproxy.session.records import RequestRecord, Volatility
from stormproxy.wire.json_values import Object, object_at

IDEMPOTENCY_KEY = re.compile(
    r"idempoten|dedup|client[-_]?(request[-_]?)?token|^(paypal|repeatability)-request-id$", re.I
)
_CALL_IDS = ("tool_call_id", "call_id", "tool_use_id", "toolUseId")
_HISTORIES = ("messages", "input", "contents")


def canonical(request: RequestRecord, volatility: Volatility) -> Object:
    shape = labelled_shape_of(request)
    body = object_at(shape, "body")
    if "jsonrpc" in body:
        body.pop("id", None)
        params = {key: value for key, value in object_at(body, "params").items() if key != "_meta"}
        body["params"] = {} if body.get("method") == "initialize" else params
    for key in _HISTORIES:
        if isinstance(body.get(key), list):
            body[key] = _renumbered(body[key], {})
    stripped: Object = _stripped(shape, "", volatility)
    return stripped


def _stripped(value: Any, path: str, volatility: Volatility) -> Any:
    if isinstance(value, dict):
        kept = (
            key
            for key in value
            if not (IDEMPOTENCY_KEY.search(key) or _is_named(f"{path}.{key}", volatility))
        )
        return {key: _stripped(value[key], f"{path}.{key}", volatility) for key in kept}
    if isinstance(value, list):
        return [_stripped(item, path, volatility) for item in value]
    for pattern in volatility.patterns if isinstance(value, str) else ():
        value = re.sub(pattern, "…", value)
    return value


def _is_named(path: str, volatility: Volatility) -> bool:
    globs = (re.sub(r"^\$\.?|\[[\d*]*\]", "", field) for field in volatility.fields)
    return path.count(".") > 1 and any(fnmatchcase(path, f"*.{glob}") for glob in globs)


def _renumbered(value: Any, numbers: dict[str, str]) -> Any:
    """Tool calls get ids by their order, and results that came back in another order are put in that one."""
    if isinstance(value, list):
        items = [_renumbered(item, numbers) for item in value]
        runs = itertools.groupby(items, _is_result)
        return [
            item for are_results, run in runs for item in (sorted(run, key=_text) if are_results else run)
        ]
    if not isinstance(value, dict):
        return value
    is_call = "function" in value or value.get("type") in ("tool_use", "function_call")
    fields = {}
    for key, item in sorted(value.items()):
        if isinstance(item, str) and (key in _CALL_IDS or (key == "id" and is_call)):
            fields[key] = numbers.setdefault(item, f"call {len(numbers) + 1}")
        else:
            # Arguments and results are the tools' own data, where an id means something.
            is_data = key in ("arguments", "args", "input", "json", "response")
            fields[key] = item if is_data else _renumbered(item, numbers)
    return fields


def _is_result(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    kinds = ("tool_result", "function_call_output")
    return "tool_call_id" in item or item.get("type") in kinds or "toolResult" in item


def _text(item: Any) -> str:
    return without_labels(json.dumps(item, sort_keys=True))
