"""Writes down the stack from which each call is made, so that a finding can point at the user's code.

It is installed only in a process that is started while stormproxy asks for that, and it changes no call.
"""

from __future__ import annotations

import functools
import json
import os
import re
import socket
import sys
from contextlib import suppress

from .stacks import described

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any

_REQUEST_LINE = re.compile(rb"([A-Z]+) (?:https?://[^/ ]+)?(/[^ ?]*)\S* HTTP/1\.[01]\r\n")
_LONGEST_LINE = 16 * 1024
# The inspect module has these flags too, but it is slow to import.
_GENERATOR, _ASYNC = 0x20, 0x80 | 0x100 | 0x200
_EVENT_LOOP = ("asyncio/events.py", "asyncio/base_events.py", "asyncio/runners.py")

_file = ""


def install(file: str) -> None:
    """Every client of HTTP/1.1 writes its request line through one of these methods, before any encryption."""
    import ssl

    global _file
    was_installed, _file = bool(_file), file
    if not was_installed:
        for name in ("send", "sendall", "sendmsg"):
            _watch(socket.socket, name)
        _watch(ssl.SSLSocket, "send")
        _watch(ssl.SSLObject, "write")
        sys.meta_path.insert(0, watcher := _McpWatcher())
        watcher.look()


def note(call: str) -> None:
    """`call` is a method and a path, or "tool" and a name. Nothing is written once stormproxy removes the file."""
    with suppress(OSError):
        descriptor = os.open(_file, os.O_WRONLY | os.O_APPEND)
        try:
            entry = {"call": call, "frames": described(list(_within_the_task(sys._getframe()))[::-1])}
            os.write(descriptor, json.dumps(entry).encode() + b"\n")
        finally:
            os.close(descriptor)


def _within_the_task(frame: FrameType | None) -> Iterator[FrameType]:
    """From the innermost. The frames that only run an event loop have no part in the call."""
    is_in_a_task = False
    while frame is not None and not frame.f_code.co_filename.endswith(_EVENT_LOOP):
        flags = frame.f_code.co_flags
        if is_in_a_task and not flags & (_ASYNC | _GENERATOR):
            return
        is_in_a_task |= bool(flags & _ASYNC)
        yield frame
        frame = frame.f_back


def _watch(kind: type, name: str) -> None:
    original = getattr(kind, name)

    def send(connection: Any, *args: Any, **kwargs: Any) -> Any:
        with suppress(Exception):
            data = args[0]
            if name == "sendmsg":
                # The buffers may come from an iterator, which can be read only once.
                args = (list(data), *args[1:])
                data = args[0][0]
            if found := _REQUEST_LINE.match(bytes(data[:_LONGEST_LINE])):
                note(b" ".join(found.groups()).decode("latin-1"))
        return original(connection, *args, **kwargs)

    setattr(kind, name, send)


class _McpWatcher:
    """The official MCP client sends from a task of its own, so its calls are noted where they are asked for.

    It finds no module. At each import it looks whether the client has been loaded.
    """

    _is_done = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        self.look()

    def look(self) -> None:
        session: Any = getattr(sys.modules.get("mcp.client.session"), "ClientSession", None)
        if self._is_done or not (original := getattr(session, "call_tool", None)):
            return
        self._is_done = True

        @functools.wraps(original)
        async def call_tool(client: Any, name: str, *args: Any, **kwargs: Any) -> Any:
            note(f"tool {name}")
            return await original(client, name, *args, **kwargs)

        session.call_tool = call_tool
