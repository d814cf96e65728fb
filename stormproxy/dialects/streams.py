"""The texts that any provider's stream sends piece by piece: replies, reasoning, arguments, further choices."""

from typing import Any

from stormproxy.wire.json_values import Object

type Piece = tuple[Object, str]

_TEXTS = frozenset(
    {"content", "text", "delta", "refusal", "response", "transcript"}
    | {"reasoning", "reasoning_content", "thinking", "summary", "arguments", "partial_json", "input"}
)
_PLACES = frozenset(
    {"index", "output_index", "content_index", "summary_index", "contentBlockIndex", "thought"}
)


def running_texts(value: Any, path: tuple[Any, ...], strands: dict[Any, list[Piece]]) -> None:
    """Collect an event's text fields in `strands`, grouped by the streamed text that each one continues."""
    if type(value) is list:
        for item in value:
            running_texts(item, path, strands)
    elif type(value) is dict:
        for key in _PLACES.intersection(value):
            path += (str(value[key]),)
        for key, item in value.items():
            if type(item) is str:
                if key in _TEXTS:
                    strands[path, key].append((value, key))
            elif item:
                running_texts(item, (*path, key), strands)
