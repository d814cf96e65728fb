"""A program of the user's, in a process group of its own so that it can be ended with its children."""

import asyncio
import os
import signal
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

import psutil

from stormproxy.errors import UserError
from stormproxy.programs import cannot_start, find_program

_ANSWER_LIMIT = 4 * 1024 * 1024
_LOG_LIMIT = 16 * 1024 * 1024
_LINE_LIMIT = 1000
_SECONDS_TO_QUIT = 2


class Process:
    """Output goes to nameless files. A pipe would fill up, or be held open by a child that lingers."""

    def __init__(self, process: asyncio.subprocess.Process, output: IO[bytes], log: IO[bytes]) -> None:
        self._process = process
        self._output = output
        self._log = log
        self._log_start = 0

    @classmethod
    async def start(
        cls,
        command: Sequence[str],
        folder: Path,
        environment: Mapping[str, str],
        given: bytes = b"",
        shared: int | None = None,
    ) -> Self:
        output, log = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes them)
        try:
            with tempfile.TemporaryFile() as source:
                source.write(given)
                source.seek(0)
                process = await asyncio.create_subprocess_exec(
                    find_program(command[0], environment, folder),
                    *command[1:],
                    cwd=folder,
                    env=environment,
                    stdin=source,
                    stdout=output,
                    stderr=log,
                    start_new_session=True,
                    pass_fds=() if shared is None else (shared,),
                )
        except OSError as error:
            output.close()
            log.close()
            raise UserError(f"the suite's agent: {cannot_start(command, error)}") from None
        return cls(process, output, log)

    @property
    def is_running(self) -> bool:
        return self._process.returncode is None

    @property
    def ending(self) -> str:
        status = self._process.returncode or 0
        return f"exit status {status}" if status >= 0 else f"killed by signal {-status}"

    async def wait(self) -> int:
        return await self._process.wait()

    def output(self) -> str:
        return os.pread(self._output.fileno(), _ANSWER_LIMIT, 0).decode(errors="replace")

    def log(self) -> str:
        """The end of standard error, since `forget_log`."""
        start = max(self._log_start, os.fstat(self._log.fileno()).st_size - _LOG_LIMIT)
        text = os.pread(self._log.fileno(), _LOG_LIMIT, start).decode(errors="replace")
        # Half a line or word could hold half a secret, which redaction would not recognise.
        lines = text.split("\n")[start != self._log_start :]
        return "\n".join(
            line if len(line) <= _LINE_LIMIT else line[:_LINE_LIMIT].rpartition(" ")[0] for line in lines
        )

    def forget_log(self) -> None:
        self._log_start = os.fstat(self._log.fileno()).st_size

    async def close(self, *, politely: bool = False) -> None:
        family = self._family()
        try:
            if politely and self.is_running:
                self._signal_group(signal.SIGTERM)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.wait(), _SECONDS_TO_QUIT)
        finally:
            self._signal_group(signal.SIGKILL)
            for child in family:
                with suppress(psutil.Error):
                    child.kill()
            self._output.close()
            self._log.close()
        await self.wait()

    def _family(self) -> list[psutil.Process]:
        """A child may have left the group, as MCP servers and browsers do."""
        with suppress(psutil.Error):
            return psutil.Process(self._process.pid).children(recursive=True) if self.is_running else []
        return []

    def _signal_group(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)
