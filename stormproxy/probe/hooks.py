"""Puts the probe into a Python process."""

from __future__ import annotations

from . import settings, stdio_clients

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from types import FrameType


def install(environment: Mapping[str, str]) -> None:
    """This may be called again with other settings. With none, the hooks stay in place and do nothing."""
    settings.use(environment)
    if not settings.text:
        return
    try:
        stdio_clients.install()
        if '"stacks": null' not in settings.text:
            _answer_requests_for_stacks()
        if settings.wants_callers() and (given := settings.current()):
            from . import callers

            callers.install(given["callers"])
        if '"functions": {}' not in settings.text and (given := settings.current()):
            from . import functions

            functions.install(given)
    except Exception as error:
        settings.report(f"The probe could not be set up in the agent's Python ({error!r}).")


def _answer_requests_for_stacks() -> None:
    def answer(_: int, interrupted: FrameType | None) -> None:
        from .stacks import dump

        dump(interrupted)

    # The signal module itself is slow to import.
    signal = __import__("_signal")
    signal.signal(signal.SIGURG, answer)
