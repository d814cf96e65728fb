"""Keeps a `traceparent` whole. It is no secret, and a pattern for ids or numbers would often match a part of it."""

import re
from collections.abc import Callable

from stormproxy.wire.traceparent import TRACEPARENT

_FIELD = re.compile(rf'("traceparent"\s*:\s*")((?i:{TRACEPARENT.pattern}))?(?=")')


def is_traceparent(name: str, value: str) -> bool:
    return name.lower() == "traceparent" and TRACEPARENT.fullmatch(value.strip()) is not None


def sparing_traceparents(text: str, redact: Callable[[str], str]) -> str:
    """Redact JSON with its `traceparent` fields emptied, and then fill them in again."""
    if '"traceparent"' not in text:
        return redact(text)
    values = iter([found[2] or "" for found in _FIELD.finditer(text)])
    emptied, before = _FIELD.subn(r"\1", text)
    filled, after = _FIELD.subn(lambda found: found[1] + next(values, ""), redact(emptied))
    # If a field went with a secret that enclosed it, the values no longer line up.
    return filled if before == after else redact(text)
