"""Puts the probe into a Python process."""

from __future__ import annotations

from . import settings, stdio_clients

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


def install(environment: Mapping[str, str]) -> None:
    """This may be called again with other settings. With none, the hooks stay in place and do nothing."""
    given = settings.load(environment)
    if given is None:
        return
    try:
        stdio_clients.install()
        if given["functions"]:
            from . import functions

            functions.install(given)
    except Exception as error:
        settings.report(given, f"The probe could not be set up in the agent's Python ({error!r}).")
