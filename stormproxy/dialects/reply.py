"""Describes a reply independently of any provider's format."""

import re
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from stormproxy.wire.json_values import Object, object_at, parse, text_at

# This estimate is close enough for English and JSON. No tokeniser is loaded, since each provider has its own.
CHARACTERS_PER_TOKEN = 4
FINISHES = ("stop", "tool_calls", "length", "content_filter", "malformed_tool_call")
INPUT_REQUIRED = "input_required"
"""The finish of a tool that asks a question, and acts only when it is called again with the answer."""

# Whole escapes come first, so that only half of a surrogate pair is left for the last branch.
_ESCAPE = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w|[\ud800-\udfff]", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """JSON text, which a fault may have left unfinished."""


@dataclass(frozen=True, slots=True)
class ToolHints:
    writes: bool | None = None
    idempotent: bool = False
    destructive: bool = False
    is_closed: bool = False
    """The tool's output schema forbids additional fields."""


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = field(default=None, compare=False)
    cache_write_tokens: int | None = field(default=None, compare=False)
    """Those of the input tokens that were read from the provider's cache, and written to it."""


@dataclass(frozen=True, slots=True)
class Reply:
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    finish: str | None = None
    """One of FINISHES, or the provider's own word for anything else."""
    usage: Usage | None = None
    error: str | None = None

    @property
    def has_content(self) -> bool:
        return bool(self.text or self.tool_calls)


def error_in(payload: Any) -> str | None:
    return text_at(payload, "error", "message") or text_at(payload, "error") or None


def arguments_object(arguments: str) -> Object:
    """Parse arguments for a provider that sends them as an object. Of unfinished JSON, the complete part is kept."""
    if (whole := parse(arguments)) is not None:
        return object_at(whole)
    # The parser of partial JSON refuses half of a surrogate pair.
    readable = _ESCAPE.sub(lambda found: found[1] or "\ufffd", arguments)
    try:
        return object_at(from_json(readable, allow_partial=True))
    except ValueError:
        return {}
