"""The texts that any provider's stream sends piece by piece: replies, reasoning, arguments, further choices."""

from typing import Any

from stormproxy.wire.json_values import Object

type TextField = tuple[Object, str]

_TEXTS = frozenset(
    {"content", "text", "delta", "refusal", "response", "transcript"}
    | {"reasoning", "reasoning_content", "thinking", "summary", "arguments", "partial_json", "input"}
)
_PLACES = frozenset(
    {"index", "output_index", "content_index", "summary_index", "contentBlockIndex", "thought"}
)


def collect_streamed_texts(value: Any, path: tuple[Any, ...], groups: dict[Any, list[TextField]]) -> None:
    """Collect an event's text fields in `groups`, grouped by the streamed text that each one continues."""
    if type(value) is list:
        for item in value:
            collect_streamed_texts(item, path, groups)
    elif type(value) is dict:
        for key in _PLACES.intersection(value):
            path += (str(value[key]),)
        for key, item in value.items():
            if type(item) is str:
                if key in _TEXTS:
                    groups[path, key].append((value, key))
            elif item:
                collect_streamed_texts(item, (*path, key), groups)
