"""Decides what happens to each request, and follows it to its end."""

import asyncio
import itertools
import time
from collections.abc import Collection
from dataclasses import replace

from stormproxy.dialects import recognise
from stormproxy.dialects.mcp_sse import NO_SESSION
from stormproxy.faults import Firing
from stormproxy.faults.traits import Impact
from stormproxy.proxy.accounting import Accounting
from stormproxy.proxy.event_log import EventLog
from stormproxy.proxy.exchange import Exchange, Observer
from stormproxy.proxy.lanes import Lane, RuleScope
from stormproxy.proxy.late_requests import LateRequest, Sender, delay_of
from stormproxy.proxy.metrics import Metrics
from stormproxy.proxy.recorder.captured import CapturedExchange
from stormproxy.proxy.recorder.jobs import Jobs
from stormproxy.proxy.replaying import index_for, recorded_rules, serve_recorded
from stormproxy.proxy.sse.sessions import SseSessions
from stormproxy.proxy.tickets import Ticket
from stormproxy.proxy.tool_registry import as_declared
from stormproxy.redaction.redactor import Redactor
from stormproxy.replay.recording import Recording
from stormproxy.session.capture import record_request
from stormproxy.session.records import ExchangeRecord, timestamp
from stormproxy.wire.messages import Head, Request, Steps, header
from stormproxy.wire.pump import play

_SETTLING_SECONDS = 0.1
# Only an MCP stream's first event is copied to a new file, and it lies within this many bytes.
_FIRST_EVENT_BYTES = 1024


class Interceptor(Observer):
    def __init__(
        self, event_log: EventLog, redactor: Redactor, recording: Recording | None, *, paced: bool
    ) -> None:
        self.event_log = event_log
        self.redactor = redactor
        self.recording = recording
        self.metrics = Metrics()
        self.paced = paced
        self.marks_injected = False
        self._ids = itertools.count(1)
        self.accounting = Accounting(event_log, self.metrics, redactor, self._ids, self.report_problem)
        self._sse_sessions = SseSessions()
        self._streams: dict[object, Exchange] = {}
        """The latest open MCP stream of each server."""
        self._streams_sent: object = None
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
        call = as_declared(self.accounting.with_names(call), scope.tools)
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

    async def records_of(self, scope: RuleScope) -> list[ExchangeRecord]:
        """Every exchange of a trial so far, in order. One that is still open goes on undisturbed."""
        await self.accounting.catch_up(scope)
        redactor, tickets = self._redactor_for(scope), self._tickets
        snapshots = [self.accounting.snapshot(each, tickets[each], redactor) for each in scope.open]
        still_open = await asyncio.gather(*snapshots)
        await self.accounting.catch_up(scope)
        by_id = {each.id: each for each in (*still_open, *scope.records) if each}
        return [by_id[each] for each in sorted(by_id)]

    def send_open_streams(self) -> None:
        """Tell the recorder of the MCP streams that are under way, which it copies when it starts a new file."""
        # A stream that was taken for MCP's by its path may have turned out to be of another kind.
        self._streams = {
            server: each
            for server, each in self._streams.items()
            if each in self._tickets and each.call.handshake
        }
        state = [(each.id, min(each.given.size, _FIRST_EVENT_BYTES)) for each in self._streams.values()]
        if (self.accounting.recorder.pid, state) != self._streams_sent:
            self._streams_sent = self.accounting.recorder.pid, state
            tickets = [(each, self._tickets[each]) for each in self._streams.values()]
            streams = [
                (CapturedExchange.of(*each), each[1].scope.redact, each[1].scope.started) for each in tickets
            ]
            self.accounting.recorder.send(Jobs.set_open_streams, streams)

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
            if exchange.call.handshake and not exchange.call.is_websocket:
                self._streams[exchange.call.request.url, exchange.call.rpc] = exchange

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
        try:
            self.send_open_streams()
            self.accounting.finish(exchange, ticket, self._redactor_for(scope))
        except Exception as error:
            self.accounting.note_loss(
                scope, f"stormproxy failed to record an exchange: {error!r}", timestamp(ticket.time)
            )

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
