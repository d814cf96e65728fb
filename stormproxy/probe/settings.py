"""What stormproxy tells the probe, in one variable, and how the probe says that it has failed."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import TypedDict

    class Function(TypedDict):
        module: str
        file: str
        qualname: str

    class Settings(TypedDict):
        proxy: str
        roots: str
        folder: str
        """Where the agent was started."""
        relay: list[str]
        """The command that goes in front of an MCP server's own."""
        functions: dict[str, Function]
        """The functions to route through the proxy, by their tools' names."""
        hold: str
        """While this file exists, no real tool may run without the proxy's word, and none needs to be installed."""
        report: str | None
        """A file to which the probe adds a line for each failure. Without one, it writes to standard error."""
        stacks: str | None
        """A file to which the probe adds its stacks, when it gets SIGURG. Other processes ignore that signal."""
        callers: str
        """If this file exists as a process starts, the probe adds to it the stack of each call that is made."""


VARIABLE = "STORMPROXY_PROBE"
LOADED = "loaded"
"""A line in the report that is no failure. It shows that a Python process can route functions."""

text = ""
"""The variable's value. It is empty while the probe is off."""


def use(environment: Mapping[str, str]) -> None:
    global text
    text = environment.get(VARIABLE, "")


def current() -> Settings | None:
    # This is imported late, because it takes longer than all the rest of the probe's start.
    import json

    given: Settings | None = json.loads(text or "null")
    return given


def wants_callers() -> bool:
    """This runs at every start, so it needs json only for a file's name that has an escape in it."""
    name = text.partition('"callers": "')[2].partition('"')[0]
    given = current() if "\\" in name else None
    return os.path.exists(given["callers"] if given else name)


def without_probe(environment: Mapping[str, str]) -> dict[str, str]:
    """A process that is started with these variables loads the probe, which then does nothing."""
    return {name: value for name, value in environment.items() if name != VARIABLE}


def is_held() -> bool:
    given = current()
    return given is not None and os.path.exists(given["hold"])


def report(line: str) -> None:
    given = current()
    try:
        with open((given and given["report"]) or "", "a", encoding="utf-8", errors="replace") as file:
            file.write(" ".join(line.split()) + "\n")
    except OSError:
        if line != LOADED:
            print(f"stormproxy: {line}", file=sys.stderr)
