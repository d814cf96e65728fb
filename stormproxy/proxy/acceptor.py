"""Accepts clients on a port, and turns them away with an answer when there are too few files left.

The event loop's own server cannot do this: it accepts a burst until no file is left, and drops the rest in silence.
"""

import asyncio
import errno
import socket
from collections.abc import Callable
from contextlib import suppress

from stormproxy.network.addresses import Address
from stormproxy.proxy.open_files import SPARE_AT_ACCEPT, SPARE_AT_REFUSAL, has_room

_BACKLOG = 4096
# Accepts are limited in each turn of the loop, so that a burst of clients does not delay streams under way.
_MOST_AT_ONCE = 64
_SECONDS_TO_READ = 2
_SECONDS_TO_BACK_OFF = 0.1


class Acceptor:
    """`admit` makes the protocol for a new client. `refuse` gives the bytes to send if too few files are left."""

    def __init__(self, admit: Callable[[], asyncio.Protocol], refuse: Callable[[], bytes]) -> None:
        self._admit = admit
        self._refuse = refuse
        self._loop = asyncio.get_running_loop()
        self._listeners: list[socket.socket] = []
        self._starting: set[asyncio.Task[object]] = set()

    async def listen(self, address: Address) -> Address:
        # A temporary server does the binding, because it binds every address that a host name resolves to.
        server = await self._loop.create_server(asyncio.Protocol, *address, start_serving=False)
        self._listeners = [bound.dup() for bound in server.sockets]
        server.close()
        for listener in self._listeners:
            listener.setblocking(False)
            listener.listen(_BACKLOG)
            self._watch(listener)
        return Address(address.host, self._listeners[0].getsockname()[1])

    def close(self) -> None:
        while self._listeners:
            listener = self._listeners.pop()
            self._loop.remove_reader(listener)
            listener.close()

    def _watch(self, listener: socket.socket) -> None:
        if listener in self._listeners:
            self._loop.add_reader(listener, self._accept, listener)

    def _accept(self, listener: socket.socket) -> None:
        for _ in range(_MOST_AT_ONCE):
            try:
                client, _ = listener.accept()
            except OSError as error:
                if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM):
                    # The client waits in the backlog until something is closed.
                    self._loop.remove_reader(listener)
                    self._loop.call_later(_SECONDS_TO_BACK_OFF, self._watch, listener)
                return
            client.setblocking(False)
            if has_room(SPARE_AT_ACCEPT):
                task = self._loop.create_task(self._start(client))
                self._starting.add(task)
                task.add_done_callback(self._starting.discard)
            else:
                self._turn_away(client)

    async def _start(self, client: socket.socket) -> None:
        try:
            await self._loop.connect_accepted_socket(self._admit, client)
        except OSError:
            client.close()

    def _turn_away(self, client: socket.socket) -> None:
        with suppress(OSError):
            client.send(self._refuse())
            client.shutdown(socket.SHUT_WR)
        # Closing before the request has come resets the connection, and the client may then miss our answer.
        if has_room(SPARE_AT_REFUSAL):
            self._loop.call_later(_SECONDS_TO_READ, client.close)
        else:
            client.close()
