"""An agent that is run once for each prompt."""

import re
from collections.abc import Mapping

from stormproxy.agents.base import Agent, Answer, Question, crash, has_traceback
from stormproxy.agents.forks import Launch
from stormproxy.agents.process import Process
from stormproxy.core.errors import UserError
from stormproxy.suites.agents import CommandSpec

# Exit statuses from 126 up come from a shell or a signal, so the agent did not choose them.
_FIRST_FATAL_STATUS = 126
_NO_SUCH_SCRIPT = re.compile(r"\S*python[\d.]*: (?:can't open file|No module named) .*")


class CommandAgent(Agent):
    def __init__(self, spec: CommandSpec, environment: Mapping[str, str]) -> None:
        self._spec = spec
        self._environment = {**environment, **spec.env}
        self._process: Process | None = None

    @property
    def launch(self) -> Launch:
        return Launch(self._spec.command, self._spec.cwd, self._environment)

    @property
    def head_start(self) -> float:
        return self.forks.seconds if self.forks else 0

    @property
    def process(self) -> Process | None:
        return self._process

    async def ask(self, question: Question) -> Answer:
        given = question.text.encode(errors="replace")
        command = [word.replace("{prompt}", question.text) for word in self._spec.command]
        process = self._process = await Process.start(
            command, self._spec.cwd, self._environment, given, forks=self.forks
        )
        try:
            status = await process.wait()
            text, log = process.output().strip(), process.log().strip()
            truncated = process.output_is_truncated
        finally:
            self._process = None
            await process.close()
        if status == 0:
            return Answer("answered", text, truncated=truncated)
        if _NO_SUCH_SCRIPT.fullmatch(log):
            raise UserError(f"the suite's agent did not start: {log}. Check its 'command'.")
        if 0 < status < _FIRST_FATAL_STATUS and (text or log) and not has_traceback(f"{text}\n{log}"):
            why = f"{process.ending}: {log.splitlines()[-1] if log else text}"
            return Answer("declined", text, why, truncated)
        return crash(process.ending, log or text, text)
