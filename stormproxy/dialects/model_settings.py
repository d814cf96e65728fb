"""Splits a request to a model into its conversation and its settings, in any provider's format.

The settings are what a developer edits from day to day: the system prompt, the tools, the model and its parameters.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from stormproxy.dialects.model_input import is_system, tool_definitions
from stormproxy.wire.json_values import Object, as_text, dig, object_at, text_at

_TURNS = ("messages", "input", "contents", "prompt")
# What else a model reads as the conversation, and where a provider keeps the turns that came before.
_CONTEXT = (
    *("previous_response_id", "previous_interaction_id", "conversation", "context", "cachedContent"),
    *("documents", "images", "suffix", "promptVariables"),
)
_SYSTEM = ("system", "instructions", "systemInstruction", "system_instruction")
# These parameters decide what form a reply has, so a reply that was recorded under others could break sound code.
_REPLY_FORM = re.compile(
    r"stream|alt|n|background|logprobs|candidate_?count|(?:response_?)?modalities|(?:response_?|output_?|text)?format"
    r"|response_?(?:json_?)?schema|response_?mime_?type|tool_?choice|function_?calling_?config",
    re.IGNORECASE,
)
_DEFAULT_FORMS: tuple[Any, ...] = (
    {"mode": "AUTO"},
    None,
    False,
    1,
    "auto",
    "text",
    "text/plain",
    {"type": "auto"},
    {"type": "text"},
    {"auto": {}},
)
_MODEL_IN_PATH = re.compile(
    r"(?<=/deployments/)[^/]+(?=/)"
    r"|(?<=/model/).+(?=/(?:converse|invoke|count-tokens)[a-z-]*/?$)"
    r"|(?<=/)[^/]+?(?=(?::|%3A)(?:(?:streamG|g)enerateContent|(?:streamR|r)awPredict|countTokens)$)"
)


@dataclass(frozen=True)
class Settings:
    system: str
    tools: dict[str, Object]
    """Each tool's definition, by its name."""
    parameters: dict[str, str]
    """The model's name and all other fields, by their dotted paths."""


def without_model(path: str) -> str:
    """The path with any model's name blanked. Azure, Bedrock, Gemini and Vertex put one there."""
    return _MODEL_IN_PATH.sub("*", path, count=1)


def turns_of(conversation: Object) -> list[Any]:
    turns: Any = next((conversation[key] for key in _TURNS if conversation.get(key)), [])
    return turns if isinstance(turns, list) else [turns]


def split_request(path: str, query: Object, body: Object) -> tuple[Object, Settings]:
    """Returns the conversation, with the parameters that decide the reply's form, and the settings."""
    conversation = {key: _without_cache_marks(body[key]) for key in (*_TURNS, *_CONTEXT) if key in body}
    system = [body[key] for key in _SYSTEM if body.get(key)]
    for key in _TURNS:
        # A system message further down is part of the conversation, since it may tell of what has happened.
        turns = conversation.get(key)
        while isinstance(turns, list) and turns and is_system(turns[0]):
            system.append(turns.pop(0))
    rest = {key: value for key, value in body.items() if key not in (*conversation, *_SYSTEM, "tools")}
    parameters = {"model": unquote(found[0])} if (found := _MODEL_IN_PATH.search(path)) else {}
    for name, value in _fields(query | rest):
        if not _REPLY_FORM.fullmatch(name.rpartition(".")[2]):
            parameters[name] = as_text(value)
        elif not any(value == each and type(value) is type(each) for each in _DEFAULT_FORMS):
            conversation[name] = _without_descriptions(value)
    tools = {
        text_at(each, "name") or text_at(each, "type") or as_text(each): each
        for each in tool_definitions(body)
    }
    return conversation, Settings("\n".join(_texts(system)), tools, parameters)


def takes_the_same_arguments(old: Object, new: Object, arguments: Object) -> bool:
    """Whether arguments that a model wrote for a tool's old definition suit its new one as well."""
    before, after = _schema(old), _schema(new)
    if _required(after) - _required(before) - arguments.keys():
        return False
    for name, value in arguments.items():
        was, now = dig(before, "properties", name), dig(after, "properties", name)
        choices = dig(now, "enum")
        is_dropped = isinstance(choices, list) and value not in choices and choices != dig(was, "enum")
        if was is not None and (now is None or dig(was, "type") != dig(now, "type") or is_dropped):
            return False
    return True


def _schema(tool: Object) -> Object:
    keys = ("parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema")
    return next((object_at(tool, key) for key in keys if key in tool), object_at(tool, "inputSchema", "json"))


def _required(schema: Object) -> set[str]:
    names = schema.get("required")
    return set(map(str, names)) if isinstance(names, list) else set()


def _fields(holder: Object, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in holder.items():
        if isinstance(value, dict) and not _REPLY_FORM.fullmatch(key):
            yield from _fields(value, f"{prefix}{key}.")
        elif prefix + key != "toolConfig.tools":
            yield prefix + key, value


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value if isinstance(value, list) else map(value.get, ("text", "content", "parts")):
            yield from _texts(item)


def _without_cache_marks(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_cache_marks(item) for item in value if not dig(item, "cachePoint")]
    if isinstance(value, dict):
        kept = (key for key in value if key != "cache_control")
        return {key: _without_cache_marks(value[key]) if key == "content" else value[key] for key in kept}
    return value


def _without_descriptions(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_without_descriptions, schema))
    if isinstance(schema, dict):
        kept = (key for key in schema if not (key == "description" and isinstance(schema[key], str)))
        return {key: _without_descriptions(schema[key]) for key in kept}
    return schema
