"""Decides what happens to each request, and accounts for it afterwards."""

import asyncio
import itertools
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from stormproxy.core.errors import reason
from stormproxy.dialects import DIALECTS, ApiCall, recognise
from stormproxy.dialects.api_errors import ApiError, ErrorKind
from stormproxy.dialects.mcp_sse import NO_SESSION, may_open_stream
from stormproxy.faults import FAULTS, Firing
from stormproxy.faults.traits import Impact
from stormproxy.proxy.backlog import Backlog
from stormproxy.proxy.event_log import EventLog
from stormproxy.proxy.exchange import Exchange, Observer
from stormproxy.proxy.lanes import Lane, RuleScope
from stormproxy.proxy.late_requests import LateRequest, Sender, delay_of
from stormproxy.proxy.metrics import Metrics
from stormproxy.proxy.retries import Retries
from stormproxy.proxy.sse.sessions import SseSessions
from stormproxy.proxy.tool_registry import ToolRegistry, lacks_names
from stormproxy.redaction.field_rules import FieldRules
from stormproxy.redaction.redactor import Redactor
from stormproxy.replay.cassette import is_read_back
from stormproxy.replay.index import Index
from stormproxy.replay.recording import Recording
from stormproxy.replay.responses import Miss, play_back
from stormproxy.replay.sse_streams import reopened
from stormproxy.replay.websocket import play_socket, script_for
from stormproxy.rules.matching import Tool, name_tool
from stormproxy.rules.schedule import Schedule
from stormproxy.session.capture import record_request, record_response, record_results
from stormproxy.session.recorder import Recorder
from stormproxy.session.records import ExchangeRecord, FaultRecord, Record, SkippedFault, timestamp
from stormproxy.session.writer import redact_strings
from stormproxy.wire.messages import Request, Steps, header
from stormproxy.wire.pump import play

_SETTLING_SECONDS = 0.1
# A reply with such a status is not worth serving again.
_PASSING = (408, 429, *range(500, 600))


@dataclass
class _Ticket:
    """What the engine knows of an exchange that is under way."""

    time: float
    scope: RuleScope
    schedule: Schedule
    sender: Sender | None
    is_replayed: bool = False
    source: Literal["recording", "proxy"] | None = None
    replayed_faults: tuple[FaultRecord, ...] = ()
    replayed_children: tuple[ExchangeRecord, ...] = ()
    edits: tuple[str, ...] = ()
    streaming: bool = False
    writes_before: int = 0


