"""An exchange as plain data, and the record that is made of it."""

import time
from typing import Any, NamedTuple, Self

from stormproxy.dialects import ApiCall
from stormproxy.faults import Firing
from stormproxy.proxy.exchange import Exchange
from stormproxy.proxy.tickets import Ticket
from stormproxy.redaction.redactor import Redactor
from stormproxy.session.capture import Capture, record_request, record_response
from stormproxy.session.messages import AgentMessages
from stormproxy.session.records import (
    ExchangeRecord,
    FaultRecord,
    SkippedFault,
    ToolResultRecord,
    timestamp,
)
from stormproxy.session.writer import redact_strings
from stormproxy.wire.messages import Request


class CapturedExchange(NamedTuple):
    """It is quick to make and can be sent to another process. It still holds every secret."""

    call: ApiCall
    forwarded: Request | None
    messages: AgentMessages | None
    given: Capture
    received: Capture | None
    results: list[tuple[str, str, str, bool]]
    """The id, name, text and error flag of each tool result that the model has not seen before."""
    faults: list[dict[str, Any]]
    began: float
    seconds: float
    fields: dict[str, Any]
    """Further fields of the record, which need no redaction."""
    errors: tuple[str | None, str | None]
    """The backend's and the proxy's."""

    @classmethod
    def of(cls, exchange: Exchange, ticket: Ticket) -> Self:
        call, shots = exchange.call, exchange.shots
        results = call.conversation.results if call.conversation else ()
        fields = {
            "id": exchange.id,
            "parent": exchange.parent.id if exchange.parent else None,
            "trial": ticket.scope.trial,
            "at": round(exchange.started - ticket.scope.started, 4),
            "in_scope": ticket.placement.in_scope,
            "writes": call.hints.writes,
            "destructive": call.hints.destructive or None,
            "idempotent": call.hints.idempotent or None,
            "source": ticket.source or ("fault" if exchange.dialled_at is None else "backend"),
            "edits": ticket.edits,
            "faults": ticket.replayed_faults,
            "skipped": [_skipped(shot) for shot in shots if not (shot.delivered or shot.is_bystander)],
            "closed_by": exchange.closed_by,
        }
        # The parsed body is left behind, because a record needs only the bytes.
        bare = ApiCall(
            call.request,
            call.dialect,
            call.backend,
            model=call.model,
            tool=call.tool,
            rpc=call.rpc,
            handshake=call.handshake,
            is_websocket=call.is_websocket,
        )
        return cls(
            bare,
            None if exchange.forwarded is call.request else exchange.forwarded,
            exchange.messages,
            exchange.given,
            None if exchange.received is exchange.given else exchange.received,
            [(each.id, each.name, each.text, each.is_error) for each in results if each.is_new],
            [_fault(shot) for shot in shots if shot.delivered],
            ticket.time,
            time.monotonic() - exchange.started,
            fields,
            (exchange.backend_error, exchange.proxy_error),
        )

    def record(self, redactor: Redactor) -> ExchangeRecord:
        def text(value: str | None) -> str | None:
            return value and redactor.text(value)

        # The request and the backend's own reply come first, since the other parts may repeat their secrets.
        call = self.call
        request = record_request(call.request, redactor, self.messages)
        upstream = self.received and record_response(self.received, call, redactor, self.seconds)
        results = (
            ToolResultRecord(id=call_id, name=name, text=redactor.traffic(output), is_error=is_error)
            for call_id, name, output, is_error in self.results
        )
        faults = (
            FaultRecord(**each | redact_strings({key: each[key] for key in ("effect", "params")}, redactor))
            for each in self.faults
        )
        redacted = {
            "model": text(call.model),
            "tool": text(call.tool),
            "rpc": text(call.rpc),
            "tool_results": tuple(results) or None,
            "edits": tuple(map(redactor.text, self.fields["edits"])) or None,
            "faults": (*self.fields["faults"], *faults),
            "backend_error": text(self.errors[0]),
            "proxy_error": text(self.errors[1]),
        }
        return ExchangeRecord(
            **self.fields | redacted,
            time=timestamp(self.began),
            backend=call.backend,
            dialect=call.dialect.name,
            handshake=call.handshake or None,
            request=request,
            forwarded=self.forwarded and record_request(self.forwarded, redactor),
            response=record_response(self.given, call, redactor, self.seconds),
            upstream=upstream,
        )


def _fault(shot: Firing) -> dict[str, Any]:
    return {
        "fault": shot.fault.name,
        "rule": shot.rule,
        "effect": shot.effect or "",
        "params": shot.fault.model_dump(mode="json", exclude_unset=True),
        "canary": shot.canary,
        "impact": shot.fault.traits.impact,
        "target": shot.target,
    }


def _skipped(shot: Firing) -> SkippedFault:
    why = f"not applicable: {shot.declined}" if shot.declined else "not delivered: the exchange ended first"
    return SkippedFault(fault=shot.fault.name, rule=shot.rule, reason=why)
