"""Carries out the commands of mitmproxy's layers, on one client's socket and those dialled for it.

mitmproxy's own handler does this with a task, a lock and a stream for each step. Here all of it is callbacks.
"""

import asyncio
import errno
import logging
import socket
from abc import ABC, abstractmethod
from collections import deque
from typing import cast

from mitmproxy import connection
from mitmproxy.connection import ConnectionState
from mitmproxy.proxy import commands, events, layer

from stormproxy.network.addresses import Address
from stormproxy.proxy.mitm.http1 import reset_backends
from stormproxy.proxy.mitm.layer import dismantle
from stormproxy.proxy.mitm.link import StormproxyPauseHook
from stormproxy.proxy.open_files import OUT_OF_FILES, SPARE_AT_DIAL, has_room

_SECONDS_BETWEEN_CHECKS = 1
_SECONDS_TO_FLUSH = 120


def _require_room(spare: int) -> None:
    if not has_room(spare):
        raise OSError(errno.EMFILE, OUT_OF_FILES)


class Peer(asyncio.Protocol):
    """One socket. The layers hear once that it has closed, and never in the middle of another event."""

    transport: asyncio.Transport

    def __init__(self, sockets: "Sockets") -> None:
        self.connection: connection.Connection
        self.opening: commands.OpenConnection | None = None
        self.is_held = False
        """Reading is paused, because the socket's stream holds too many unread bytes."""
        self.backlogs: set[str] = set()
        """Where our data for this peer is piling up: in the `socket`, or behind HTTP/2's `window`."""
        self.unsent: list[bytes] = []
        """The data that one event produces is collected here, and written in one call."""
        self._sockets = sockets
        self._watch: asyncio.TimerHandle | None = None
        self._is_reading = True
        self._is_closed = self._is_announced = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._sockets.adopt(self)

    def data_received(self, data: bytes) -> None:
        self._sockets.dispatch(events.DataReceived(self.connection, data))

    def eof_received(self) -> bool:
        self.connection.state &= ~ConnectionState.CAN_READ
        self._announce()
        if self.connection.state is ConnectionState.CLOSED:
            self.close()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        if exc:
            self._note_reset()
        self.close()

    def _note_reset(self) -> None:
        if self.opening and not self._is_announced:
            reset_backends.add(self.connection)

    def pause_writing(self) -> None:
        self._sockets.set_backlog(self.connection, "socket", True)

    def resume_writing(self) -> None:
        self._sockets.set_backlog(self.connection, "socket", False)

    def set_reading(self, reading: bool) -> None:
        can_read = self.connection.state & ConnectionState.CAN_READ and not self.transport.is_closing()
        if reading != self._is_reading and can_read:
            self._is_reading = reading
            (self.transport.resume_reading if reading else self.transport.pause_reading)()
            if not (reading or self._watch):
                self._watch = asyncio.get_running_loop().call_later(
                    _SECONDS_BETWEEN_CHECKS, self._check_alive
                )

    def _check_alive(self) -> None:
        """Poll for a reset, because a socket that is not being read does not report one."""
        self._watch = None
        if self._is_reading or self.transport.is_closing():
            return
        if self.transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self._note_reset()
            self.transport.abort()
        else:
            self._watch = asyncio.get_running_loop().call_later(_SECONDS_BETWEEN_CHECKS, self._check_alive)

    def flush(self) -> None:
        if self.unsent:
            pieces, self.unsent = self.unsent, []
            if not self.transport.is_closing():
                self.transport.writelines(pieces)

    def finish_sending(self) -> None:
        self.flush()
        try:
            if self.connection.state & ConnectionState.CAN_WRITE and not self.transport.is_closing():
                self.transport.write_eof()
            self.connection.state &= ~ConnectionState.CAN_WRITE
        except OSError:
            self.connection.state = ConnectionState.CLOSED
        if self.connection.state is ConnectionState.CLOSED:
            self.close()

    def close(self) -> None:
        self.connection.state = ConnectionState.CLOSED
        if not self._is_closed:
            self._is_closed = True
            self.flush()
            if not self.transport.is_closing() and self.transport.get_write_buffer_size():
                asyncio.get_running_loop().call_later(_SECONDS_TO_FLUSH, self.transport.abort)
            self.transport.close()
            asyncio.get_running_loop().call_soon(self._leave)

    def _leave(self) -> None:
        self._announce()
        self._sockets.forget(self)

    def _announce(self) -> None:
        if not self._is_announced and self.connection in self._sockets.peers:
            self._is_announced = True
            self._sockets.dispatch(events.ConnectionClosed(self.connection))


