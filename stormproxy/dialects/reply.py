"""What a reply says, in no provider's words."""

from dataclasses import dataclass

# Close enough for English and JSON. No tokeniser is loaded, since each provider has its own.
CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """JSON text, which a fault may have left unfinished."""


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int | None = None
    output_tokens: int | None = None


@dataclass(frozen=True, slots=True)
class Reply:
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    finish: str | None = None
    """stop, tool_calls, length or content_filter; the provider's own word for anything else."""
    usage: Usage | None = None
    error: str | None = None

    @property
    def has_content(self) -> bool:
        return bool(self.text or self.tool_calls)
