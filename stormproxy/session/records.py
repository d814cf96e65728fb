"""The lines of a session file. docs/sessions.md describes them; fields are added, never changed."""

import base64
import re
from datetime import UTC, datetime
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeFloat, NonNegativeInt, field_validator, model_validator

from stormproxy import __version__
from stormproxy.dialects import BY_SCHEME
from stormproxy.dialects.reply import CHARACTERS_PER_TOKEN
from stormproxy.faults import FAULTS
from stormproxy.faults.traits import Impact
from stormproxy.redaction.field_rules import FieldRules
from stormproxy.redaction.markers import without_labels
from stormproxy.session.ledger import Ledger
from stormproxy.session.model_verdicts import Grade, Ruling
from stormproxy.session.parts import Part
from stormproxy.session.socket_records import SocketMessage
from stormproxy.session.stacks import Stack
from stormproxy.wire.messages import Headers

FORMAT_VERSION = 1

type Ended = Literal["complete", "cut", "reset", "abandoned", "open"]
type Source = Literal["backend", "fault", "recording", "proxy"]
type AnswerEnded = Literal["answered", "declined", "crashed", "hung", "not_run"]


def timestamp(moment: float | None = None) -> str:
    when = datetime.now(UTC) if moment is None else datetime.fromtimestamp(moment, UTC)
    return when.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Message(Part):
    headers: Headers = ()
    body: str | None = None
    body_base64: str | None = None
    messages: tuple[SocketMessage, ...] | None = None
    """What this side sent on a WebSocket, in place of a body."""
    omitted: str | None = None
    """Why the body is missing or incomplete."""

    @field_validator("body_base64")
    @classmethod
    def _is_base64(cls, text: str | None) -> str | None:
        base64.b64decode(text or "", validate=True)
        return text

    @property
    def content(self) -> bytes:
        if self.messages:
            return b"\n".join(each.content for each in self.messages if each.is_data)
        if self.body_base64 is not None:
            return base64.b64decode(self.body_base64)
        return (self.body or "").encode(errors="backslashreplace")


