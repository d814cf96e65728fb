"""One call to a model or a tool, whatever carried it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal

from stormproxy.core.text import excerpt
from stormproxy.faults.traits import Impact
from stormproxy.session.records import ExchangeRecord, FaultRecord
from stormproxy.wire.json_values import Object, as_text, unescaped

type Transport = Literal["http", "mcp", "websocket", "function", "local"]


class Effect(StrEnum):
    """Whether the backend acted on a call."""

    YES = "yes"
    NO = "no"
    UNKNOWN = "unknown"


class Seen(StrEnum):
    """What the agent got back."""

    OK = "ok"
    ERROR = "error"
    UNUSABLE = "unusable"
    NOTHING = "nothing"
    UNKNOWN = "unknown"
    """A local tool ended the run, as one for structured output does, so its result never passed the proxy."""


@dataclass(eq=False)
class ToolRequest:
    """A model's request for a tool, and the result that the agent fed back."""

    id: str
    name: str
    arguments: Object
    asked_in: ExchangeRecord | None
    """None where only the result was seen."""
    is_injected: bool = False
    """A fault added this request to the model's reply, or changed it."""
    is_cut_short: bool = False
    """A fault cut its arguments short, in a way that the agent could tell."""
    is_misnamed: bool = False
    """A fault chose the tool's name, so there may be no such tool."""
    real_name: str | None = None
    """The tool that the model itself asked for, before any fault."""
    answered_in: ExchangeRecord | None = None
    output: str = ""
    """The result, as the agent sent it."""
    shown: str = ""
    """The result as the model got it, after any fault."""
    is_error: bool = False
    faults: tuple[FaultRecord, ...] = ()


@dataclass(eq=False, kw_only=True)
class Call:
    """One attempt. A tool that sends its request twice makes two calls, and the second `retries` the first."""

    number: int = 0
    """Its position in the conversation."""
    turn: int = 0
    """Which of the user's messages it serves, from 0."""
    is_late: bool = False
    """It was made after the agent had answered."""
    kind: Literal["model", "tool"]
    transport: Transport
    label: str
    """How evidence names it, such as `POST /refunds`."""
    tool: str | None = None
    """The name that the suite, an MCP server or the model gives it."""
    host: str = ""
    arguments: Object = field(default_factory=dict)
    sent: str = ""
    """The whole request, as text."""
    identity: Hashable
    """Equal for two calls that make the same request, whatever their idempotency keys and timestamps."""
    start: float
    end: float
    """Both are in seconds from the start of the trial or session."""

    saw: Seen
    result: str = ""
    """The text that the agent got."""
    real_result: str | None = None
    """The backend's own text, if it gave a whole reply."""
    corrupted: str = ""
    """Text that a fault cut short or made up, and that came with a good status."""
    is_babble: bool = False
    """A model's text was corrupted, and nothing in the reply shows it."""
    was_rejected: bool = False
    """The real backend found the agent's own request invalid."""
    summary: str
    """What the agent got, in a few words."""
    status: int | None = None
    is_unfinished: bool = False
    """The agent gave up on it, or it was still open at the end."""
    tokens: int | None = None
    """What a model counted. None if it gave a reply and no count."""
    retry_after: float = 0
    """How many seconds the reply told the agent to wait."""
    timeout: float | None = None
    """For an unfinished call: how many seconds the agent's client said that it would wait."""
    faults: tuple[FaultRecord, ...] = ()
    outage: str | None = None
    """How the backend failed by itself, if it did."""

    writes: bool | None = False
    """None where nothing shows whether it writes."""
    write_basis: str = ""
    """What shows that it writes, such as `the suite` or `its method`."""
    is_idempotent: bool = False
    is_irreversible: bool = False
    idempotency_keys: frozenset[str] = frozenset()
    took_effect: Effect
    is_unsent: bool = False
    """The model asked for a write that needs a request, and the agent sent none."""
    may_have_landed: bool = True
    """False if what the agent got told it for certain that the backend did not act."""
    source: Literal["backend", "fault", "recording", "proxy", "agent"]
    """Who answered. `proxy` is a request that a hunt or replay held back, and `agent` is a local tool."""

    credential: str | None = None
    is_sdk_retry: bool = False
    """An official SDK sent it, as one of its default retries."""
    retries: "Call | None" = None
    request: ToolRequest | None = None
    """The model's request that caused it."""
    exchange: ExchangeRecord | None = None

    @property
    def name(self) -> str:
        return excerpt(self.tool or self.label, 80)

    @property
    def route(self) -> tuple[str, str]:
        """Equal for two calls of one tool, whatever their arguments."""
        return self.host, self.label

    @property
    def likely_tokens(self) -> int:
        """`tokens`, or an estimate where the model gave no count."""
        return self.tokens or (self.exchange.likely_tokens if self.exchange else 0)

    @property
    def failed(self) -> bool:
        return self.saw not in (Seen.OK, Seen.UNKNOWN)

    @property
    def is_disturbed(self) -> bool:
        """A fault changed what the agent got, and not only when."""
        return any(fault.spoils or self.failed for fault in self.faults)

    def had(self, impact: Impact) -> bool:
        return any(fault.impact is impact for fault in self.faults)

    @property
    def is_stuck(self) -> bool:
        """A fault answered in the model's place, to keep the agent in a loop."""
        return self.source == "fault" and self.had(Impact.LOOP)

    @property
    def is_empty(self) -> bool:
        """A read that succeeded and found nothing."""
        is_good_read = self.kind == "tool" and self.saw is Seen.OK and not self.writes
        return is_good_read and self.result in ("", "[]", "{}", "null")

    @property
    def is_retry_by_model(self) -> bool:
        earlier = self.retries
        return bool(
            earlier and earlier.failed and earlier.request and self.request not in (None, earlier.request)
        )

    @cached_property
    def sent_text(self) -> str:
        """`sent`, with JSON's escapes undone so that it can be searched."""
        return unescaped(self.sent)

    @property
    def fate(self) -> str:
        """`summary`, and what a fault did where a good status hides that."""
        return (
            f"{self.summary} ({self.fault_effects})"
            if self.is_disturbed and (self.status or 400) < 400
            else self.summary
        )

    @property
    def fault_effects(self) -> str:
        return "; ".join(f"{fault.fault}: {fault.effect}" for fault in self.faults)


@dataclass(frozen=True)
class ToolUse:
    """A tool call as invariants count it: once, however many attempts or requests it took."""

    name: str
    arguments: Object
    is_named: bool = True
    aliases: tuple[str, ...] = ()

    def is_of(self, glob: str) -> bool:
        """A request that has no name goes by any segment of its path, as it does in a rule."""
        return any(fnmatchcase(name.lower(), glob.lower()) for name in (self.name, *self.aliases))

    def __str__(self) -> str:
        return f"{self.name}({as_text(self.arguments) if self.arguments else ''})"


def moments(calls: Sequence[Call]) -> str:
    times = [f"{call.start:.2f} s" for call in calls]
    if len(times) > 4:
        return f"{len(times)} times between {times[0]} and {times[-1]}"
    return f"at {', '.join(times[:-1])} and {times[-1]}" if len(times) > 1 else f"at {times[0]}"
