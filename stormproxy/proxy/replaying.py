"""Answers a request from a trial's cassette, or from the session that the proxy replays."""

from dataclasses import replace

from stormproxy.dialects.api_errors import ApiError, ErrorKind
from stormproxy.dialects.mcp_sse import may_open_stream
from stormproxy.faults import FAULTS
from stormproxy.proxy.exchange import Exchange
from stormproxy.proxy.lanes import RuleScope
from stormproxy.proxy.tickets import Ticket
from stormproxy.redaction.field_rules import FieldRules
from stormproxy.redaction.redactor import Redactor
from stormproxy.replay.cassette import is_read_back
from stormproxy.replay.index import Index
from stormproxy.replay.recording import Recording
from stormproxy.replay.responses import Miss, play_back
from stormproxy.replay.sse_streams import reopened
from stormproxy.replay.websocket import play_socket, script_for
from stormproxy.session.capture import record_request
from stormproxy.wire.messages import Request, Steps
from stormproxy.wire.pump import play


def serve_recorded(
    exchange: Exchange,
    ticket: Ticket,
    sent: Request,
    recording: Recording | None,
    redactor: Redactor,
    *,
    paced: bool,
) -> Steps | None:
    """None if the request is to go to its backend."""
    call, playback = exchange.call, ticket.scope.playback
    shown = record_request(sent, redactor)
    # A request is compared under the rules of its recording, which may be other than today's.
    recorded = recorded_rules(ticket.scope, recording)
    comparing = redactor if recorded is None else redactor.under(recorded)
    if playback:
        request = shown if comparing is redactor else record_request(sent, comparing)
        ticket.writes_before = playback.writes_before(request)
        found = playback.serve(call, request, faulted=exchange.is_faulted, is_late=exchange.is_over)
        if found is None and is_read_back(call):
            exchange.forwarded = playback.read_backs.request_for(sent)
            exchange.revise = playback.read_backs.revision_for(call)
    else:
        assert recording is not None
        found = recording.take(record_request(call.request, comparing), keep=exchange.is_faulted)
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
    waits_kept = paced or found.response.end in ("abandoned", "open")
    ticket.replayed_faults = tuple(
        fault for fault in found.faults if fault.fault in FAULTS and (waits_kept or fault.spoils)
    )
    if exchange.messages and found.response.status == 101 and (index := index_for(ticket.scope, recording)):
        script = script_for(call, found, index, comparing, playback)
        return play_socket(
            call, found.response, script, exchange.messages, note_miss, paced=paced and not playback
        )
    served = (
        reopened(found.response, sent.url) if call.handshake and may_open_stream(call) else found.response
    )
    return play_back(served, sent.method, paced=paced and not playback)


def index_for(scope: RuleScope, recording: Recording | None) -> Index | None:
    source = scope.playback.cassette if scope.playback else recording
    return source.index if source else None


def recorded_rules(scope: RuleScope, recording: Recording | None) -> FieldRules | None:
    """The rules for fields under which the recordings that are being served were redacted."""
    index = index_for(scope, recording)
    return index.volatility.redact if index else None
