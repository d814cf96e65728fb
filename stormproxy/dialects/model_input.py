"""Describes a request to a model independently of any provider's format."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from stormproxy.dialects.slots import Slot, filled
from stormproxy.wire.json_values import Object, as_text, dig, object_at, objects_at, parse, text_at


@dataclass(frozen=True, slots=True)
class ToolResult:
    """A tool's output, on its way to the model."""

    id: str
    name: str
    """The tool's name. It is empty if the provider keeps the history, so that the request lacks the call."""
    parts: list[Slot]
    """The fields that hold the output, each as text or any JSON value."""
    is_error: bool = False
    mark: tuple[Slot, Any] | None = None
    """The field that marks the result as an error, and the value to write there."""
    is_new: bool = True
    """The result comes after the model's last turn, so the model has not seen it yet."""
    arguments: Any = None
    """What the model called the tool with: an object or JSON text, whichever the provider uses."""

    @property
    def parsed_arguments(self) -> Any:
        return parse(self.arguments) if isinstance(self.arguments, str) else self.arguments

    @property
    def text(self) -> str:
        return "\n".join(as_text(part.value) for part in self.parts)

    def fail(self, message: str) -> None:
        for position, part in enumerate(self.parts):
            words = "Error" if position else f"Error: {message}"
            part.put(words if isinstance(part.value, str) else {"error": message})
        if self.mark:
            self.mark[0].put(self.mark[1])


@dataclass(frozen=True, slots=True)
class ModelInput:
    system: str = ""
    opening: Any = None
    """The first turn, which tells one conversation from another."""
    results: list[ToolResult] = field(default_factory=list)


def text_parts(holder: Any, key: str) -> list[Slot]:
    """The slots that hold a field's text, whether the field is a string or a list of typed parts."""
    if not isinstance(holder, dict):
        return []
    return (
        [Slot(holder, key)] if isinstance(holder.get(key), str) else filled(objects_at(holder, key), "text")
    )


def text_of(holder: Any, key: str) -> str:
    return "\n".join(part.text for part in text_parts(holder, key))


def first_prompt(model_input: ModelInput, body: Any) -> str:
    """The words that opened the conversation."""
    turn = model_input.opening
    return (
        text_of(turn, "content")
        or text_of(turn, "parts")
        or text_at(body, "input")
        or text_at(body, "prompt")
    )


def is_system(message: Object) -> bool:
    return text_at(message, "role") in ("system", "developer")


def system_text(messages: Iterable[Object]) -> str:
    return "\n".join(text_of(message, "content") for message in messages if is_system(message))


def first_turn(messages: Iterable[Object]) -> Object | None:
    return next((message for message in messages if not is_system(message)), None)


def last_spoken(messages: list[Object]) -> int:
    """The position of the model's last turn."""
    spoken = (at for at, message in enumerate(messages) if message.get("role") in ("assistant", "model"))
    return max(spoken, default=-1)


def take_call(unanswered: list[Object], name: str) -> Object:
    """Remove and return the call that a result with no id answers: the first of that tool's, or of all."""
    at = next((at for at, call in enumerate(unanswered) if name in ("", call.get("name"))), None)
    return {} if at is None else unanswered.pop(at)


def chat_conversation(body: Any) -> ModelInput:
    """Read OpenAI's or Ollama's list of messages. Ollama names each result's tool, and may give no call ids."""
    messages, results = objects_at(body, "messages"), []
    spoken = last_spoken(messages)
    by_id: dict[str, Object] = {}
    unanswered: list[Object] = []
    for at, message in enumerate(messages):
        if calls := objects_at(message, "tool_calls"):
            unanswered = [object_at(call, "function") for call in calls]
            by_id |= {text_at(call, "id"): object_at(call, "function") for call in calls if call.get("id")}
        if message.get("role") in ("tool", "function"):
            call_id = text_at(message, "tool_call_id")
            name = (
                text_at(by_id, call_id, "name") or text_at(message, "tool_name") or text_at(message, "name")
            )
            in_order = take_call(unanswered, name)
            arguments = dig(by_id.get(call_id, in_order), "arguments")
            name, parts = name or text_at(in_order, "name"), text_parts(message, "content")
            results.append(ToolResult(call_id, name, parts, is_new=at > spoken, arguments=arguments))
    return ModelInput(system_text(messages), first_turn(messages), results)


def tool_definitions(body: Any) -> list[Object]:
    """Each tool that a request offers, in any provider's form."""
    listed = objects_at(body, "tools") + objects_at(body, "toolConfig", "tools")
    return [
        each
        for item in listed
        for each in objects_at(item, "functionDeclarations")
        or objects_at(item, "function_declarations")
        or [object_at(item, "function") or object_at(item, "toolSpec") or item]
    ]


def offered_tools(body: Any) -> dict[str, str]:
    """The name and description of each tool that a request offers."""
    tools = tool_definitions(body)
    return {text_at(each, "name"): text_at(each, "description") for each in tools if text_at(each, "name")}


def forbids_tools(body: Any) -> bool:
    """Whether a request tells the model to call no tool, in any provider's form."""
    choices = (
        text_at(body, "tool_choice"),
        text_at(body, "tool_choice", "type"),
        text_at(body, "generation_config", "tool_choice"),
        text_at(body, "toolConfig", "functionCallingConfig", "mode"),
    )
    return "none" in map(str.lower, choices)
