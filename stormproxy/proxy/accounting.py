"""Gets each finished exchange recorded, and then counts, logs and exports it."""

import asyncio
import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from stormproxy.core.errors import UserError
from stormproxy.dialects import ApiCall
from stormproxy.history.endings import Ending, ending_of
from stormproxy.proxy.event_log import EventLog
from stormproxy.proxy.exchange import Exchange
from stormproxy.proxy.lanes import RuleScope
from stormproxy.proxy.metrics import Metrics
from stormproxy.proxy.recorder.captured import CapturedExchange
from stormproxy.proxy.recorder.client import RecorderClient
from stormproxy.proxy.recorder.jobs import Jobs, Recorded
from stormproxy.proxy.recorder.losses import Losses
from stormproxy.proxy.recorder.previews import learn_secrets, preview
from stormproxy.proxy.recorder.process import FELL_BEHIND
from stormproxy.proxy.retries import Retries
from stormproxy.proxy.tickets import Ticket
from stormproxy.proxy.tool_registry import ToolRegistry, lacks_names
from stormproxy.redaction.redactor import Redactor
from stormproxy.session.records import ExchangeRecord, Record, timestamp
from stormproxy.wire.json_values import parse

# A reply with such a status is not worth serving again.
_PASSING = (408, 429, *range(500, 600))
# These bound the work that the proxy does in the recorder's place.
_LONGEST_COUNTED_REPLY = 256 * 1024
_MOST_COUNTED_AT_ONCE = 100
_OVERDUE_SECONDS = 0.5
# This leaves the engine, which waits 30 s for an answer, time for a trial's late calls too.
_SECONDS_FOR_A_TRIAL = 15


@dataclass(eq=False, slots=True)
class _Finished:
    exchange: Exchange
    ticket: Ticket
    captured: CapturedExchange
    redactor: Redactor
    is_read: bool = False
    """The rules have learned what they need of its reply."""
    is_counted: bool = False