class Sockets(ABC):
    client: connection.Client
    layer: layer.Layer

    def __init__(self) -> None:
        self.peers: dict[connection.Connection, Peer] = {}
        self._dials: dict[connection.Connection, asyncio.Task[None]] = {}
        self._timers: list[asyncio.TimerHandle] = []
        self._events: deque[events.Event] = deque()
        self._is_busy = self._is_over = False

    @abstractmethod
    def accept(self, transport: asyncio.Transport) -> None:
        """Set `client` and `layer`."""

    @abstractmethod
    def where_to_dial(self, address: Address) -> Address:
        """Returns the address to connect to, or raises OSError to refuse the connection."""

    @abstractmethod
    def check_dialled(self, server: connection.Connection) -> None:
        """Check a new connection before any byte is sent on it. Raises OSError to refuse it."""

    @abstractmethod
    def run_hook(self, hook: commands.StartHook) -> None: ...

    @abstractmethod
    def crashed(self, error: object) -> None: ...

    @abstractmethod
    def ran_out_of_files(self) -> None: ...

    @abstractmethod
    def ended(self) -> None: ...

    def dispatch(self, event: events.Event) -> None:
        if self._is_over:
            return
        self._events.append(event)
        if self._is_busy:
            return
        self._is_busy = True
        try:
            while self._events:
                for command in self.layer.handle_event(self._events.popleft()):
                    self._carry_out(command)
                for peer in self.peers.values():
                    peer.flush()
        except Exception as error:
            self.crashed(error)
            self.hang_up()
        finally:
            self._is_busy = False

    def hang_up(self) -> None:
        if peer := self.peers.get(self.client):
            peer.close()

    def adopt(self, peer: Peer) -> None:
        if peer.opening is None:
            self.accept(peer.transport)
            peer.connection, self.peers[self.client] = self.client, peer
            self.dispatch(events.Start())
            return
        server = peer.connection = peer.opening.connection
        server.peername, server.sockname = map(peer.transport.get_extra_info, ("peername", "sockname"))
        try:
            if self._is_over or not server.peername:
                raise ConnectionResetError("the connection closed at once")
            # The limit is checked again, because connections that awaited a DNS lookup together all passed it before.
            _require_room(SPARE_AT_DIAL - 1)
            self.check_dialled(server)
        except OSError as error:
            peer.close()
            self._failed_to_open(peer.opening, error)
            return
        server.state, self.peers[server] = ConnectionState.OPEN, peer
        self._dials.pop(server, None)
        self._regulate()
        self.dispatch(events.OpenConnectionCompleted(peer.opening, None))

    def forget(self, peer: Peer) -> None:
        self.peers.pop(peer.connection, None)
        self._regulate()
        if peer.connection is self.client:
            self._is_over = True
            for timer in self._timers:
                timer.cancel()
            for dial in self._dials.values():
                dial.cancel()
            for other in list(self.peers.values()):
                other.close()
            self.ended()
            dismantle(self.layer)

    def is_gone(self, peer: connection.Connection) -> bool:
        return not peer.connected and peer not in self.peers and peer not in self._dials

    def transport_of(self, peer: connection.Connection) -> asyncio.Transport | None:
        return self.peers[peer].transport if peer in self.peers else None

    def set_reading(self, peer: connection.Connection, reading: bool) -> None:
        if peer in self.peers:
            self.peers[peer].is_held = not reading
            self._regulate()

    def set_backlog(self, peer: connection.Connection, kind: str, is_behind: bool) -> None:
        if (found := self.peers.get(peer)) and (kind in found.backlogs) != is_behind:
            found.backlogs ^= {kind}
            self._regulate()

    def _regulate(self) -> None:
        """Stop reading from one side while the other is behind with the data that we send it."""
        behind = {each is self.client for each, peer in self.peers.items() if peer.backlogs}
        for each, peer in self.peers.items():
            # A peer whose HTTP/2 window is closed must still be read, or we would miss its window update.
            must_wait = (each is not self.client) in behind and "window" not in peer.backlogs
            peer.set_reading(not (peer.is_held or must_wait))

    def _carry_out(self, command: commands.Command) -> None:
        if isinstance(command, commands.SendData):
            if peer := self.peers.get(command.connection):
                peer.unsent.append(command.data)
        elif isinstance(command, commands.OpenConnection):
            self._dials[command.connection] = asyncio.create_task(self._dial(command))
        elif isinstance(command, commands.CloseConnection):
            if peer := self.peers.get(command.connection):
                peer.finish_sending() if getattr(command, "half_close", False) else peer.close()
        elif isinstance(command, StormproxyPauseHook):
            command.over.add_done_callback(lambda _: self.dispatch(events.HookCompleted(command)))
        elif isinstance(command, commands.StartHook):
            self.run_hook(command)
            if command.blocking:
                self.dispatch(events.HookCompleted(command))
        elif isinstance(command, commands.RequestWakeup):
            loop = asyncio.get_running_loop()
            self._timers.append(loop.call_later(command.delay, self.dispatch, events.Wakeup(command)))
        elif not isinstance(command, commands.Log) or command.level >= logging.ERROR:
            raise RuntimeError(command)

    async def _dial(self, command: commands.OpenConnection) -> None:
        peer = Peer(self)
        peer.opening = command
        try:
            assert command.connection.address is not None
            address = self.where_to_dial(Address(*command.connection.address[:2]))
            _require_room(SPARE_AT_DIAL)
            await asyncio.get_running_loop().create_connection(lambda: peer, *address)
        except (OSError, ValueError) as error:
            self._failed_to_open(command, error)

    def _failed_to_open(self, command: commands.OpenConnection, error: Exception) -> None:
        self._dials.pop(command.connection, None)
        command.connection.error = str(error) or type(error).__name__
        if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
            command.connection.error = OUT_OF_FILES
            self.ran_out_of_files()
        self.dispatch(events.OpenConnectionCompleted(command, command.connection.error))
