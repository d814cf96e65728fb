"""What a dialect must be able to do, and the call that it recognises."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from stormproxy.dialects.api_errors import Allowances, ApiError, common_limit_headers
from stormproxy.dialects.framing import Event, Framing
from stormproxy.dialects.model_input import ModelInput
from stormproxy.dialects.reply import Reply, ToolCall, ToolHints
from stormproxy.dialects.slots import Slot
from stormproxy.wire.messages import Headers, Request, Response


@dataclass(frozen=True, slots=True)
class ApiCall:
    """A request, with what its dialect has read from it."""

    request: Request
    dialect: "Dialect"
    backend: str
    body: Any = None
    model: str | None = None
    tool: str | None = None
    stream: bool | None = None
    """Whether the request asks for a stream. It is None if the server decides."""
    rpc: str | None = None
    """The JSON-RPC method, if this is an MCP call."""
    handshake: bool = False
    """The call only sets up or maintains a connection, as `initialize` and `tools/list` do."""
    session: str | None = None
    conversation: ModelInput | None = None
    hints: ToolHints = field(default_factory=ToolHints)
    is_websocket: bool = False
    """The call opens a WebSocket, or is one turn of a model on it."""
    as_recorded: "ApiCall | None" = None
    """What rules see in a replay if the model has been renamed: the same call, with the recorded name."""

    @property
    def opens_websocket(self) -> bool:
        return self.is_websocket and self.request.method == "GET"

    @property
    def ends_by_itself(self) -> bool:
        """False for a call that may stay open while the agent is idle."""
        return not (self.handshake or self.opens_websocket)


class Dialect(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    methods: ClassVar[tuple[str, ...]] = ("POST",)
    stream_type: ClassVar[str | None] = "text/event-stream"
    """The media type of a streamed reply, or None if the dialect never streams."""
    has_envelope: ClassVar[bool] = True
    is_http: ClassVar[bool] = True
    """Otherwise the agent sees no status and no header."""
    has_bytes: ClassVar[bool] = True
    """Otherwise the agent gets a whole value or nothing, so a reply cannot be broken or come in parts."""

    @abstractmethod
    def recognise(self, request: Request, body: Any) -> ApiCall | None: ...

    @abstractmethod
    def error(self, call: ApiCall, api_error: ApiError) -> Response:
        """The error as the provider would send it, with its status, body and headers."""

    def limit_headers(self, allowances: Allowances, now: float) -> Headers:
        return common_limit_headers(allowances)

    def stream_error(self, call: ApiCall, api_error: ApiError, sent: list[Event]) -> Event:
        """The event that reports an error once a stream has begun."""
        return Event({"error": api_error.message or api_error.error_kind.value}, "error")

    def read(self, events: list[Event]) -> Reply:
        """Read the reply in the events. This must accept any part of a stream, and payloads of any shape."""
        return Reply()

    def omission(self, events: list[Event]) -> str | None:
        """Why a recording of this reply could not take its place."""
        return None

    def is_last(self, event: Event) -> bool:
        """Whether clients treat this event as the end of the stream."""
        return False

    def may_finish(self, event: Event) -> bool:
        """Whether an agent that has this event may need no more of the stream."""
        return self.is_last(event) or bool(self.read([event]).finish)

    def keepalive(self, framing: Framing) -> bytes:
        """Bytes that the provider's clients skip; empty if there are none."""
        return framing.comment

    def preamble(self) -> Event | None:
        """An event with no content that some backends send at the start of a stream."""
        return None

    def usage_slots(self, event: Event) -> list[Slot]:
        """The fields of the event that hold token counts."""
        return []

    def overwrite(self, call: ApiCall, event: Event, text: str) -> bool:
        """Replace a tool's output or an embedding with `text`, or noise. Returns whether the event had any."""
        return False

    def is_hollow(self, event: Event) -> bool:
        """Whether an edit has left the event empty, so that it should not be sent."""
        return False


class ToolDialect(Dialect):
    """A dialect whose replies are a tool's output."""

    @abstractmethod
    def output(self, call: ApiCall, value: Any, status: int) -> Response:
        """A reply in which the tool returns this text or JSON value. A status of 400 or more marks a failure."""

    @abstractmethod
    def failure(self, call: ApiCall, message: str, status: int) -> Response: ...

    @abstractmethod
    def outputs(self, call: ApiCall, event: Event) -> list[list[Slot]]:
        """The slots that hold the tool's output: one list for each copy of it that the event carries."""

    def values(self, call: ApiCall, event: Event) -> list[list[Slot]]:
        """As `outputs`, for an edit that keeps each value's type and form."""
        return self.outputs(call, event)

    def hints(self, call: ApiCall, events: list[Event]) -> Mapping[str, ToolHints]:
        """What a reply declares about the backend's tools."""
        return {}


class ModelDialect(Dialect):
    """A dialect whose replies are a model's text and tool calls, and can be edited.

    Each setter changes `events` in place: every copy of what it concerns, and nothing else.
    """

    finishes: ClassVar[Mapping[str, str]]
    """Maps each of our finish reasons that the provider supports to the provider's word for it."""
    filters_whole_replies: ClassVar[bool] = False
    """Whether an unstreamed reply that a filter stops is withheld, and reported as a blocked prompt is."""

    def write(self, events: list[Event], reply: Reply) -> None:
        old = self.read(events)
        if reply.text != old.text:
            self.set_text(events, reply.text)
        if reply.tool_calls != old.tool_calls:
            self.set_tool_calls(events, reply.tool_calls)
        if reply.finish and reply.finish != old.finish:
            self.set_finish(events, self.finishes.get(reply.finish, reply.finish))
        tokens = reply.usage.output_tokens if reply.usage else None
        if old.usage and tokens is not None and replace(old.usage, output_tokens=tokens) != old.usage:
            self.set_output_tokens(events, tokens)

    def neutral_finish(self, word: str, calls: tuple[ToolCall, ...]) -> str | None:
        """Translate the provider's finish reason. Some use one word for both `stop` and `tool_calls`."""
        if calls and word == self.finishes["tool_calls"]:
            return "tool_calls"
        return next((ours for ours, theirs in self.finishes.items() if theirs == word), word or None)

    def blocked_prompt(self, call: ApiCall, api_error: ApiError) -> Response | None:
        """The response to a prompt that a filter blocked, or None if it is the same as for filtered output."""
        return None

    @abstractmethod
    def conversation(self, body: Any) -> ModelInput:
        """Read a request's body. The slots in the result point into `body`, so writing to them edits it."""

    @abstractmethod
    def set_text(self, events: list[Event], text: str) -> None: ...

    @abstractmethod
    def set_tool_calls(self, events: list[Event], calls: tuple[ToolCall, ...]) -> None:
        """Replace the tool calls by position. Extra calls are appended, and leftover old ones are removed."""

    @abstractmethod
    def set_finish(self, events: list[Event], word: str) -> None: ...

    @abstractmethod
    def set_output_tokens(self, events: list[Event], tokens: int) -> None: ...

    def _call(self, request: Request, body: Any, model: str, *, stream: bool) -> ApiCall:
        conversation = self.conversation(body)
        return ApiCall(request, self, "llm", body, model or None, stream=stream, conversation=conversation)
