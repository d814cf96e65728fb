"""The MCP handshakes that a session file needs from earlier ones, since a service shakes hands only at its start."""

import re
from collections import Counter
from typing import NamedTuple

from stormproxy.dialects.framing import framing_for
from stormproxy.dialects.mcp import protocol_version
from stormproxy.session.records import ExchangeRecord, RequestRecord
from stormproxy.wire.json_values import object_at, parse, serialise

_MOST_KEPT = 200
# These are about one call, so a client that starts afresh never sends them.
_ABOUT_A_CALL = re.compile(r"tasks/.*|notifications/(?:cancelled|progress)")


class _Key(NamedTuple):
    url: str
    method: str
    params: bytes
    version: str


class _Kept(NamedTuple):
    record: ExchangeRecord
    origin: float
    size: int


class Handshakes:
    """Keeps the latest good answer to each distinct request, however many clients have sent it."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._kept: dict[_Key, _Kept] = {}
        self.has_dropped = False
        """A handshake did not fit, so later files lack it."""

    def note(self, record: ExchangeRecord, origin: float) -> ExchangeRecord | None:
        """Returns the copy that is kept, if any. `origin` is the monotonic time from which `at` counts."""
        if not _sets_up(record):
            return None
        request, params = record.request, object_at(parse(record.request.content), "params")
        params.pop("_meta", None)
        key = _Key(request.url, record.rpc or request.method, serialise(params), mcp_version_of(request))
        if not _was_answered(record) and (key in self._kept or not _may_be_refused(record)):
            return None
        copy = _as_carried(record)
        self._kept.pop(key, None)
        self._kept[key] = _Kept(copy, origin, len(copy.as_bytes()))
        self._shrink()
        return copy if key in self._kept else None

    def all(self) -> list[tuple[ExchangeRecord, float]]:
        """Each record with its origin, in the order in which they began."""
        return [each[:2] for each in sorted(self._kept.values(), key=lambda each: each.record.id)]

    def _shrink(self) -> None:
        if len(self._kept) > _MOST_KEPT:
            # The most numerous kind gives way, so that a flood of subscriptions cannot push out an `initialize`.
            kinds = Counter(key[:2] for key in self._kept)
            del self._kept[max(self._kept, key=lambda key: kinds[key[:2]])]
            self.has_dropped = True
        while sum(each.size for each in self._kept.values()) > self._most_bytes:
            del self._kept[max(self._kept, key=lambda key: self._kept[key].size)]
            self.has_dropped = True


def mcp_version_of(request: RequestRecord) -> str:
    """A server gives clients of different versions different answers to the same request."""
    return protocol_version(request.headers, parse(request.content))


def _sets_up(record: ExchangeRecord) -> bool:
    if not (record.handshake and record.dialect == "mcp"):
        return False
    # A POST with no method is the client's answer to a question of the server's.
    return not _ABOUT_A_CALL.fullmatch(record.rpc) if record.rpc else record.request.method != "POST"


def _is_listening(record: ExchangeRecord) -> bool:
    is_request = record.request.method == "GET" or record.rpc == "subscriptions/listen"
    return is_request and framing_for(record.response.headers).streamed


def _was_answered(record: ExchangeRecord) -> bool:
    response = record.response
    if _is_listening(record):
        return response.status == 200
    return response.succeeded and not (response.reply and response.reply.error)


def _may_be_refused(record: ExchangeRecord) -> bool:
    """A server that lacks a feature refuses the request for it, and its client goes on."""
    is_real = record.source in ("backend", "recording") and not record.spoiled
    return is_real and record.response.end == "complete" and (record.response.status or 0) < 500


def _as_carried(record: ExchangeRecord) -> ExchangeRecord:
    changes: dict[str, object] = {
        "carried": True,
        "trial": None,
        "parent": None,
        "late": None,
        "closed_by": None,
    }
    if _is_listening(record):
        # Only a stream's first event belongs to the handshake: it names the endpoint, or accepts the subscription.
        events = framing_for(record.response.headers).split(record.response.content)
        first = next((event.raw for event in events if not event.is_filler), b"")
        opening = {
            "body": first.decode(errors="replace"),
            "body_base64": None,
            "omitted": None,
            "chunks": (),
            "end": "open",
            "end_ms": record.response.head_ms or 0,
        }
        changes |= {"response": record.response.model_copy(update=opening), "upstream": None, "faults": ()}
    return record.model_copy(update=changes)
