"""The interface that the engine uses to prompt any kind of agent."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from stormproxy.agents.forks import Launch
from stormproxy.agents.process import Forks, Process
from stormproxy.session.records import AnswerEnded, Turn
from stormproxy.session.stacks import Stack

_LINES_KEPT = 400
_TRACEBACK = re.compile(
    r"Traceback \(most recent call last\)"
    r"|^\s+at (?:async )?[^\n]+:\d+(?::\d+)?\)?$"  # Node, Java
    r"|^goroutine \d+ \[|panicked at |^Unhandled exception|^\s+from \S+\.rb:\d+|Exception in thread"
    r'|^  File "[^\n]+", line \d+',  # A SyntaxError has no heading.
    re.MULTILINE,
)
_EXCEPTION_LINE = re.compile(
    r"^[ |]*((?:[\w$]+\.)*\w*(?:Error|Exception|Timeout)\b.*|panic: .*)$", re.MULTILINE
)


@dataclass(frozen=True)
class Answer:
    ended: AnswerEnded
    text: str = ""
    error: str | None = None
    """The first line is a summary, and any further lines are the agent's own output."""
    truncated: bool = False
    """The text is only the start of what the agent said."""
    stack: Stack | None = None


@dataclass(frozen=True)
class Question:
    prompt: str
    text: str
    """The prompt preceded by the conversation so far, for an agent that accepts only one string."""
    history: tuple[dict[str, str], ...] = ()
    session_id: str = ""

    @classmethod
    def after(cls, earlier: Sequence[Turn], prompt: str, session_id: str, *, transcript: bool) -> "Question":
        said = [
            (role, text)
            for turn in earlier
            for role, text in (("user", turn.user), ("assistant", turn.agent))
        ]
        lines = [f"{role.capitalize()}: {text}" for role, text in (*said, ("user", prompt))]
        history = tuple({"role": role, "content": text} for role, text in said)
        return cls(prompt, "\n".join(lines) if earlier and transcript else prompt, history, session_id)

    @property
    def messages(self) -> list[dict[str, str]]:
        return [*self.history, {"role": "user", "content": self.prompt}]


class Agent(ABC):
    forks: Forks | None = None
    """What starts it, in place of its command."""

    @property
    def launch(self) -> Launch | None:
        """None if we do not start it."""
        return None

    @property
    def head_start(self) -> float:
        """The seconds of each answer's work that a fork server has done beforehand."""
        return 0

    async def prepare(self) -> None:  # noqa: B027 (most agents are always ready)
        """Make the agent ready for a prompt. The time that this takes is not part of any trial."""

    @abstractmethod
    async def ask(self, question: Question) -> Answer:
        """This is cancelled on a timeout. An agent that we started is then ended, with its children."""

    @property
    def is_warm(self) -> bool:
        """Whether `prepare` would be quick."""
        return True

    @property
    def process(self) -> Process | None:
        """The running agent, if we started it."""
        return None

    async def stop(self) -> None:  # noqa: B027
        """End whatever was started, until the next `prepare`."""

    async def close(self) -> None:
        await self.stop()


class NoAgent(Agent):
    """Takes the agent's place in a suite whose steps never prompt one."""

    async def ask(self, question: Question) -> Answer:
        return Answer("not_run", error="The suite has no agent.")


def has_traceback(text: str) -> bool:
    return _TRACEBACK.search(text) is not None


def exception_in(output: str) -> str:
    # After a Python traceback's frames, the first line that is not indented names the exception.
    lines = re.findall(r'^  File ".*\n(?:  .*\n)*(\S.*)', output, re.MULTILINE) or _EXCEPTION_LINE.findall(
        output
    )
    return str((lines or output.strip().splitlines() or [""])[-1]).strip()


def crash(how: str, output: str, text: str = "") -> Answer:
    """The answer of an agent that crashed. Its error is `how`, the exception's line, and then the output."""
    summary = f"{how}: {line}" if (line := exception_in(output)) else f"{how}, with no message"
    lines = output.splitlines()
    if len(lines) > _LINES_KEPT:
        lines = [f"[{len(lines) - _LINES_KEPT} earlier lines truncated]", *lines[-_LINES_KEPT:]]
    return Answer("crashed", text, "\n".join([summary, *lines]).strip())
