"""Tells the proxy which connections a routed function is sending on, so that its requests belong to its call.

Time alone would not show that: another tool may be running beside it, and may even share its connection pool.
"""

from __future__ import annotations

import socket
import ssl
import threading
import weakref
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from .channel import CLAIM, RELEASE, Channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_current: ContextVar[Channel | None] = ContextVar("stormproxy_call", default=None)
_running: set[Channel] = set()
_owners: dict[int, Channel] = {}
"""The call that last sent from each local port."""
_ignored: weakref.WeakSet[socket.socket] = weakref.WeakSet()
_lock = threading.RLock()


def ignore(connection: socket.socket) -> None:
    _ignored.add(connection)


@contextmanager
def sockets_of(call: Channel | None) -> Iterator[None]:
    if call is None:
        yield
        return
    token = _current.set(call)
    _running.add(call)
    try:
        yield
    finally:
        _current.reset(token)
        with _lock:
            _running.discard(call)
            for port in [port for port, owner in _owners.items() if owner is call]:
                del _owners[port]


def _before_sending(connection: socket.socket) -> None:
    if connection in _ignored or connection.family not in (socket.AF_INET, socket.AF_INET6):
        return
    with _lock, suppress(OSError):
        # A task that the function started may outlive it.
        call = _current.get() if _current.get() in _running else None
        port = connection.getsockname()[1]
        owner = _owners.pop(port, None)
        if call:
            _owners[port] = call
        if call is not owner and (channel := call or owner):
            # The proxy must know of the change before the request arrives, so its answer is awaited.
            channel.send(CLAIM if call else RELEASE, str(port).encode())
            channel.receive()


def _watch(kind: type, name: str) -> None:
    original = getattr(kind, name)

    def send(connection: socket.socket, *args: Any, **kwargs: Any) -> Any:
        if _running:
            _before_sending(connection)
        return original(connection, *args, **kwargs)

    setattr(kind, name, send)


for _name in ("send", "sendall", "sendmsg"):
    _watch(socket.socket, _name)
_watch(ssl.SSLSocket, "send")
