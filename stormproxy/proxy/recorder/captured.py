"""Makes the record of an exchange."""

import time

from stormproxy.faults import Firing
from stormproxy.proxy.exchange import Exchange
from stormproxy.proxy.tickets import Ticket
from stormproxy.redaction.redactor import Redactor
from stormproxy.session.capture import record_request, record_response, record_results
from stormproxy.session.records import ExchangeRecord, FaultRecord, SkippedFault, timestamp
from stormproxy.session.writer import redact_strings


def record_exchange(exchange: Exchange, ticket: Ticket, redactor: Redactor) -> ExchangeRecord:
    call = exchange.call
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
        in_scope=ticket.placement.in_scope,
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
        + tuple(_fault(shot, redactor) for shot in exchange.shots if shot.delivered),
        skipped=tuple(_skipped(shot) for shot in exchange.shots if not (shot.delivered or shot.is_bystander)),
        closed_by=exchange.closed_by,
        backend_error=exchange.backend_error and redactor.text(exchange.backend_error),
        proxy_error=exchange.proxy_error and redactor.text(exchange.proxy_error),
        request=request,
        forwarded=None
        if exchange.forwarded is call.request
        else record_request(exchange.forwarded, redactor),
        response=record_response(exchange.given, call, redactor, now),
        upstream=upstream,
    )


def _fault(shot: Firing, redactor: Redactor) -> FaultRecord:
    params = redact_strings(shot.fault.model_dump(mode="json", exclude_unset=True), redactor)
    return FaultRecord(
        fault=shot.fault.name,
        rule=shot.rule,
        effect=redactor.text(shot.effect or ""),
        params=params,
        canary=shot.canary,
        impact=shot.fault.traits.impact,
        target=shot.target,
    )


def _skipped(shot: Firing) -> SkippedFault:
    why = f"not applicable: {shot.declined}" if shot.declined else "not delivered: the exchange ended first"
    return SkippedFault(fault=shot.fault.name, rule=shot.rule, reason=why)
