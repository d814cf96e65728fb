"""The messages in a request to a model, in one form for every provider."""

from typing import Any, Literal, NamedTuple

from stormproxy.dialects.model_input import is_system, text_of
from stormproxy.dialects.model_settings import turns_of
from stormproxy.wire.json_values import Object, object_at, objects_at, strings_in, text_at

type Role = Literal["user", "model", "tool"]

_MODEL_ITEMS = ("function_call", "custom_tool_call", "reasoning", "model_output", "thought")
_RESULT_ITEMS = ("function_call_output", "custom_tool_call_output", "function_result", "tool_result")
_RESULT_KEYS = ("functionResponse", "function_response", "toolResult")
# These come and go as a client moves its cache marks, or turns a text into a list of parts.
_MARKUP = frozenset(("ephemeral", "text", "input_text", "message"))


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
    words = text_of(item, "content") or text_of(item, "parts") or text_at(item, "text")
    return Message(_role(item), words, hash(tuple(each for each in strings_in(item) if each not in _MARKUP)))


def _role(item: Object) -> Role:
    role, kind = text_at(item, "role"), text_at(item, "type")
    if role in ("assistant", "model") or kind in _MODEL_ITEMS:
        return "model"
    parts = objects_at(item, "content") or objects_at(item, "parts")
    has_result = any(part.get("type") == "tool_result" or any(map(part.get, _RESULT_KEYS)) for part in parts)
    return "tool" if has_result or role in ("tool", "function") or kind in _RESULT_ITEMS else "user"