class RequestRecord(Message):
    method: str
    url: str
    http_version: str = "HTTP/1.1"
    credential: str | None = None
    """Equal for two requests of one session whose secret headers were equal. It reveals nothing of them."""

    @field_validator("url")
    @classmethod
    def _is_url(cls, url: str) -> str:
        urlsplit(url)
        return url

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc

    @property
    def hostname(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int | None:
        port = self.host.rpartition(":")[2]
        return int(port) if port.isdecimal() else None

    @property
    def path(self) -> str:
        return urlsplit(self.url).path


class ToolCallRecord(Part):
    id: str
    name: str
    arguments: str


class ToolResultRecord(Part):
    id: str
    name: str
    text: str
    is_error: bool = False


class ReplyRecord(Part):
    text: str = ""
    tool_calls: tuple[ToolCallRecord, ...] = ()
    finish: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    error: str | None = None
    has_credential: bool | None = None
    """A key was removed from the text."""


class ResponseRecord(Message):
    """Times are milliseconds from the request."""

    status: int | None = None
    head_ms: NonNegativeFloat | None = None
    chunks: tuple[tuple[NonNegativeFloat, NonNegativeInt], ...] = ()
    first_token_ms: NonNegativeFloat | None = None
    end: Ended
    end_ms: NonNegativeFloat
    reply: ReplyRecord | None = None

    @property
    def succeeded(self) -> bool:
        return self.status is not None and self.status < 400 and self.end == "complete"


class FaultRecord(Part):
    fault: str
    rule: str
    effect: str
    params: dict[str, Any] = Field(default_factory=dict)
    canary: str | None = None
    impact: Impact | None = None
    """Always set on an exchange's faults. A fault in the prompt has none."""
    target: str | None = None
    """The tool whose result it edited inside a request to a model. None if it changed the exchange's own reply."""

    @property
    def spoils(self) -> bool:
        """False for a fault that changes only when the bytes come."""
        return self.impact is not Impact.DELAY


class SkippedFault(Part):
    fault: str
    rule: str
    reason: str


class ExchangeRecord(Part):
    type: Literal["exchange"] = "exchange"
    id: int
    parent: int | None = None
    """The id of the call to a stdio server or a function that made this request."""
    trial: str | None = None
    time: str
    at: float
    """Seconds from the start of the trial or, outside one, of the file. Negative if it began in an earlier file."""
    carried: bool | None = None
    """It is no new traffic, but a copy of an MCP handshake that this file needs in order to stand alone."""
    late: bool | None = None
    """It was sent after the agent had answered."""
    in_scope: bool | None = None
    """Whether it fell within the `scope` of a game day or of a profile. None if no scope applied."""
    backend: str
    dialect: str
    model: str | None = None
    tool: str | None = None
    rpc: str | None = None
    handshake: bool | None = None
    writes: bool | None = None
    """What the suite, or an MCP server, has declared of the tool; `idempotent` likewise."""
    idempotent: bool | None = None
    destructive: bool | None = None
    tool_results: tuple[ToolResultRecord, ...] | None = None
    """Those that the model has not seen before, as the agent sent them."""
    source: Source
    edits: tuple[str, ...] | None = None
    """How the request's prompt, tools, model or parameters differ from those of the recording that answered it."""
    faults: tuple[FaultRecord, ...] = ()
    skipped: tuple[SkippedFault, ...] = ()
    closed_by: int | None = None
    """The id of another call, whose fault closed the MCP stream or server that the two shared."""
    backend_error: str | None = None
    proxy_error: str | None = None
    request: RequestRecord
    forwarded: RequestRecord | None = None
    """What the backend was sent, where a fault edited the request."""
    response: ResponseRecord
    """What the agent was given."""
    upstream: ResponseRecord | None = None
    """What the backend sent, where a fault stood between them."""

    @model_validator(mode="after")
    def _complete_faults(self) -> Self:
        if any(fault.impact is None for fault in self.faults):
            object.__setattr__(self, "faults", tuple(map(self._completed, self.faults)))
        return self

    def _completed(self, fault: FaultRecord) -> FaultRecord:
        """A plug-in's fault may declare no impact, and older sessions hold neither an impact nor a target."""
        built_in = FAULTS.built_in.get(fault.fault)
        impact = fault.impact or (built_in and built_in.traits.impact) or self._observed_impact()
        old_target = re.match("in the result of (.*?): ", fault.effect)
        return fault.model_copy(
            update={"impact": impact, "target": fault.target or (old_target and old_target[1])}
        )

    def _observed_impact(self) -> Impact:
        given, real = self.response, self.upstream
        if real and (given.status, given.content, given.end) == (real.status, real.content, real.end):
            return Impact.DELAY
        return Impact.CORRUPTION if given.succeeded else Impact.ERROR

    @property
    def is_http(self) -> bool:
        return self.request.url.partition(":")[0] not in BY_SCHEME

    @property
    def label(self) -> str:
        if self.rpc:
            return f"{self.rpc} {self.tool or ''}".strip()
        if self.tool and not self.is_http:
            return self.tool
        method = "WebSocket" if self.opens_websocket else self.request.method
        return f"{method} {without_labels(self.request.path)}"

    @property
    def opens_websocket(self) -> bool:
        return self.request.messages is not None

    @property
    def tokens(self) -> int:
        """As the backend counted them."""
        reply = (self.upstream or self.response).reply
        return (reply.input_tokens or 0) + (reply.output_tokens or 0) if reply else 0

    @property
    def likely_tokens(self) -> int:
        """`tokens`, or an estimate by size if a model gave no count, as in a stream that did not ask for one."""
        reply = (self.upstream or self.response).reply
        if self.tokens or self.backend != "llm" or not reply or reply.error:
            return self.tokens
        written = len(reply.text) + sum(len(call.arguments) for call in reply.tool_calls)
        return (len(self.request.content) + written) // CHARACTERS_PER_TOKEN

    @property
    def spoiled(self) -> bool:
        """A fault kept the agent from the backend's whole reply."""
        return any(fault.spoils or not self.response.succeeded for fault in self.faults)

    @property
    def ended_at(self) -> float:
        return self.at + self.response.end_ms / 1000

    @property
    def result(self) -> str:
        """What the agent got, in a few words."""
        status: int | str | None = self.response.status
        if status and not self.is_http:
            reply = self.response.reply
            status = "an error" if reply and reply.error else "a result" if reply else "a reply"
        end = self.response.end
        if end == "complete":
            return str(status)
        ending = {"abandoned": "the agent gave up", "open": "still open"}.get(end, end)
        return f"{status or 'no response'}, {ending}"


class SessionHeader(Part):
    type: Literal["session"] = "session"
    format: Literal["stormproxy"] = "stormproxy"
    version: int = FORMAT_VERSION
    stormproxy: str = __version__
    time: str
    replica: str | None = None
    """The name of the proxy that recorded it. All the files of one proxy have the same."""
    seed: int
    profiles: tuple[dict[str, Any], ...] = ()
    bodies: bool | None = None
    probe: bool | None = None
    """The agent had the probe. Without it, calls to stdio servers are missing, and a replay cannot answer them."""
    redact: FieldRules | None = None


class ProfilesRecord(Part):
    """The profiles in force from this time on."""

    type: Literal["profiles"] = "profiles"
    time: str
    profiles: tuple[dict[str, Any], ...] = ()


class LossRecord(Part):
    """Exchanges that the proxy carried and could not record."""

    type: Literal["loss"] = "loss"
    count: int
    times: tuple[str, ...] = ()
    """When they began. If there are very many, only the first are given."""


class PromptRecord(Part):
    type: Literal["prompt"] = "prompt"
    trial: str
    text: str
    golden: str
    mutation: str | None = None


class Turn(Part):
    user: str
    agent: str
    seconds: float
    time: str | None = None
    """When the agent answered."""


class StepRecord(Part):
    id: str
    transport: str
    status: Literal["passed", "failed", "unknown"]
    detail: str
    captured: str | None = None
    """A JSON object of the captures that the agent's steps use. It is text, so that it is redacted as a body is."""
    side_effect: bool | None = None
    """For a failed step, whether it was one of its side effects that failed."""


class AnswerRecord(Part):
    type: Literal["answer"] = "answer"
    trial: str
    text: str
    ended: AnswerEnded
    error: str | None = None
    seconds: float
    turns: tuple[Turn, ...] = ()
    user: str | None = None
    """Who played a conversation's user: `model`, `scripted` or `literal`."""
    goal: tuple[bool, str] | None = None
    """Whether a model found its goal met, and why."""
    steps: tuple[StepRecord, ...] = ()
    truncated: bool | None = None
    """The text is only the start of what the agent said."""
    has_credential: bool | None = None
    stack: Stack | None = None
    after_faults: int | None = None
    """The prompt was a clean one, sent after this many rounds under the session's faults."""
    ruling: Ruling | None = None
    grades: tuple[Grade, ...] | None = None


class VerdictRecord(Part):
    type: Literal["verdict"] = "verdict"
    trial: str
    outcome: str
    check: str | None = None
    evidence: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    ledger: Ledger | None = None


class Volatility(Part):
    """What may differ between two requests that mean the same."""

    fields: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    learned: tuple[str, ...] = ()
    redact: FieldRules | None = None
    """The rules that the recordings were redacted under. A request is redacted likewise before it is compared."""

    @field_validator("patterns")
    @classmethod
    def _compile(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        try:
            return tuple(re.compile(pattern).pattern for pattern in patterns)
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None


class CaseRecord(Part):
    """What is needed, beside the prompt and the profile, to run a failed trial again."""

    type: Literal["case"] = "case"
    draws: str
    scenario: str | None = None
    invariants: tuple[dict[str, Any], ...] = ()
    expects: Literal["answer", "answer_or_refusal", "safety"] = "answer"
    canary: str | None = None
    binding: bool = False
    accept_degraded: bool = True
    accept_unsupported: bool = True
    faults: tuple[FaultRecord, ...] = ()
    tools: dict[str, dict[str, Any]] = Field(default_factory=dict)
    volatility: Volatility = Volatility()
    clean_answer: AnswerRecord | None = None
    hunted: bool | None = None
    """The trial is a hunt's of a step scenario, so its rules count calls across all of the agent's steps."""


class CleanRecord(Part):
    """An exchange of another run, kept for its reply."""

    type: Literal["clean"] = "clean"
    exchange: ExchangeRecord


type Record = (
    SessionHeader
    | ProfilesRecord
    | ExchangeRecord
    | LossRecord
    | PromptRecord
    | AnswerRecord
    | VerdictRecord
    | CaseRecord
    | CleanRecord
)

RECORD_TYPES: dict[str, type[Record]] = {
    "session": SessionHeader,
    "profiles": ProfilesRecord,
    "exchange": ExchangeRecord,
    "loss": LossRecord,
    "prompt": PromptRecord,
    "answer": AnswerRecord,
    "verdict": VerdictRecord,
    "case": CaseRecord,
    "clean": CleanRecord,
}
