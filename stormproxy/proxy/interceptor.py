"""Decides what happens to each request, and accounts for it afterwards."""

import asyncio
import itertools
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from stormproxy.core.errors import reason
from stormproxy.dialects import recognise
from stormproxy.dialects.mcp_sse import NO_SESSION
from stormproxy.faults import Firing
from stormproxy.faults.traits import Impact
from stormproxy.history.endings import Ending, ending_of
from stormproxy.proxy.backlog import Backlog
from stormproxy.proxy.event_log import EventLog
from stormproxy.proxy.exchange import Exchange, Observer
from stormproxy.proxy.recorder.captured import record_exchange
from stormproxy.proxy.lanes import Lane, RuleScope
from stormproxy.proxy.late_requests import LateRequest, Sender, delay_of
from stormproxy.proxy.metrics import Metrics
from stormproxy.proxy.replaying import index_for, recorded_rules, serve_recorded
from stormproxy.proxy.retries import Retries
from stormproxy.proxy.sse.sessions import SseSessions
from stormproxy.proxy.tickets import Ticket
from stormproxy.proxy.tool_registry import ToolRegistry, as_declared, lacks_names
from stormproxy.redaction.redactor import Redactor
from stormproxy.replay.recording import Recording
from stormproxy.session.capture import record_request
from stormproxy.session.recorder import Recorder
from stormproxy.session.records import ExchangeRecord, Record
from stormproxy.wire.messages import Head, Request, Steps, header
from stormproxy.wire.pump import play

_SETTLING_SECONDS = 0.1
# A reply with such a status is not worth serving again.
_PASSING = (408, 429, *range(500, 600))


class Interceptor(Observer):
    def __init__(
        self, event_log: EventLog, redactor: Redactor, recording: Recording | None, *, paced: bool
    ) -> None:
        self.event_log = event_log
        self.redactor = redactor
        self.recording = recording
        self.metrics = Metrics()
        self.recorder: Recorder | None = None
        self.export: Callable[[ExchangeRecord, Exchange | None], None] | None = None
        """Is given each record, with the tool's call that made the request, if one did."""
        self.paced = paced
        self.marks_injected = False
        self.on_recorded: Callable[[Exchange, ExchangeRecord, Ending], None] = lambda *_: None
        self._backlog = Backlog()
        self._tool_registry = ToolRegistry()
        self._retries = Retries()
        self._sse_sessions = SseSessions()
        self._ids = itertools.count(1)
        self._tickets: dict[Exchange, Ticket] = {}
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
        ticket = Ticket(time.time(), scope, scope.schedule, sender)
        # A tool that was allowed to run for real needs its real backends.
        recording = None if parent and not parent.is_over else scope.playback or self.recording
        if recording:
            request = replace(
                request,
                port=recording.ports.recorded(request.method, request.host, request.port, request.path),
            )
        index = index_for(scope, self.recording)
        call = self._sse_sessions.recognise(recognise(request), index)
        # The reply that tells what this call is, or whose, may still be waiting to be recorded.
        if lacks_names(call) or scope.schedule.conversations:
            self._backlog.finish()
        call = as_declared(self._tool_registry.complete(call), scope.tools)
        if call.model and scope.playback and (names := scope.playback.model_names):
            call = names.with_recorded_name(call, record_request(request, self._redactor_for(scope)))
        is_unread = header(request.headers, "upgrade") and not call.is_websocket
        caller = parent.call if parent else None
        ticket.placement = scope.schedule.place(call, caller)
        shots = [] if is_unread else scope.schedule.fire(call, lane.last_request, caller, ticket.placement)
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
                self.recorder.write(record, scope.started)
            except OSError as error:
                self.metrics.recording_drops.inc()
                self.report_problem(scope, f"cannot write to {self.recorder.path}: {reason(error)}")

    def snapshot(self, exchange: Exchange) -> ExchangeRecord:
        """The record of an exchange so far, which goes on undisturbed."""
        return self._record(exchange, self._tickets[exchange])

    def open_streams(self) -> list[tuple[ExchangeRecord, float]]:
        """One open MCP stream of each server, with the time from which its `at` counts."""
        latest = {
            (each.call.request.url, each.call.rpc): (each, ticket)
            for each, ticket in self._tickets.items()
            if each.call.handshake and each.is_streamed and not each.call.is_websocket
        }
        return [(self._record(each, ticket), ticket.scope.started) for each, ticket in latest.values()]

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

    def head_to_send(self, exchange: Exchange, head: Head) -> Head:
        if not self.marks_injected:
            return head
        # A fault that strikes midway is named too, because the head cannot wait for it.
        coming = (
            shot
            for shot in exchange.shots
            if not (shot.declined or shot.is_bystander or shot.result is not None)
        )
        names = [fault.fault for fault in self._tickets[exchange].replayed_faults if not fault.target]
        names += [shot.fault.name for shot in coming]
        return (
            replace(head, headers=(*head.headers, ("x-stormproxy-fault", ", ".join(names))))
            if names
            else head
        )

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

    def _account_for(self, exchange: Exchange, ticket: Ticket) -> None:
        scope, record = ticket.scope, self._record(exchange, ticket)
        self._tool_registry.learn(exchange.call, record.response)
        ticket.learn(exchange.call, record.response)
        for shot in exchange.shots if record.tokens else ():
            shot.fault.charge(shot, record.tokens)
        ending = ending_of(record)
        self.metrics.count_exchange(record, ending, exchange.upstream_seconds)
        self.on_recorded(exchange, record, ending)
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
        self._publish(scope, record, exchange.parent)
        self._replay_children(scope, exchange, record, ticket.replayed_children)

    def _replay_children(
        self,
        scope: RuleScope,
        tool_call: Exchange,
        parent: ExchangeRecord,
        children: Iterable[ExchangeRecord],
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
            self._publish(scope, child.model_copy(update=changes), tool_call)
            for fault in child.faults:
                self.metrics.count_fault(fault.fault, fault.rule, child.backend)

    def _publish(self, scope: RuleScope, record: ExchangeRecord, tool_call: Exchange | None) -> None:
        if scope.trial:
            scope.records.append(record)
        self.keep(scope, record)
        self.event_log.exchange(record)
        if self.export:
            self.export(record, tool_call)

    def _serve(self, exchange: Exchange, sent: Request) -> Steps | None:
        call, ticket = exchange.call, self._tickets[exchange]
        if self._sse_sessions.has_ended(call):
            ticket.source = "recording"
            return play(NO_SESSION.steps())
        return serve_recorded(
            exchange, ticket, sent, self.recording, self._redactor_for(ticket.scope), paced=self.paced
        )

    def _redactor_for(self, scope: RuleScope) -> Redactor:
        return self.redactor.under(
            self.redactor.fields | scope.redact | recorded_rules(scope, self.recording)
        )

    def _record(self, exchange: Exchange, ticket: Ticket) -> ExchangeRecord:
        return record_exchange(exchange, ticket, self._redactor_for(ticket.scope))
