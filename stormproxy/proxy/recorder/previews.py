"""Reads a reply at once, for a decision or a count that cannot wait for the recorder."""

import copy
from collections.abc import Iterable
from dataclasses import replace

from stormproxy.proxy.recorder.captured import CapturedExchange
from stormproxy.redaction.redactor import Redactor
from stormproxy.session.capture import Capture
from stormproxy.session.records import ExchangeRecord
from stormproxy.wire.messages import BODY_LIMIT, Headers, Request

# A secret that is issued in a body, such as an access token, comes in a short one.
_LONGEST_LOGIN = 8192


class _NoRedaction(Redactor):
    def headers(self, headers: Iterable[tuple[str, str]]) -> Headers:
        return tuple(headers)

    def traffic(self, text: str) -> str:
        return text


_NO_REDACTION = _NoRedaction()


def preview(captured: CapturedExchange, most_bytes: int = BODY_LIMIT) -> ExchangeRecord:
    """A record with no request body and no redaction. It must never be written, logged or sent anywhere."""

    def bare(request: Request) -> Request:
        return replace(request, headers=(), body=b"")

    def bounded(capture: Capture) -> Capture:
        if capture.size > most_bytes:
            capture = copy.copy(capture)
            capture.chunks, capture.size = [], BODY_LIMIT + 1
        return capture

    return captured._replace(
        call=replace(captured.call, request=bare(captured.call.request)),
        forwarded=captured.forwarded and bare(captured.forwarded),
        messages=None,
        results=[],
        given=bounded(captured.given),
        received=captured.received and bounded(captured.received),
    ).record(_NO_REDACTION)


def learn_secrets(captured: CapturedExchange, redactor: Redactor) -> None:
    """For an exchange that the recorder never saw, since later ones may repeat its secrets under no telling name."""
    call = captured.call
    if call.backend != "llm" and max(len(call.request.body), captured.given.size) <= _LONGEST_LOGIN:
        captured._replace(messages=None).record(redactor)
    else:
        redactor.headers(
            (*call.request.headers, *(captured.given.head.headers if captured.given.head else ()))
        )
