"""What the recorder's process can be asked to do. It does one job at a time, in the order of asking."""

from dataclasses import dataclass, replace
from pathlib import Path

from stormproxy.core.errors import reason
from stormproxy.history.endings import Result, Source, ending_of
from stormproxy.proxy.recorder.captured import CapturedExchange
from stormproxy.redaction.field_rules import FieldRules
from stormproxy.redaction.redactor import Redactor
from stormproxy.session.recorder import Excerpt, Recorder
from stormproxy.session.records import ExchangeRecord, ProfilesRecord, Record, SessionHeader, timestamp

# The proxy's log and metrics need none of these, and it would take time to read them.
_BODY = {"body": True, "body_base64": True, "messages": {"__all__": True}}
_RESPONSE = _BODY | {"headers": True, "chunks": True, "reply": {"text": True}}
_BULK = {
    "request": _BODY,
    "forwarded": _BODY,
    "response": _RESPONSE,
    "upstream": _RESPONSE,
    "tool_results": True,
}


@dataclass(frozen=True)
class SessionPlan:
    target: Path
    header: SessionHeader
    is_folder: bool = False
    budget: int | None = None
    is_resumed: bool = False
    """An earlier process has already made the file that `target` names."""

    def after(self, record: Record) -> "SessionPlan":
        """A new file's header names the profiles that are then in force."""
        if not isinstance(record, ProfilesRecord):
            return self
        return replace(self, header=self.header.model_copy(update={"profiles": record.profiles}))


type Recorded = tuple[bytes, tuple[Result, Source], str | None]
"""A record as JSON, how it ended, and why it was not written. Plain values are the quickest to unpickle."""
type Notice = str | tuple[str, Path]
"""A warning, or a change to a session file."""
type OpenStream = tuple[CapturedExchange, FieldRules | None, float]
"""An MCP stream that is under way, its rules of redaction, and the time from which its `at` counts."""


class Jobs:
    def __init__(self, redactor: Redactor, plan: SessionPlan | None) -> None:
        self.redactor = redactor
        self.notices: list[Notice] = []
        self._plan = plan
        self._streams: list[OpenStream] = []
        self.recorder = self._open(plan) if plan else None

    def _open(self, plan: SessionPlan) -> Recorder:
        return Recorder(
            plan.target,
            self._header,
            self.redactor,
            is_folder=plan.is_folder,
            is_resumed=plan.is_resumed,
            budget=plan.budget,
            notify=lambda *change: self.notices.append(change),
            warn=self.notices.append,
            open_streams=lambda: [(self.snapshot(each, rules), at) for each, rules, at in self._streams],
        )

    def snapshot(self, captured: CapturedExchange, rules: FieldRules | None) -> ExchangeRecord:
        return captured.record(self.redactor.under(self.redactor.fields | rules) if rules else self.redactor)

    def record(
        self, captured: CapturedExchange, rules: FieldRules | None, origin: float, returns_bodies: bool
    ) -> Recorded:
        record = self.snapshot(captured, rules)
        returned = record.as_bytes(exclude=None if returns_bodies else _BULK)
        return returned, ending_of(record)[:], self.write(record, origin)

    def write(self, record: Record, origin: float) -> str | None:
        """Returns why the record was lost, if it was."""
        if not (self.recorder and self._plan):
            return None
        self._plan = self._plan.after(record)
        try:
            self.recorder.write(record, origin)
        except OSError as error:
            return f"cannot write to {self.recorder.path}: {reason(error)}"
        return None

    def set_open_streams(self, streams: list[OpenStream]) -> None:
        self._streams = streams

    def rotate(self) -> None:
        assert self.recorder is not None
        self.recorder.rotate()

    def mark(self) -> Excerpt:
        assert self.recorder is not None
        return self.recorder.mark()

    def size_of(self, path: Path) -> int:
        """No line is half written while this runs, so the size ends with a whole one."""
        return path.stat().st_size

    def _header(self) -> SessionHeader:
        assert self._plan is not None
        return self._plan.header.model_copy(update={"time": timestamp()})
