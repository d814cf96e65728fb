"""What a dialect must be able to do, and the call that it recognises."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from stormproxy.dialects.framing import Event, Framing
from stormproxy.dialects.problems import Problem
from stormproxy.dialects.reply import Reply, ToolCall
from stormproxy.wire.messages import Request, Response


@dataclass(frozen=True, slots=True)
class Call:
    """A request, with what its dialect makes of it."""

    request: Request
    dialect: "Dialect"
    backend: str
    body: Any = None
    model: str | None = None
    tool: str | None = None
    stream: bool | None = None
    """None where the server chooses."""


class Dialect(ABC):
    name: ClassVar[str]

    @abstractmethod
    def recognise(self, request: Request, body: Any) -> Call | None: ...

    @abstractmethod
    def error(self, call: Call, problem: Problem) -> Response:
        """The provider's own status, envelope and headers."""

    def stream_error(self, call: Call, problem: Problem, sent: list[Event]) -> Event:
        """The event that reports a problem once a stream has begun."""
        return Event({"error": problem.message or problem.trouble.value}, "error")

    def read(self, events: list[Event]) -> Reply:
        """What the events say. Any run of a stream's events can be read, as can payloads of any shape."""
        return Reply()

    def is_last(self, event: Event) -> bool:
        """Whether a client that has this event needs no more."""
        return False

    def keepalive(self, framing: Framing) -> bytes:
        """Bytes that the provider's clients skip; empty if there are none."""
        return framing.comment


class ModelDialect(Dialect):
    """A dialect whose replies are a model's text and tool calls, and can be edited.

    Each setter changes `events` in place: every copy of what it concerns, and nothing else.
    """

    def write(self, events: list[Event], reply: Reply) -> None:
        old = self.read(events)
        if reply.text != old.text:
            self.set_text(events, reply.text)
        if reply.tool_calls != old.tool_calls:
            self.set_tool_calls(events, reply.tool_calls)
        if reply.finish and reply.finish != old.finish:
            self.set_finish(events, reply.finish)
        tokens = reply.usage.output_tokens if reply.usage else None
        if old.usage and tokens is not None and replace(old.usage, output_tokens=tokens) != old.usage:
            self.set_output_tokens(events, tokens)

    @abstractmethod
    def set_text(self, events: list[Event], text: str) -> None: ...

    @abstractmethod
    def set_tool_calls(self, events: list[Event], calls: tuple[ToolCall, ...]) -> None:
        """Calls replace the old ones by position; those beyond are added, and missing ones removed."""

    @abstractmethod
    def set_finish(self, events: list[Event], finish: str) -> None: ...

    @abstractmethod
    def set_output_tokens(self, events: list[Event], tokens: int) -> None: ...