class Interceptor(Observer):
    def __init__(
        self, event_log: EventLog, redactor: Redactor, recording: Recording | None, *, paced: bool
    ) -> None:
        self.event_log = event_log
        self.redactor = redactor
        self.recording = recording
        self.metrics = Metrics()
        self.recorder: Recorder | None = None
        self.paced = paced
        self._backlog = Backlog()
        self._tool_registry = ToolRegistry()
        self._retries = Retries()
        self._sse_sessions = SseSessions()
        self._ids = itertools.count(1)
        self._tickets: dict[Exchange, _Ticket] = {}
        self._late: dict[Exchange, LateRequest] = {}

    @property
    def open(self) -> Collection[Exchange]:
        return self._tickets.keys()

    def begin(
        self, lane: Lane, request: Request, parent: Exchange | None = None, sender: Sender | None = None
    ) -> Exchange:
        """`sender` lets the backend be called after the agent has gone, if the transport can do that."""
        scope = lane.scope
        lane.last_request = time.monotonic()
        ticket = _Ticket(time.time(), scope, scope.schedule, sender)
        # A tool that was allowed to run for real needs its real backends.
        recording = None if parent and not parent.is_over else scope.playback or self.recording
        if recording:
            request = replace(
                request,
                port=recording.ports.recorded(request.method, request.host, request.port, request.path),
            )
        index = self._index_for(scope)
        if lacks_names(call := self._sse_sessions.recognise(recognise(request), index)):
            self._backlog.finish()
        call = _declared(self._tool_registry.complete(call), scope.tools)
        if call.model and scope.playback and (names := scope.playback.model_names):
            call = names.with_recorded_name(call, record_request(request, self._redactor_for(scope)))
        is_unread = header(request.headers, "upgrade") and not call.is_websocket
        shots = (
            [] if is_unread else scope.schedule.fire(call, lane.last_request, parent.call if parent else None)
        )
        if scope.playback and any(not (shot.declined or shot.is_bystander) for shot in shots):
            scope.playback.note_fault()
        ticket.is_replayed = recording is not None
        for shot in () if sender or recording else shots:
            if shot.fault.traits.impact is Impact.LATE_EFFECT:
                shot.decline("this call cannot be made once the agent has given up on it")
        exchange = Exchange(
            call, shots, self, (lambda sent: self._serve(exchange, sent)) if recording else None
        )
        exchange.id, exchange.parent = next(self._ids), parent
        self._tickets[exchange] = ticket
        scope.open.add(exchange)
        scope.model_calls += call.backend == "llm" and not call.opens_websocket
        self.metrics.open_exchanges.inc()
        return self._sse_sessions.carry(exchange, index)

    def replays_backend_at(self, lane: Lane, request: Request) -> bool:
        """A recorded backend is down by now, so its port may have become one of ours."""
        recording = lane.scope.playback or self.recording
        return recording is not None and recording.ports.had_a_backend(request.host, request.port)

    def report_problem(self, scope: RuleScope, message: str) -> None:
        """Something other than the agent or a fault went wrong, so no verdict may rest on this traffic."""
        message = self.redactor.text(message)
        self.metrics.errors.inc()
        self.event_log.notice(message)
        if scope.trial and message not in scope.problems:
            scope.problems.append(message)

    def keep(self, scope: RuleScope, record: Record) -> None:
        if self.recorder:
            try:
                self.recorder.write(record)
            except OSError as error:
                self.metrics.recording_drops.inc()
                self.report_problem(scope, f"cannot write to {self.recorder.path}: {reason(error)}")

    def snapshot(self, exchange: Exchange) -> ExchangeRecord:
        """The record of an exchange so far, which goes on undisturbed."""
        return self._record(exchange, self._tickets[exchange])

    async def let_settle(self, scope: RuleScope | None = None) -> None:
        """Wait briefly for a finished agent's hang-ups to reach us."""
        deadline = time.monotonic() + _SETTLING_SECONDS
        while (scope.open if scope else self._tickets) and time.monotonic() < deadline:
            await asyncio.sleep(0.002)

    def close(self) -> None:
        for exchange in list(self._tickets):
            exchange.abandon("open")
        for late in list(self._late.values()):
            late.close()
        self._backlog.finish()
        if self.recorder:
            self.recorder.close()
            self.recorder = None

    def began_response(self, exchange: Exchange) -> None:
        if exchange.is_streamed:
            self._tickets[exchange].streaming = True
            self.metrics.open_streams.inc()

    def delivered(self, exchange: Exchange, shot: Firing) -> None:
        self._tickets[exchange].schedule.rule_stats[shot.rule].delivered += 1
        self.metrics.count_fault(shot.fault.name, shot.rule, shot.call.backend)

    def delayed(self, shot: Firing, seconds: float) -> None:
        self.metrics.count_delay(shot, seconds)

    def finished(self, exchange: Exchange) -> None:
        if (delay := delay_of(exchange)) is None:
            self._finish(exchange)
            return
        ticket = self._tickets[exchange]
        late = self._late[exchange] = LateRequest(exchange, lambda: self._finish(exchange))
        if ticket.is_replayed and (recorded := self._serve(exchange, exchange.forwarded)):
            late.replay(recorded)
        elif ticket.sender:
            late.send_later(delay, ticket.sender)
        else:
            late.close()

    def _finish(self, exchange: Exchange) -> None:
        self._late.pop(exchange, None)
        ticket = self._tickets.pop(exchange)
        scope = ticket.scope
        scope.open.discard(exchange)
        self.metrics.open_exchanges.dec()
        self.metrics.open_streams.dec(ticket.streaming)

        def account() -> None:
            try:
                self._account_for(exchange, ticket)
            except Exception as error:
                self.metrics.recording_drops.inc()
                self.report_problem(scope, f"stormproxy failed to record an exchange: {error!r}")

        if ticket.streaming and not (scope.trial or exchange.call.handshake):
            self._backlog.add(account)
        else:
            account()

    def _account_for(self, exchange: Exchange, ticket: _Ticket) -> None:
        scope, record = ticket.scope, self._record(exchange, ticket)
        self._tool_registry.learn(exchange.call, record.response)
        for shot in exchange.shots if record.tokens else ():
            shot.fault.charge(shot, record.tokens)
        self.metrics.count_exchange(record, exchange.upstream_seconds)
        reports_error = bool(record.response.reply and record.response.reply.error)
        failed = record.spoiled or reports_error or not record.response.succeeded
        if self._retries.note(
            exchange.call,
            began=exchange.started,
            ended=exchange.started + exchange.given.end_at,
            failed=failed,
        ):
            self.metrics.count_retry(record.backend, failed=failed)
        self.metrics.errors.inc(record.proxy_error is not None and record.source != "proxy")
        for fault in ticket.replayed_faults:
            self.metrics.count_fault(fault.fault, fault.rule, record.backend)
        reply = record.upstream or record.response
        is_reusable = reply.end == "complete" and not reply.omitted and (reply.status or 0) not in _PASSING
        if reply.omitted and not record.is_http:
            self.event_log.notice(f"{record.label}: {reply.omitted}.")
        if scope.playback and record.source == "backend" and is_reusable and not record.parent:
            scope.playback.cassette.add(record, ticket.writes_before)
        self._publish(scope, record)
        self._replay_children(scope, record, ticket.replayed_children)

    def _replay_children(
        self, scope: RuleScope, parent: ExchangeRecord, children: Iterable[ExchangeRecord]
    ) -> None:
        """A replayed tool does not run, so the requests that it made are recorded again, for the history's sake."""
        ids: dict[int | None, int] = {}
        for child in children:
            ids[child.id] = next(self._ids)
            changes = {
                "id": ids[child.id],
                "parent": ids.get(child.parent, parent.id),
                "source": "recording" if child.source == "backend" else child.source,
                **parent.model_dump(include={"trial", "time", "at"}),
            }
            self._publish(scope, child.model_copy(update=changes))
            for fault in child.faults:
                self.metrics.count_fault(fault.fault, fault.rule, child.backend)

    def _publish(self, scope: RuleScope, record: ExchangeRecord) -> None:
        if scope.trial:
            scope.records.append(record)
        self.keep(scope, record)
        self.event_log.exchange(record)

    def _serve(self, exchange: Exchange, sent: Request) -> Steps | None:
        call, ticket = exchange.call, self._tickets[exchange]
        if self._sse_sessions.has_ended(call):
            ticket.source = "recording"
            return play(NO_SESSION.steps())
        playback, redactor = ticket.scope.playback, self._redactor_for(ticket.scope)
        shown = record_request(sent, redactor)
        # A request is compared under the rules of its recording, which may be other than today's.
        recorded = self._recorded_rules(ticket.scope)
        comparing = redactor if recorded is None else redactor.under(recorded)
        if playback:
            request = shown if comparing is redactor else record_request(sent, comparing)
            ticket.writes_before = playback.writes_before(request)
            found = playback.serve(call, request, faulted=exchange.is_faulted, is_late=exchange.is_over)
            if found is None and is_read_back(call):
                exchange.forwarded = playback.read_backs.request_for(sent)
                exchange.revise = playback.read_backs.revision_for(call)
        else:
            assert self.recording is not None
            found = self.recording.take(record_request(call.request, comparing), keep=exchange.is_faulted)
        if found is None:
            return None

        def note_miss(why: str) -> None:
            ticket.source = "proxy"
            exchange.proxy_error = f"stormproxy replay miss for {shown.method} {shown.url}: {why}."

        if isinstance(found, Miss):
            note_miss(found.reason)
            response = call.dialect.error(call, ApiError(ErrorKind.REJECTED, message=exchange.proxy_error))
            marks = (("x-should-retry", "false"), ("x-stormproxy-error", "replay-miss"))
            return play(replace(response, headers=response.headers + marks).steps())
        ticket.source, ticket.replayed_children, ticket.edits = "recording", found.children, found.edits
        # An instant replay leaves the waits out, unless the agent never saw the end of one.
        waits_kept = self.paced or found.response.end in ("abandoned", "open")
        ticket.replayed_faults = tuple(
            fault for fault in found.faults if fault.fault in FAULTS and (waits_kept or fault.spoils)
        )
        if exchange.messages and found.response.status == 101 and (index := self._index_for(ticket.scope)):
            script = script_for(call, found, index, comparing, playback)
            paced = self.paced and not playback
            return play_socket(call, found.response, script, exchange.messages, note_miss, paced=paced)
        served = (
            reopened(found.response, sent.url) if call.handshake and may_open_stream(call) else found.response
        )
        return play_back(served, sent.method, paced=self.paced and not playback)

    def _index_for(self, scope: RuleScope) -> Index | None:
        source = scope.playback.cassette if scope.playback else self.recording
        return source.index if source else None

    def _recorded_rules(self, scope: RuleScope) -> FieldRules | None:
        """The rules for fields under which the recordings that are being served were redacted."""
        index = self._index_for(scope)
        return index.volatility.redact if index else None

    def _redactor_for(self, scope: RuleScope) -> Redactor:
        return self.redactor.under(self.redactor.fields | scope.redact | self._recorded_rules(scope))

    def _record(self, exchange: Exchange, ticket: _Ticket) -> ExchangeRecord:
        call, redactor = exchange.call, self._redactor_for(ticket.scope)
        now = time.monotonic() - exchange.started
        request = record_request(call.request, redactor, exchange.messages)
        hints, upstream = call.hints, None
        if exchange.received is not None and exchange.received is not exchange.given:
            upstream = record_response(exchange.received, call, redactor, now)
        return ExchangeRecord(
            id=exchange.id,
            parent=exchange.parent.id if exchange.parent else None,
            trial=ticket.scope.trial,
            time=timestamp(ticket.time),
            at=round(exchange.started - ticket.scope.started, 4),
            backend=call.backend,
            dialect=call.dialect.name,
            model=call.model and redactor.text(call.model),
            tool=call.tool and redactor.text(call.tool),
            rpc=call.rpc and redactor.text(call.rpc),
            handshake=call.handshake or None,
            writes=hints.writes,
            destructive=hints.destructive or None,
            idempotent=hints.idempotent or None,
            tool_results=record_results(call, redactor),
            source=ticket.source or ("fault" if exchange.dialled_at is None else "backend"),
            edits=tuple(map(redactor.text, ticket.edits)) or None,
            faults=ticket.replayed_faults
            + tuple(self._fault(shot) for shot in exchange.shots if shot.delivered),
            skipped=tuple(
                _skipped(shot) for shot in exchange.shots if not (shot.delivered or shot.is_bystander)
            ),
            backend_error=exchange.backend_error and redactor.text(exchange.backend_error),
            proxy_error=exchange.proxy_error and redactor.text(exchange.proxy_error),
            request=request,
            forwarded=None
            if exchange.forwarded is call.request
            else record_request(exchange.forwarded, redactor),
            response=record_response(exchange.given, call, redactor, now),
            upstream=upstream,
        )

    def _fault(self, shot: Firing) -> FaultRecord:
        params = redact_strings(shot.fault.model_dump(mode="json", exclude_unset=True), self.redactor)
        return FaultRecord(
            fault=shot.fault.name,
            rule=shot.rule,
            effect=self.redactor.text(shot.effect or ""),
            params=params,
            canary=shot.canary,
            impact=shot.fault.traits.impact,
            target=shot.target,
        )


def _declared(call: ApiCall, tools: Mapping[str, Tool]) -> ApiCall:
    if not tools:
        return call
    # The suite knows better than we do what only looks like a model's or a log-in's path.
    exact = {
        name: tool
        for name, tool in tools.items()
        if tool.writes and any(path.strip("*/") for path in tool.path)
    }
    if call.backend != "tool" and name_tool(exact, call.request):
        plain = DIALECTS["websocket" if call.opens_websocket else "http"]
        call = ApiCall(call.request, plain, "tool", call.body, is_websocket=call.opens_websocket)
    if call.backend != "tool" or call.handshake:
        return call
    name = call.tool or name_tool(tools, call.request)
    writes = tools[name].writes if name and name in tools else None
    return replace(
        call, tool=name, hints=call.hints if writes is None else replace(call.hints, writes=writes)
    )


def _skipped(shot: Firing) -> SkippedFault:
    why = f"not applicable: {shot.declined}" if shot.declined else "not delivered: the exchange ended first"
    return SkippedFault(fault=shot.fault.name, rule=shot.rule, reason=why)
