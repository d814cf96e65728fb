"""An agent that is a Python object, kept in a worker process of its own."""

import asyncio
import json
import socket
import sys
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from stormproxy.agents.base import Agent, Answer, Question, crash, exception_in
from stormproxy.agents.forks import Launch
from stormproxy.agents.process import Forks, Process
from stormproxy.config.durations import format_duration
from stormproxy.core.errors import UserError
from stormproxy.probe import worker
from stormproxy.redaction.redactor import Redactor
from stormproxy.suites.agents import AgentSpec, PythonSpec
from stormproxy.wire.json_values import parse

# The worker is not run as a plain script, because that would put its folder first on the agent's import path.
_LAUNCHER = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"


class Worker:
    """The agent's process. It starts with the proxy variables set, so clients made during import use the proxy."""

    def __init__(self, spec: AgentSpec, environment: Mapping[str, str], python: str = sys.executable) -> None:
        self.forks: Forks | None = None
        self._spec = spec
        self._paths = [str(spec.cwd), str(Path.cwd())]
        self._environment = {**environment, **spec.env}
        self._python = python
        self._running: tuple[Process, asyncio.StreamReader, asyncio.StreamWriter] | None = None

    @property
    def process(self) -> Process | None:
        return self._running[0] if self._running else None

    @property
    def is_running(self) -> bool:
        return self.process is not None and self.process.is_running

    def launch(self, target: str) -> Launch:
        worker = {"target": target, "paths": self._paths}
        return Launch(self._command("{descriptor}"), self._spec.cwd, self._environment, worker)

    def _command(self, descriptor: str) -> list[str]:
        return [self._python, "-c", _LAUNCHER, worker.__file__, descriptor]

    async def load(self, target: str, seconds: float = 60) -> None:
        if not self.is_running:
            await self.close()
        try:
            answer = await asyncio.wait_for(self.request("load", target), seconds)
        except TimeoutError:
            raise UserError(
                f"{target} did not load in {format_duration(seconds)}. Raise 'start_timeout'."
            ) from None
        if answer.error:
            why = Redactor(self._environment).text(exception_in(answer.error))
            raise UserError(
                f"the suite's agent: cannot load {target} from {self._spec.cwd}: {why}. "
                f"Check the name, and that {self._python} has what it imports."
            )

    async def request(self, action: str, target: str, question: Question | None = None) -> Answer:
        process, reader, writer = self._running = self._running or await self._start()
        request = {
            "action": action,
            "target": target,
            "question": question and asdict(question),
            "kind": self._spec.type,
            "paths": self._paths,
        }
        process.forget_log()
        writer.write(json.dumps(request).encode() + b"\n")
        # We also wait for the process to end, because a child of a dead worker may keep the socket open.
        reading, ending = asyncio.create_task(reader.readline()), asyncio.create_task(process.wait())
        try:
            await asyncio.wait([reading, ending], return_when=asyncio.FIRST_COMPLETED)
            reply = parse(reading.result()) if reading.done() and not reading.exception() else None
            if reply is None:
                await ending
                return crash(f"the process ended, {process.ending}", process.log())
        except asyncio.CancelledError:
            await self.close()
            raise
        finally:
            reading.cancel()
            ending.cancel()
        return (
            crash("an exception", reply["error"])
            if "error" in reply
            else Answer("answered", reply.get("text", ""))
        )

    async def close(self) -> None:
        running, self._running = self._running, None
        if running:
            running[2].close()
            await running[0].close()

    async def _start(self) -> tuple[Process, asyncio.StreamReader, asyncio.StreamWriter]:
        ours, theirs = socket.socketpair()
        with theirs:
            command = self._command(str(theirs.fileno()))
            process = await Process.start(
                command, self._spec.cwd, self._environment, shared=[theirs.fileno()], forks=self.forks
            )
        return process, *await asyncio.open_connection(sock=ours, limit=sys.maxsize)


class PythonAgent(Agent):
    def __init__(self, spec: PythonSpec, environment: Mapping[str, str]) -> None:
        self._spec = spec
        self.worker = Worker(spec, environment, spec.python or sys.executable)

    @property
    def launch(self) -> Launch:
        return self.worker.launch(self._spec.target)

    async def prepare(self) -> None:
        self.worker.forks = self.forks
        await self.worker.load(self._spec.target, self._spec.start_timeout)

    async def ask(self, question: Question) -> Answer:
        return await self.worker.request("ask", self._spec.target, question)

    @property
    def is_warm(self) -> bool:
        return self.worker.is_running

    @property
    def process(self) -> Process | None:
        return self.worker.process

    async def stop(self) -> None:
        await self.worker.close()
