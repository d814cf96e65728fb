"""Removes from a request's body what a client numbers or orders anew each time that it sends it."""

import itertools
from collections.abc import Callable
from typing import Any

from stormproxy.wire.json_values import Object, object_at

_CALL_IDS = ("tool_call_id", "call_id", "tool_use_id", "toolUseId")
_HISTORIES = ("messages", "input", "contents")


def normalise(body: Object, order: Callable[[Any], str]) -> None:
    """Edits the body in place. Tools' results that came back side by side are sorted by `order`."""
    normalise_rpc(body)
    for key in _HISTORIES:
        if isinstance(body.get(key), list):
            body[key] = _renumbered(body[key], {}, order)


def normalise_rpc(body: Object) -> None:
    if "jsonrpc" in body:
        body.pop("id", None)
        params = {key: value for key, value in object_at(body, "params").items() if key != "_meta"}
        body["params"] = {} if body.get("method") == "initialize" else params


def may_be_renumbered(path: str) -> bool:
    """Whether `normalise` may replace the value at this dotted path of a body, which has no list positions."""
    return path.partition(".")[0] in _HISTORIES and path.rpartition(".")[2] in (*_CALL_IDS, "id")


def _renumbered(value: Any, numbers: dict[str, str], order: Callable[[Any], str]) -> Any:
    """Replace tool call ids with sequence numbers, and sort results that stand next to each other."""
    if isinstance(value, list):
        items = [_renumbered(item, numbers, order) for item in value]
        runs = itertools.groupby(items, _is_result)
        return [
            item for are_results, run in runs for item in (sorted(run, key=order) if are_results else run)
        ]
    if not isinstance(value, dict):
        return value
    is_call = "function" in value or value.get("type") in ("tool_use", "function_call")
    fields = {}
    for key, item in sorted(value.items()):
        if isinstance(item, str) and (key in _CALL_IDS or (key == "id" and is_call)):
            fields[key] = numbers.setdefault(item, f"call {len(numbers) + 1}")
        else:
            # Arguments and results are left alone, because an id in a tool's own data has meaning.
            is_data = key in ("arguments", "args", "input", "json", "response", "result")
            fields[key] = item if is_data else _renumbered(item, numbers, order)
    return fields


def _is_result(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    kinds = ("tool_result", "function_call_output", "function_result")
    return "tool_call_id" in item or item.get("type") in kinds or "toolResult" in item
