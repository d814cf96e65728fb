"""Puts the relay in front of each server that the official MCP client starts. It starts them through anyio."""

from __future__ import annotations

import os
import sys

from . import settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CLIENT = "mcp.client.stdio"
_is_installed = False


def install() -> None:
    global _is_installed
    if _is_installed:
        return
    _is_installed = True
    if _CLIENT in sys.modules:
        _wrap_open_process()
    else:
        sys.meta_path.insert(0, _ImportWatcher())


class _ImportWatcher:
    """Finds no module. It only waits for the client's import, so that an agent without MCP imports nothing more."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == _CLIENT:
            _wrap_open_process()


def _wrap_open_process() -> None:
    anyio: Any = __import__("anyio")
    original = anyio.open_process

    def open_process(command: Any, *more: Any, **options: Any) -> Any:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if (given := settings.current()) and caller.startswith("mcp.") and isinstance(command, list):
            command, options = _with_relay(given, command, options)
        return original(command, *more, **options)

    anyio.open_process = open_process


def _with_relay(
    given: settings.Settings, command: list[str], options: dict[str, Any]
) -> tuple[list[str], dict[str, Any]]:
    import shutil

    variables = os.environ if options.get("env") is None else options["env"]
    program = os.fspath(command[0])
    program = os.path.join(options.get("cwd") or "", program) if os.sep in program else program
    # A command that does not exist must fail in the client, as it would without the probe.
    if not (settings.is_held() or shutil.which(program, path=variables.get("PATH", os.defpath))):
        return command, options
    variables = {**variables, settings.VARIABLE: settings.text}
    return [*given["relay"], *command], {**options, "env": variables}
