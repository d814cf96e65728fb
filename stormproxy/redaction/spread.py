"""Redacts a secret that a model's stream spreads over many events, where no search of the bytes finds it."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from stormproxy.dialects.framing import Event
from stormproxy.dialects.streams import TextField, collect_streamed_texts


def redact_across(events: Iterable[Event], redact: Callable[[str], str]) -> bool:
    """Edits the events in place, and says whether it did."""
    groups: dict[Any, list[TextField]] = defaultdict(list)
    for event in events:
        collect_streamed_texts(event.data, (), groups)
    changes = [_redact_joined(pieces, redact) for pieces in groups.values()]
    return any(changes)


def _redact_joined(pieces: list[TextField], redact: Callable[[str], str]) -> bool:
    whole = "".join([holder[key] for holder, key in pieces])
    if (hidden := redact(whole)) == whole:
        return False
    # The pieces before the first change stay as they are, and the next piece gets all the remaining text.
    same, done = len(os.path.commonprefix([whole, hidden])), 0  # noqa: RUF071 (these are not paths)
    for number, (holder, key) in enumerate(pieces, 1):
        is_unchanged = done + len(holder[key]) <= same and number < len(pieces)
        holder[key] = holder[key] if is_unchanged else hidden[done:]
        done += len(holder[key])
        same = same if is_unchanged else -1
    return True
