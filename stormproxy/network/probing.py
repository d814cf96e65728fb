"""The variables that load the probe into an agent, and the files through which the two keep in touch."""

import asyncio
import json
import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stormproxy.probe import settings
from stormproxy.wire.json_values import parse

if TYPE_CHECKING:
    from stormproxy.probe.settings import Function, Settings

_PROBE = Path(settings.__file__).parent
_STARTUP = _PROBE / "startup"
# The relay runs in our own Python, without site-packages so that it starts quickly.
_START_RELAY = "import sys; sys.path.append(sys.argv.pop(1)); from probe.relay import main; main()"
_POLLS_FOR_STACKS, _SECONDS_PER_POLL = 20, 0.05
_NOT_LOADED = (
    "The probe did not load, so no `function` under `tools:` was routed. "
    "The agent must run in Python, without -I, -E or -S, and keep its PYTHONPATH."
)


class Probe:
    """The probe of one copy of the agent. Without `keeps_reports` it tells of its failures on standard error."""

    def __init__(
        self,
        proxy_url: str,
        roots: Path,
        folder: Path,
        *,
        keeps_reports: bool = True,
        gives_stacks: bool = False,
    ) -> None:
        self._files = tempfile.TemporaryDirectory(prefix="stormproxy-probe-")
        self._hold, self._report, self._stacks, self._callers = (
            Path(self._files.name, name) for name in ("hold", "report", "stacks", "callers")
        )
        self._report.touch()
        self._settings: Settings = {
            "proxy": proxy_url,
            "roots": str(roots),
            "folder": str(folder.absolute()),
            "relay": [sys.executable, "-I", "-S", "-c", _START_RELAY, str(_PROBE.parent)],
            "functions": {},
            "hold": str(self._hold),
            "report": str(self._report) if keeps_reports else None,
            "stacks": str(self._stacks) if gives_stacks else None,
            "callers": str(self._callers),
        }

    def route(self, functions: Mapping[str, "Function"]) -> None:
        self._settings["functions"] = dict(functions)

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        """The variables to set, which keep what `environment` already has in them."""
        paths = environment.get("PYTHONPATH")
        require = f"--require {json.dumps(str(_STARTUP / 'node.cjs'), ensure_ascii=False)}"
        return {
            settings.VARIABLE: json.dumps(self._settings),
            "PYTHONPATH": f"{_STARTUP}{os.pathsep}{paths}" if paths else str(_STARTUP),
            "NODE_OPTIONS": f"{require} {environment.get('NODE_OPTIONS', '')}".strip(),
        }

    def hold_tools(self) -> None:
        """From now on, a probe that cannot reach the proxy fails the call and does not run the real tool."""
        self._hold.touch()

    def problems(self) -> list[str]:
        lines = dict.fromkeys(self._report.read_text(encoding="utf-8", errors="replace").splitlines())
        is_missing = bool(self._settings["functions"]) and settings.LOADED not in lines
        return [line for line in lines if line != settings.LOADED] + [_NOT_LOADED] * is_missing

    def forget_problems(self) -> None:
        self._report.write_text("")

    async def stacks(self, ask: Callable[[], None]) -> list[Any]:
        """What the agent's processes write once `ask` has signalled them. It is empty if none answers."""
        self._stacks.write_text("")
        ask()
        size = 0
        for _ in range(_POLLS_FOR_STACKS):
            await asyncio.sleep(_SECONDS_PER_POLL)
            before, size = size, self._stacks.stat().st_size
            if size and size == before:
                break
        return list(filter(None, map(parse, self._stacks.read_bytes().splitlines())))

    def ask_for_callers(self) -> None:
        """A process that starts from now on notes the stack of each call. Any notes so far are dropped."""
        self._callers.write_text("")

    def take_callers(self) -> list[Any]:
        """The notes, if any were asked for. No more are made."""
        if not self._callers.exists():
            return []
        lines = self._callers.read_bytes().splitlines()
        self._callers.unlink()
        return list(filter(None, map(parse, lines)))

    def close(self) -> None:
        self._files.cleanup()
