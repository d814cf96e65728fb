"""Gives the newest lines of the proxy's session to a viewer, a bounded amount at a time."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from stormproxy.core.errors import UserError, reason

_MOST_BYTES = 4 * 1024 * 1024
# A reader that is further behind than this skips ahead, so that heavy traffic cannot make it cost the proxy more.
_MOST_BYTES_BEHIND = 4 * _MOST_BYTES


class Lines(NamedTuple):
    content: bytes
    """The header of their file, and then whole lines."""
    cursor: str
    follows_on: bool
    """False if they are not the lines that come straight after the given cursor."""


def lines_after(paths: Sequence[Path], cursor: str) -> Lines:
    """`paths` are the session's files so far. A cursor is a file's number among them, and an offset."""
    found = re.fullmatch(r"(\d{1,9}):(\d{1,15})", cursor)
    number, offset = map(int, found.groups()) if found else (len(paths), 0)
    try:
        sizes = [path.stat().st_size if path.exists() else -1 for path in paths[number:]]
        follows_on = bool(sizes) and min(sizes) >= 0 and 0 <= sum(sizes) - offset <= _MOST_BYTES_BEHIND
        if not follows_on:
            number, offset = len(paths) - 1, max(0, paths[-1].stat().st_size - _MOST_BYTES)
        with paths[number].open("rb") as file:
            header = file.readline()
            # This stays in place at the start of a line, and otherwise moves on to the next one.
            file.seek(max(offset, len(header)) - 1)
            if not file.readline().endswith(b"\n"):
                return Lines(header, "", follows_on=False)
            start, content = file.tell(), file.read(_MOST_BYTES) + file.readline()
    except OSError as error:
        raise UserError(f"cannot read the session: {reason(error)}.") from None
    content = content[: content.rfind(b"\n") + 1]
    is_spent = not content and number + 1 < len(paths)
    return Lines(
        header + content, f"{number + 1}:0" if is_spent else f"{number}:{start + len(content)}", follows_on
    )
