"""Starts a Python agent by forking a process that has imported its libraries. See probe/fork_server.py."""

import asyncio
import json
import re
import socket
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from stormproxy.agents.process import Process
from stormproxy.core.errors import UserError
from stormproxy.core.programs import find_program
from stormproxy.probe.fork_server import VARIABLE
from stormproxy.wire.json_values import parse

# The options that are left out, such as -I, keep the probe from loading or change how the program is run.
_PYTHON = re.compile(r"(?:[^\0]*/)?python[\d.]*t?\0(?:-[BbOPqsu]+\0|-[WX]\0?[^\0]+\0)*")
_PROGRAM = re.compile(r"(?:-m\0)?[^-{\0][^{\0]*\0")


@dataclass(frozen=True)
class Launch:
    """How an agent is started. Its arguments and variables may hold placeholders, such as {port}."""

    command: Sequence[str]
    folder: Path
    environment: Mapping[str, str]
    worker: Mapping[str, object] = field(default_factory=dict)
    """For a Python object: its `target`, and the `paths` in which the worker looks for it."""


class ForkServer:
    def __init__(self, process: Process, control: socket.socket, report: Mapping[str, Any]) -> None:
        self.seconds: float = report["seconds"]
        self.printed = process.raw_output()
        self._process = process
        self._control = control

    @classmethod
    async def start(cls, launch: Launch, varying: Collection[str], seconds: float) -> Self | None:
        """None if forks would not be true to an ordinary start. `varying` names the variables that they differ in."""
        line = "".join(f"{word}\0" for word in launch.command)
        python = _PYTHON.match(line)
        if sys.platform != "linux" or not (python and (launch.worker or _PROGRAM.match(line, python.end()))):
            return None
        plan: dict[str, object] = {"varying": list(varying), "most": None}
        with suppress(TimeoutError, UserError, OSError):
            if _is_a_script(find_program(launch.command[0], launch.environment, launch.folder)):
                return None
            async with asyncio.timeout(seconds):
                # A Python that did not load the probe would run the agent itself, so it first gets an empty program.
                empty, _ = await cls._try(launch, [*python[0].split("\0")[:-1], "-c", ""], plan)
                if not empty:
                    return None
                await empty.close()
                plan |= launch.worker
                server, sound = await cls._try(launch, launch.command, plan)
                if not server and sound:
                    # This one stops before the import that cannot be shared, which each fork then makes itself.
                    server, _ = await cls._try(launch, launch.command, plan | {"most": sound})
                return server
        return None

    @classmethod
    async def _try(
        cls, launch: Launch, command: Sequence[str], plan: Mapping[str, object]
    ) -> tuple[Self | None, int]:
        """The server if it is ready, and how many import statements it ran without a problem."""
        ours, theirs = socket.socketpair()
        with ExitStack() as on_failure:
            on_failure.enter_context(ours).setblocking(False)
            with theirs:
                variables = {**launch.environment, VARIABLE: json.dumps({**plan, "socket": theirs.fileno()})}
                process = await Process.start(command, launch.folder, variables, shared=[theirs.fileno()])
            report: Any = {}
            try:
                report = parse(await asyncio.get_running_loop().sock_recv(ours, 65536)) or {}
            finally:
                if "seconds" not in report:
                    await process.close()
            if "seconds" not in report:
                return None, report.get("imports", 0)
            on_failure.pop_all()
        return cls(process, ours, report), report["imports"]

    def fork(self, descriptors: Sequence[int]) -> None:
        socket.send_fds(self._control, [b"+"], descriptors)

    async def close(self) -> None:
        self._control.close()
        await self._process.close()


def _is_a_script(program: str) -> bool:
    """A script that stands in for Python may do work of its own at each start, which forks would lack."""
    with Path(program).open("rb") as file:
        return file.read(2) == b"#!"
