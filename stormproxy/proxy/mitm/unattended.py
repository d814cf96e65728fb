"""Sends a request for which no agent is waiting any longer."""

import asyncio
import socket
from collections.abc import Callable

from stormproxy.dialects import DIALECTS, ApiCall
from stormproxy.proxy.exchange import Exchange, Observer
from stormproxy.proxy.mitm.translation import mitm_headers
from stormproxy.wire.messages import Ending, Request, Reset, Step, header, without

_OF_THE_CONNECTION = ("content-length", "transfer-encoding", "expect", "te", "host")
# The event loop keeps only weak references to its tasks.
_tasks: set[asyncio.Task[None]] = set()


class Unattended(Exchange):
    """Gives the backend's response to a function, and none of it to the client."""

    def __init__(
        self, request: Request, receive: Callable[[Step], None], hang_up: Callable[[], None]
    ) -> None:
        super().__init__(ApiCall(request, DIALECTS["http"], "tool"), [], Observer())
        self._receive = receive
        self._hang_up = hang_up

    def from_backend(self, step: Step) -> None:
        self._receive(step)
        if isinstance(step, Ending):
            asyncio.get_running_loop().call_soon(self._hang_up)


def send_unattended(request: Request, server: asyncio.Protocol, receive: Callable[[Step], None]) -> None:
    """Write the request to a private socket, at whose other end `server` handles it as a proxy would."""

    async def send() -> None:
        try:
            ours, theirs = socket.socketpair()
            await asyncio.get_running_loop().connect_accepted_socket(lambda: server, theirs)
            reader, writer = await asyncio.open_connection(sock=ours)
            writer.write(_as_bytes(request))
            try:
                await reader.read()
            finally:
                writer.close()
        except OSError:
            pass
        # This is ignored if the response has ended already.
        receive(Reset())

    _tasks.add(task := asyncio.create_task(send()))
    task.add_done_callback(_tasks.discard)


def _as_bytes(request: Request) -> bytes:
    host = header(request.headers, "host") or request.authority
    own = (("Host", host), ("Content-Length", str(len(request.body))))
    line = f"{request.method} {request.url} HTTP/1.1\r\n".encode(errors="surrogateescape")
    headers = mitm_headers(own + without(request.headers, _OF_THE_CONNECTION))
    return line + bytes(headers) + b"\r\n" + request.body