class Accounting:
    def __init__(
        self,
        event_log: EventLog,
        metrics: Metrics,
        redactor: Redactor,
        ids: Iterator[int],
        report_problem: Callable[[RuleScope, str], None],
    ) -> None:
        self.recorder = RecorderClient(redactor, None, event_log)
        self.losses = Losses(lambda record, lost: self.recorder.write(record, 0, lost))
        self.tool_registry = ToolRegistry()
        self.export: Callable[[ExchangeRecord, Exchange | None], None] | None = None
        """Is given each record, with the tool's call that made the request, if one did."""
        self.on_counted: Callable[[Exchange, ExchangeRecord, Ending], None] = lambda *_: None
        """Its record may be a preview, which is only for counting."""
        self._event_log = event_log
        self._metrics = metrics
        self._ids = ids
        self._report_problem = report_problem
        self._retries = Retries()
        self._pending: dict[_Finished, None] = {}

    def finish(self, exchange: Exchange, ticket: Ticket, redactor: Redactor) -> None:
        scope, captured = ticket.scope, CapturedExchange.of(exchange, ticket)
        finished = _Finished(exchange, ticket, captured, redactor)
        if self._is_recorded_here(ticket):
            record = captured.record(redactor)
            self.keep(scope, record)
            self._account_for(finished, record, ending_of(record))
            return
        if ticket.rules_need_reply(exchange):
            self._read(finished, preview(captured))
        self._pending[finished] = None
        returns_bodies = bool(scope.trial or self.export)
        done = partial(self._receive, finished)
        self.recorder.send(Jobs.record, captured, scope.redact, scope.started, returns_bodies, done=done)

    def keep(self, scope: RuleScope, record: Record) -> None:
        began = record.time if isinstance(record, ExchangeRecord) else None
        self.recorder.write(record, scope.started, lambda why: self.note_loss(scope, why, began))

    async def finish_recording(self) -> None:
        if self.losses.count:
            await self.recorder.catch_up(_SECONDS_FOR_A_TRIAL)
            self.losses.flush()
        await self.recorder.finish()

    def note_loss(self, scope: RuleScope, why: str, began: str | None) -> None:
        """`began` is None for a record that is no exchange."""
        if began is not None:
            self.losses.add(began)
        self._metrics.recording_drops.inc()
        self._event_log.lost += 1
        self._report_problem(scope, why)

    def with_names(self, call: ApiCall) -> ApiCall:
        """Name the tools of the call's results, from replies that the recorder has not yet come to if need be."""
        # All are read, in order, because a provider may use an id again and its latest use is the one that counts.
        for each in self._pending if lacks_names(call) else ():
            if not each.is_read and each.exchange.call.dialect.name == call.dialect.name:
                self._read(each, preview(each.captured))
        return self.tool_registry.complete(call)

    @property
    def uncounted(self) -> list[Exchange]:
        """The exchanges that have ended, and are in no count yet."""
        return [each.exchange for each in self._pending if not each.is_counted]

    def count_overdue(self) -> None:
        """Count the exchanges that the recorder is late with, so that a game day's limits still work."""
        uncounted = (each for each in self._pending if not each.is_counted)
        for each in itertools.islice(uncounted, _MOST_COUNTED_AT_ONCE):
            if time.monotonic() - each.exchange.started - each.captured.seconds > _OVERDUE_SECONDS:
                record = preview(each.captured, _LONGEST_COUNTED_REPLY)
                self._count(each, record, ending_of(record))

    async def catch_up(self, scope: RuleScope) -> None:
        """Wait for the scope's finished exchanges. If they do not come, no verdict may rest on it."""
        waiting = [each for each in self._pending if each.ticket.scope is scope]
        if waiting and FELL_BEHIND not in scope.problems:
            await self.recorder.catch_up(_SECONDS_FOR_A_TRIAL)
            if waiting[-1] in self._pending:
                self._report_problem(scope, FELL_BEHIND)

    async def snapshot(self, exchange: Exchange, ticket: Ticket, redactor: Redactor) -> ExchangeRecord | None:
        """The record of an exchange so far, which goes on undisturbed."""
        captured, scope = CapturedExchange.of(exchange, ticket), ticket.scope
        if self._is_recorded_here(ticket):
            return captured.record(redactor)
        try:
            return await asyncio.wait_for(
                self.recorder.ask(Jobs.snapshot, captured, scope.redact),
                0 if FELL_BEHIND in scope.problems else _SECONDS_FOR_A_TRIAL,
            )
        except (UserError, TimeoutError) as error:
            self._report_problem(scope, str(error) or FELL_BEHIND)
            return None

    def _is_recorded_here(self, ticket: Ticket) -> bool:
        """A replay has redacted the request here already, and its next request may need this one's record."""
        return bool(ticket.is_replayed or ticket.scope.playback or not self.recorder.pid)

    def _receive(self, finished: _Finished, recorded: Recorded | None, failure: str | None) -> None:
        del self._pending[finished]
        try:
            if recorded:
                record, ending, failure = recorded
                self._account_for(finished, ExchangeRecord.model_validate(parse(record)), Ending(*ending))
            else:
                self._account_without_record(finished)
        except Exception as error:
            failure = f"stormproxy failed to record an exchange: {error!r}"
        if failure:
            self.note_loss(finished.ticket.scope, failure, timestamp(finished.ticket.time))

    def _account_without_record(self, finished: _Finished) -> None:
        learn_secrets(finished.captured, finished.redactor)
        record = preview(finished.captured, _LONGEST_COUNTED_REPLY)
        self._read(finished, record)
        self._count(finished, record, ending_of(record))
        self._event_log.count_unrecorded(fault.fault for fault in record.faults)

    def _account_for(self, finished: _Finished, record: ExchangeRecord, ending: Ending) -> None:
        exchange, ticket, scope = finished.exchange, finished.ticket, finished.ticket.scope
        self._read(finished, record)
        self._count(finished, record, ending)
        reply = record.upstream or record.response
        if reply.omitted and not record.is_http:
            self._event_log.notice(f"{record.label}: {reply.omitted}.")
        is_reusable = reply.end == "complete" and not reply.omitted and (reply.status or 0) not in _PASSING
        if scope.playback and record.source == "backend" and is_reusable and not record.parent:
            scope.playback.cassette.add(record, ticket.writes_before)
        self._publish(scope, record, exchange.parent)
        if ticket.replayed_children:
            self._replay_children(exchange, ticket, record)

    def _read(self, finished: _Finished, record: ExchangeRecord) -> None:
        if not finished.is_read:
            finished.is_read, exchange = True, finished.exchange
            self.tool_registry.learn(exchange.call, record.response)
            finished.ticket.learn(exchange.call, record.response)
            for shot in exchange.shots if record.tokens else ():
                shot.fault.charge(shot, record.tokens)

    def _count(self, finished: _Finished, record: ExchangeRecord, ending: Ending) -> None:
        if finished.is_counted:
            return
        finished.is_counted, exchange, metrics = True, finished.exchange, self._metrics
        metrics.count_exchange(record, ending, exchange.upstream_seconds, len(finished.captured.results))
        self.on_counted(exchange, record, ending)
        reports_error = bool(record.response.reply and record.response.reply.error)
        failed = record.spoiled or reports_error or not record.response.succeeded
        ended = exchange.started + exchange.given.end_at
        if self._retries.note(exchange.call, began=exchange.started, ended=ended, failed=failed):
            metrics.count_retry(record.backend, failed=failed)
        if record.proxy_error is not None and record.source != "proxy":
            metrics.errors.inc()
        for fault in finished.ticket.replayed_faults:
            metrics.count_fault(fault.fault, fault.rule, record.backend)

    def _replay_children(self, tool_call: Exchange, ticket: Ticket, parent: ExchangeRecord) -> None:
        """A replayed tool does not run, so the requests that it made are recorded again, for the history's sake."""
        ids: dict[int | None, int] = {}
        for child in ticket.replayed_children:
            ids[child.id] = next(self._ids)
            changes = {
                "id": ids[child.id],
                "parent": ids.get(child.parent, parent.id),
                "source": "recording" if child.source == "backend" else child.source,
                **parent.model_dump(include={"trial", "time", "at"}),
            }
            record = child.model_copy(update=changes)
            self.keep(ticket.scope, record)
            self._publish(ticket.scope, record, tool_call)
            for fault in child.faults:
                self._metrics.count_fault(fault.fault, fault.rule, child.backend)

    def _publish(self, scope: RuleScope, record: ExchangeRecord, tool_call: Exchange | None) -> None:
        if scope.trial:
            scope.records.append(record)
        self._event_log.exchange(record)
        if self.export:
            self.export(record, tool_call)
