"""What both agents tell the model, and how they read its stream."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from openai.types.chat import ChatCompletionChunk

SYSTEM = {
    "role": "system",
    "content": "You are a shop's support agent. Look an order up before you act on it.",
}
_ONE_ORDER = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOLS: list[Any] = [
    {"type": "function", "function": {"name": name, "description": purpose, "parameters": _ONE_ORDER}}
    for name, purpose in (("get_order", "Look an order up."), ("refund_order", "Refund an order in full."))
]


@dataclass
class Turn:
    text: str = ""
    calls: dict[int, dict[str, Any]] = field(default_factory=dict)
    finish: str | None = None

    def as_message(self) -> dict[str, Any]:
        return {"role": "assistant", "content": self.text or None, "tool_calls": list(self.calls.values())}


def read_turn(chunks: Iterable[ChatCompletionChunk]) -> Turn:
    turn = Turn()
    for choice in (choice for chunk in chunks for choice in chunk.choices):
        turn.text += choice.delta.content or ""
        turn.finish = choice.finish_reason or turn.finish
        for piece in choice.delta.tool_calls or ():
            empty = {"id": piece.id, "type": "function", "function": {"name": "", "arguments": ""}}
            function = turn.calls.setdefault(piece.index, empty)["function"]
            function["name"] += (piece.function and piece.function.name) or ""
            function["arguments"] += (piece.function and piece.function.arguments) or ""
    return turn
