"""The messages in a request to a model, in one form for every provider."""

from typing import Any, Literal, NamedTuple

from stormproxy.dialects.model_input import is_system
from stormproxy.dialects.model_settings import turns_of
from stormproxy.wire.json_values import Object, object_at, text_at

type Role = Literal["user", "model", "tool"]

_MODEL_ITEMS = ("function_call", "custom_tool_call", "reasoning", "model_output", "thought")
_RESULT_ITEMS = ("function_call_output", "custom_tool_call_output", "function_result", "tool_result")
_RESULT_KEYS = ("functionResponse", "function_response", "toolResult")
_MARKUP = frozenset(("cache_control", "content", "parts", "role", "type"))


class Message(NamedTuple):
    role: Role
    words: str
    digest: int
    """Equal for two sendings of one message."""


def transcript(body: Any) -> list[Message]:
    """System messages are left out, since agents rewrite them in the middle of a conversation."""
    items = ({"content": each} if isinstance(each, str) else each for each in turns_of(object_at(body)))
    return [_message(item) for item in items if isinstance(item, dict) and not is_system(item)]


def earlier_reply_id(body: Any) -> str:
    """Where the provider keeps the conversation, the id of the reply that this request follows."""
    return text_at(body, "previous_response_id") or text_at(body, "previous_interaction_id")


def stored_conversation_id(body: Any) -> str:
    """The id of a conversation that the provider keeps."""
    return text_at(body, "conversation") or text_at(body, "conversation", "id")


def _message(item: Object) -> Message:
    role, kind, content = item.get("role"), item.get("type"), item.get("content") or item.get("parts")
    parts = [each for each in content if isinstance(each, dict)] if isinstance(content, list) else []
    words = (
        content
        if isinstance(content, str)
        else "\n".join(filter(None, (text_at(each, "text") for each in parts or [item])))
    )
    others = [each for each in parts if not each.get("text")]
    # A client moves its cache marks from one request to the next, and turns a text into parts to hold one.
    rest = [value for each in (item, *others) for key, value in each.items() if key not in _MARKUP]
    digest = hash((words, repr(rest), repr([each.get("content") for each in others])))
    if role in ("assistant", "model") or kind in _MODEL_ITEMS:
        return Message("model", words, digest)
    has_result = any(each.get("type") == "tool_result" or any(map(each.get, _RESULT_KEYS)) for each in others)
    is_result = has_result or role in ("tool", "function") or kind in _RESULT_ITEMS
    return Message("tool" if is_result else "user", words, digest)
