"""The name and values of a tool call, by which its traffic is paired with what a model asked for or was told."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import unquote

from stormproxy.dialects import ApiCall
from stormproxy.redaction.markers import REDACTED
from stormproxy.rules.fields import arguments_of

# These limits bound the memory that a remembered call takes.
_MOST_VALUES = 64
_LONGEST_VALUE = 100
_NAME_WORD = re.compile(r"[A-Z]?[a-z]{3,}")
_VAGUE_WORDS = frozenset(("api", "all", "and", "call", "for", "get", "list", "mcp", "set", "the", "tool"))
_WHOLE_NUMBER = re.compile(r"^(-?\d+)\.0*$")


@dataclass(frozen=True, slots=True)
class Signature:
    name: str
    """The tool's name or, for a plain HTTP request, its path."""
    values: frozenset[str]
    is_mcp: bool = False
    """A model knows an MCP tool by its own name, perhaps after the server's."""

    @classmethod
    def of_traffic(cls, call: ApiCall) -> Self:
        path = "" if call.rpc else call.request.path
        values = _values([list(map(unquote, path.split("/"))), *arguments_of(call)])
        return cls((call.tool or path)[: 4 * _LONGEST_VALUE].lower(), values, bool(call.rpc and call.tool))

    @classmethod
    def of_request(cls, name: str, arguments: Any) -> Self:
        """The signature of what a model asked for."""
        return cls(name[:_LONGEST_VALUE], _values(arguments))

    def is_named_in(self, traffic: "Signature") -> bool:
        """Whether a word of the tool's name is in the traffic's, as `get_order` is in `/orders/7`."""
        if traffic.is_mcp:
            return self.name.lower().endswith(traffic.name)
        words = {word.lower().removesuffix("s") for word in _NAME_WORD.findall(self.name)} - _VAGUE_WORDS
        return self.name.lower() == traffic.name or any(word in traffic.name for word in words)


def distinctive(values: Iterable[str]) -> frozenset[str]:
    """The values that two calls are unlikely to share by chance, such as ids."""
    return frozenset(
        value for value in values if len(value) >= 8 or (len(value) >= 3 and any(map(str.isdigit, value)))
    )


def _values(arguments: Any) -> frozenset[str]:
    texts = (_WHOLE_NUMBER.sub(r"\1", text.strip().lower()) for text in _scalars(arguments))
    kept = (text[:_LONGEST_VALUE] for text in texts if text and REDACTED[:-1].lower() not in text)
    return frozenset(itertools.islice(kept, _MOST_VALUES))


def _scalars(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _scalars(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
