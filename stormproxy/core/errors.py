"""Errors that are reported with a message and no traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Bad usage or a bad file: shown without a traceback, with exit status 2."""


class ProxyError(Exception):
    """The proxy did not do as it was asked, so the trial proves nothing."""


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that a name is unknown, and what would have been accepted."""
    choices = sorted(known)
    close = difflib.get_close_matches(name.lower(), choices, n=1)
    cure = f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(choices)}"
    return f"unknown {kind} '{name}'; {cure}" if choices else f"unknown {kind} '{name}'; none is taken here"


def reason(error: OSError) -> str:
    """An operating system error without its number."""
    words = error.strerror or str(error)
    return words[:1].lower() + words[1:]
