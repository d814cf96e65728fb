"""The proxy's side of the connection to the recorder. Sending a job never waits, and the backlog is bounded."""

import asyncio
import os
import pickle
import signal
import socket
import warnings
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

from stormproxy.proxy.recorder.child import LENGTH, serve
from stormproxy.proxy.recorder.jobs import Jobs, Notice

MOST_BACKLOG_BYTES = 128 * 1024 * 1024
# Beside its bytes, each job that is waiting keeps this much in the proxy's memory.
_BYTES_PER_JOB = 16 * 1024

FELL_BEHIND = "the recorder fell behind, so exchanges are missing. Give the proxy more CPU or a faster disk."
DIED = "the recorder's process died, so exchanges are missing. It may have run out of memory."

type Done = Callable[[Any, str | None], None]
"""Is given a job's result or, in second place, why there is none."""


class _Waiting(NamedTuple):
    size: int
    callbacks: list[Done]


class RecorderProcess(asyncio.Protocol):
    """It is a fork, because a new interpreter would take longer to start than the proxy itself has left."""

    def __init__(self, jobs: Jobs, on_notice: Callable[[Notice], None]) -> None:
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._secrets = jobs.redactor.known_secrets
        self._on_notice = on_notice
        self._waiting: deque[_Waiting] = deque()
        self._backlog_bytes = 0
        self._unsent: list[bytes] = []
        self._received = bytearray()
        self._transport: asyncio.Transport | None = None
        self._why_ended = DIED
        self._secrets.take_changes()
        self._socket, theirs = socket.socketpair()
        with theirs, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            # Python warns of a fork beside threads. The recorder uses nothing that one of them could have locked.
            self.pid = os.fork()
            if self.pid == 0:
                serve(jobs, theirs)

    async def connect(self) -> None:
        await asyncio.get_running_loop().connect_accepted_socket(lambda: self, self._socket)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def send(self, name: str, arguments: tuple[Any, ...], done: Done) -> None:
        if self._transport is None or self._transport.is_closing():
            done(None, DIED)
        elif self._backlog_bytes > MOST_BACKLOG_BYTES:
            done(None, FELL_BEHIND)
        else:
            # Pickling into a file hands large bodies over as they are, where `dumps` would copy them.
            pieces: list[bytes] = []
            pickle.dump((name, arguments, self._secrets.take_changes()), SimpleNamespace(write=pieces.append))
            size = _BYTES_PER_JOB + sum(map(len, pieces))
            self._backlog_bytes += size
            self._waiting.append(_Waiting(size, [done]))
            if not self._unsent:
                asyncio.get_running_loop().call_soon(self._flush)
            self._unsent += pieces

    def _flush(self) -> None:
        """The jobs of one turn of the loop go together, because each write wakes the recorder."""
        pieces, self._unsent = self._unsent, []
        if self._transport and not self._transport.is_closing():
            self._transport.writelines(pieces)

    async def catch_up(self, seconds: float) -> None:
        """Wait until the jobs that have been sent so far are done, or for this long."""
        if self._waiting:
            caught_up = asyncio.Event()
            callbacks, wake = self._waiting[-1].callbacks, lambda *_: caught_up.set()
            callbacks.append(wake)
            with suppress(TimeoutError):
                await asyncio.wait_for(caught_up.wait(), seconds)
            callbacks.remove(wake)

    async def close(self, seconds: float) -> None:
        await self.catch_up(seconds)
        self._why_ended = FELL_BEHIND
        if self._transport:
            self._transport.abort()
            await asyncio.shield(self.ended)

    def data_received(self, data: bytes) -> None:
        received = self._received
        received += data
        while len(received) >= LENGTH.size:
            end = LENGTH.size + LENGTH.unpack_from(received)[0]
            if len(received) < end:
                return
            with memoryview(received) as view:
                result, failure, notices, secrets = pickle.loads(view[LENGTH.size : end])
            del received[:end]
            self._secrets.merge(secrets, overrules=True)
            for notice in notices:
                self._on_notice(notice)
            self._finish_first(result, failure)

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport = None
        os.kill(self.pid, signal.SIGKILL)
        # A process that is stuck on its disk may take long to end, so a thread waits for it.
        asyncio.get_running_loop().run_in_executor(None, os.waitpid, self.pid, 0)
        while self._waiting:
            self._finish_first(None, self._why_ended)
        self.ended.set_result(None)

    def _finish_first(self, result: Any, failure: str | None) -> None:
        size, callbacks = self._waiting.popleft()
        self._backlog_bytes -= size
        for done in callbacks:
            done(result, failure)
