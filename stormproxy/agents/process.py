"""A program of the user's, run under a supervisor so that it can be ended with all its descendants."""

import asyncio
import marshal
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Protocol, Self

from stormproxy.core.errors import UserError
from stormproxy.core.programs import cannot_start, find_program

_SUPERVISOR = (sys.executable, "-I", "-S", str(Path(__file__).parents[1] / "probe" / "supervisor.py"))
OUTPUT_LIMIT = 4 * 1024 * 1024
_LOG_LIMIT = 16 * 1024 * 1024
_LINE_LIMIT = 1000
_SECONDS_TO_QUIT = 2
# A forked supervisor runs in the agent's Python, which may be older than ours.
_OLDEST_MARSHAL = 4


class Forks(Protocol):
    """A fork server, which starts a supervisor and its program in a few milliseconds."""

    seconds: float
    """The processor time that its imports took."""
    printed: tuple[bytes, bytes]
    """What its imports wrote to standard output and standard error."""

    def fork(self, descriptors: Sequence[int]) -> None: ...


class Process:
    """A running program. It writes to temporary files, because a pipe can fill up or be held open by a child."""

    def __init__(
        self,
        supervisor: asyncio.subprocess.Process | None,
        connection: tuple[asyncio.StreamReader, asyncio.StreamWriter],
        output: IO[bytes],
        log: IO[bytes],
    ) -> None:
        self._supervisor = supervisor
        """None if it was forked, and so is not our child."""
        self._from_supervisor, self._to_supervisor = connection
        self._output = output
        self._log = log
        self._log_start = 0
        self._status: asyncio.Task[int]
        self._reading = asyncio.Lock()

    @classmethod
    async def start(
        cls,
        command: Sequence[str],
        folder: Path,
        environment: Mapping[str, str],
        given: bytes = b"",
        shared: Sequence[int] = (),
        forks: Forks | None = None,
    ) -> Self:
        """Start the command. `given` is its standard input, and `shared` are file descriptors that it inherits."""
        try:
            words = [find_program(command[0], environment, folder), *command[1:]]
            if any("\0" in word for word in (*words, *environment.values())):
                raise ValueError("embedded null byte")
            process = await cls._start_supervisor(folder, given, shared, forks)
            try:
                order = (words, dict(environment), list(shared), sys.path)
                process._to_supervisor.write(marshal.dumps(order, _OLDEST_MARSHAL))
                if number := await process._next_report():
                    raise OSError(number, os.strerror(number))
            except BaseException:
                await process._hang_up()
                raise
        except OSError as error:
            # A fork server that has died is no fault of the agent's, which then gets an ordinary start.
            if forks:
                return await cls.start(command, folder, environment, given, shared)
            raise UserError(f"the suite's agent: {cannot_start(command, error)}") from None
        process._status = asyncio.create_task(process._next_report())
        return process

    @classmethod
    async def _start_supervisor(
        cls, folder: Path, given: bytes, shared: Sequence[int], forks: Forks | None
    ) -> Self:
        ours, theirs = socket.socketpair()
        with ExitStack() as on_failure, theirs, tempfile.TemporaryFile() as source:
            on_failure.enter_context(ours)
            output, log = (on_failure.enter_context(tempfile.TemporaryFile()) for _ in range(2))
            source.write(given)
            source.seek(0)
            supervisor = None
            if forks:
                for file, printed in zip((output, log), forks.printed, strict=True):
                    os.write(file.fileno(), printed)
                forks.fork([*(each.fileno() for each in (theirs, source, output, log)), *shared])
            else:
                supervisor = await asyncio.create_subprocess_exec(
                    *_SUPERVISOR,
                    str(theirs.fileno()),
                    cwd=folder,
                    stdin=source,
                    stdout=output,
                    stderr=log,
                    start_new_session=True,
                    pass_fds=(theirs.fileno(), *shared),
                )
            process = cls(supervisor, await asyncio.open_connection(sock=ours), output, log)
            on_failure.pop_all()
        return process

    async def _next_report(self) -> int:
        with suppress(ValueError, OSError):
            async with self._reading:
                return int(await self._from_supervisor.readline())
        return -signal.SIGKILL

    @property
    def is_running(self) -> bool:
        return not self._status.done()

    @property
    def ending(self) -> str:
        status = 0 if self.is_running else self._status.result()
        return f"exit status {status}" if status >= 0 else f"killed by signal {-status}"

    async def wait(self) -> int:
        return await asyncio.shield(self._status)

    @property
    def output_is_truncated(self) -> bool:
        return os.fstat(self._output.fileno()).st_size > OUTPUT_LIMIT

    @property
    def log_is_truncated(self) -> bool:
        return os.fstat(self._log.fileno()).st_size - self._log_start > _LOG_LIMIT

    def output(self) -> str:
        text = os.pread(self._output.fileno(), OUTPUT_LIMIT, 0).decode(errors="replace")
        # The last partial word is dropped, because redaction would not recognise half of a secret.
        return f"{text.rpartition(' ')[0] or text} [truncated]" if self.output_is_truncated else text

    def raw_output(self) -> tuple[bytes, bytes]:
        """Standard output and standard error."""
        return os.pread(self._output.fileno(), OUTPUT_LIMIT, 0), os.pread(self._log.fileno(), _LOG_LIMIT, 0)

    def whole_log(self) -> str:
        """Standard error since `forget_log`, or its end if it is very long."""
        start = max(self._log_start, os.fstat(self._log.fileno()).st_size - _LOG_LIMIT)
        text = os.pread(self._log.fileno(), _LOG_LIMIT, start).decode(errors="replace")
        return "[earlier lines truncated]\n" + text.partition("\n")[2] if self.log_is_truncated else text

    def log(self) -> str:
        """`whole_log`, with long lines shortened so that it can be quoted."""
        return "\n".join(
            line if len(line) <= _LINE_LIMIT else f"{line[:_LINE_LIMIT].rpartition(' ')[0]} [truncated]"
            for line in self.whole_log().split("\n")
        )

    def send_signal(self, number: int) -> None:
        """Sends it to the program's whole process group."""
        self._to_supervisor.write(bytes([number]))

    def forget_log(self) -> None:
        self._log_start = os.fstat(self._log.fileno()).st_size

    async def close(self, *, politely: bool = False) -> None:
        try:
            if politely and self.is_running:
                self.send_signal(signal.SIGTERM)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.wait(), _SECONDS_TO_QUIT)
        finally:
            await self._hang_up()

    async def _hang_up(self) -> None:
        """Close the socket to the supervisor, which then kills any remaining processes and exits."""
        self._output.close()
        self._log.close()
        try:
            with suppress(OSError):
                self._to_supervisor.write_eof()
                # The socket ends as the supervisor exits.
                async with self._reading:
                    await self._from_supervisor.read()
        finally:
            self._to_supervisor.close()
        if self._supervisor:
            await self._supervisor.wait()
