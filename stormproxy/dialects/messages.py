"""A request to a model as people read it: its messages, tool calls and results, in one form for every provider."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from stormproxy.dialects.model_input import is_system
from stormproxy.dialects.model_settings import split_request, turns_of
from stormproxy.wire.json_values import Object, as_text, object_at, objects_at, text_at

type Kind = Literal["system", "user", "model", "tool_call", "tool_result"]

# Some providers wrap a call or a result in one of these keys. The others give it a `type`.
_CALLS = ("function", "functionCall", "function_call", "toolUse", "tool_use", "custom_tool_call")
_RESULTS = (
    *("functionResponse", "function_response", "toolResult", "tool_result", "function_result"),
    *("function_call_output", "custom_tool_call_output"),
)


class Piece(NamedTuple):
    kind: Kind
    text: str
    name: str = ""
    """The tool's name, where the request gives it."""


def pieces_of(body: Object) -> Iterator[Piece]:
    conversation, settings = split_request("", {}, body)
    if settings.system:
        yield Piece("system", settings.system)
    for turn in turns_of(conversation):
        item = turn if isinstance(turn, dict) else {"content": turn}
        if tool := _tool_piece(item):
            yield tool
        elif item.get("role") in ("tool", "function"):
            yield Piece("tool_result", _text_of(item.get("content")), text_at(item, "name"))
        else:
            yield from _message_pieces(item)


def _message_pieces(item: Object) -> Iterator[Piece]:
    is_model = item.get("role") in ("assistant", "model") or item.get("type") in ("reasoning", "model_output")
    kind: Kind = "system" if is_system(item) else "model" if is_model else "user"
    content = item.get("content") or item.get("parts") or ([] if "role" in item else [item])
    for part in (*(content if isinstance(content, list) else [content]), *objects_at(item, "tool_calls")):
        yield _tool_piece(object_at(part)) or Piece(kind, _words_of(part))


def _tool_piece(item: Object) -> Piece | None:
    for kind in (*_CALLS, *_RESULTS):
        if inner := object_at(item, kind) or (item if item.get("type") == kind else None):
            keys = ("arguments", "args", "input", "output", "result", "response", "content")
            value = next((inner[key] for key in keys if key in inner), "")
            if kind in _CALLS:
                return Piece("tool_call", as_text(value), text_at(inner, "name"))
            return Piece("tool_result", _text_of(value), text_at(inner, "name"))
    return None


def _text_of(content: Any) -> str:
    parts = content if isinstance(content, list) else [content or ""]
    return "\n".join(text_at(each, "text") or as_text(each) for each in parts)


def _words_of(part: Any) -> str:
    """An image or the like is only named."""
    if not isinstance(part, dict):
        return as_text(part)
    return text_at(part, "text") or f"[{text_at(part, 'type') or next(iter(part), 'empty')}]"
