"""Turns traffic into records. This is the only way that a header or body enters one, and it redacts."""

import base64
from collections.abc import Iterable
from typing import Any

from stormproxy.dialects import ApiCall, ModelDialect
from stormproxy.dialects.framing import Event, Framing, framing_for
from stormproxy.dialects.framing.websocket import HOLDS_MESSAGES
from stormproxy.dialects.reply import Reply
from stormproxy.redaction.redactor import Redactor
from stormproxy.redaction.spread import redact_across
from stormproxy.session.messages import (
    MOST_MESSAGES,
    START_KEPT,
    TOO_MANY,
    AgentMessages,
    events_in,
    record_message,
    record_replies,
)
from stormproxy.session.records import (
    Ended,
    ReplyRecord,
    RequestRecord,
    ResponseRecord,
    ToolCallRecord,
)
from stormproxy.wire.compression import Decoder, Oversized, Undecodable, encoding_of, is_known
from stormproxy.wire.messages import (
    BODY_LIMIT,
    Cut,
    Data,
    Head,
    Headers,
    Request,
    Reset,
    Step,
    media_type,
    without,
)


class Capture:
    """Collects a response as the backend sent it or as the agent got it. Times are seconds from the request."""

    def __init__(self) -> None:
        self.head: Head | None = None
        self.head_at: float | None = None
        self.chunks: list[tuple[float, bytes]] = []
        self.size = 0
        self.end: Ended | None = None
        self.end_at = 0.0

    def add(self, step: Step, at: float) -> None:
        if isinstance(step, Data):
            if len(self.chunks) == MOST_MESSAGES and self.head and self.head.status == 101:
                self.overflow()
            self.size += len(step.content)
            if self.size <= BODY_LIMIT:
                self.chunks.append((at, step.content))
            elif self.size - len(step.content) <= BODY_LIMIT:
                self.chunks = [(self.head_at or at, _start_of(content for _, content in self.chunks))]
        elif isinstance(step, Head):
            self.head, self.head_at = step, at
        else:
            self.close(
                "cut" if isinstance(step, Cut) else "reset" if isinstance(step, Reset) else "complete", at
            )

    def overflow(self) -> None:
        """Treat any further data as beyond the limit, so that only the start is kept."""
        self.size = max(self.size, BODY_LIMIT)

    def close(self, end: Ended, at: float) -> None:
        if self.end is None:
            self.end, self.end_at = end, at


def _start_of(pieces: Iterable[bytes]) -> bytes:
    start = bytearray()
    for piece in pieces:
        start += piece[: START_KEPT - len(start)]
    return bytes(start)


def record_request(request: Request, redactor: Redactor, sent: AgentMessages | None = None) -> RequestRecord:
    headers = redactor.headers(request.headers)
    url = f"{request.scheme}://{request.authority}{redactor.traffic(request.target)}"
    pieces, omitted = _decode(
        request.headers, [_start_of([request.body]) if request.partial else request.body]
    )
    if request.partial:
        pieces, omitted = [_start_of(pieces)], "the body was relayed as it arrived; only its start is here"
    body = redactor.body(b"".join(pieces), media_type(request.headers))
    return RequestRecord(
        method=request.method,
        url=url,
        http_version=request.http_version,
        headers=headers,
        credential=redactor.label_credentials(request.headers),
        omitted=sent.omitted if sent else omitted,
        messages=tuple(record_message(each, at, redactor) for at, each in sent.kept) if sent else None,
        **({} if sent else _body_fields(body)),
    )


def record_response(capture: Capture, call: ApiCall, redactor: Redactor, now: float) -> ResponseRecord:
    end, end_ms = capture.end or "open", _ms(capture.end_at if capture.end else now)
    if capture.head is None:
        return ResponseRecord(end=end, end_ms=end_ms)
    headers = capture.head.headers
    redactor.headers(headers)  # To learn a new cookie before the body repeats it.
    if HOLDS_MESSAGES in headers:
        return _record_messages(capture, capture.head, call, redactor, end_ms)
    pieces, omitted = _decode(headers, [content for _, content in capture.chunks])
    if capture.size > BODY_LIMIT:
        pieces, omitted = [_start_of(pieces)], f"the body had {capture.size} bytes; only its start is here"
    framing = framing_for(headers)
    body, reply, first_token = b"".join(pieces), Reply(), None
    if call.dialect.name == "http" and not framing.binary:
        body = redactor.body(body, media_type(headers))
    else:
        events = framing.split(body)
        omitted = omitted or call.dialect.omission(events)
        # SDKs hang up at a stream's last event, without waiting for the HTTP body to end.
        if end in ("abandoned", "open") and any(call.dialect.is_last(event) for event in events[-3:]):
            end = "complete"
        if framing.streamed and isinstance(call.dialect, ModelDialect):
            first_token = _first_token_ms(call, events, zip(capture.chunks, pieces, strict=False))
        body, reply = _redact_reply(call, framing, events, redactor)
    return ResponseRecord(
        status=capture.head.status,
        headers=redactor.headers(headers),
        head_ms=_ms(capture.head_at or 0),
        chunks=_timing([at for at, _ in capture.chunks], pieces, len(body)),
        first_token_ms=first_token,
        end=end,
        end_ms=end_ms,
        omitted=omitted,
        reply=None if reply == Reply() else _reply_record(reply, redactor),
        **_body_fields(body),
    )


def _record_messages(
    capture: Capture, head: Head, call: ApiCall, redactor: Redactor, end_ms: float
) -> ResponseRecord:
    timed = events_in(capture.chunks)
    events = [event for _, event in timed]
    reply = Reply() if call.handshake else call.dialect.read(events)
    # A WebSocket that is simply still open has lacked nothing so far.
    end = capture.end or ("complete" if call.opens_websocket else "open")
    if end in ("abandoned", "open") and any(call.dialect.is_last(event) for event in events[-3:]):
        end = "complete"
    speaking = (at for at, event in timed if call.dialect.read([event]).has_content)
    return ResponseRecord(
        status=head.status,
        headers=redactor.headers(without(head.headers, ("content-type", "content-length"))),
        head_ms=_ms(capture.head_at or 0),
        first_token_ms=next(map(_ms, speaking), None) if reply.has_content else None,
        end=end,
        end_ms=end_ms,
        omitted=TOO_MANY if capture.size > BODY_LIMIT else None,
        reply=None if reply == Reply() else _reply_record(reply, redactor),
        messages=record_replies(timed, redactor, from_a_model=call.backend == "llm"),
    )


def _first_token_ms(
    call: ApiCall, events: list[Event], chunks: Iterable[tuple[tuple[float, bytes], bytes]]
) -> float | None:
    """When the first event with text or a tool call had fully arrived."""
    needed = 0
    for event in events:
        needed += len(event.raw)
        if (said := call.dialect.read([event])).text or said.tool_calls:
            break
    else:
        return None
    for (at, _), piece in chunks:
        if (needed := needed - len(piece)) <= 0:
            return _ms(at)
    return None


def _redact_reply(
    call: ApiCall, framing: Framing, events: list[Event], redactor: Redactor
) -> tuple[bytes, Reply]:
    reply = call.dialect.read(events)
    body = b"".join(event.raw for event in events)

    is_model_stream = framing.streamed and isinstance(call.dialect, ModelDialect)
    if is_model_stream and redact_across(events, redactor.model_text):
        body = b"".join(map(framing.render, events))
    if framing.binary:
        return b"".join(_redact_frame(framing, event, redactor) for event in framing.split(body)), reply
    return redactor.body(body), reply


def _redact_frame(framing: Framing, event: Event, redactor: Redactor) -> bytes:
    """Redact a binary frame and frame it again, so that its length and checksums stay correct."""
    if event.payload is None:
        return redactor.body(event.raw)
    return framing.wrap(redactor.body(event.payload), event)


def _reply_record(reply: Reply, redactor: Redactor) -> ReplyRecord:
    text = redactor.text(reply.text)
    return ReplyRecord(
        text=text,
        has_credential=(text != reply.text and redactor.holds_credential(reply.text)) or None,
        tool_calls=tuple(
            ToolCallRecord(id=call.id, name=call.name, arguments=redactor.traffic(call.arguments))
            for call in reply.tool_calls
        ),
        finish=reply.finish,
        input_tokens=reply.usage and reply.usage.input_tokens,
        output_tokens=reply.usage and reply.usage.output_tokens,
        cached_tokens=(reply.usage and reply.usage.cached_tokens) or None,
        cache_write_tokens=(reply.usage and reply.usage.cache_write_tokens) or None,
        error=reply.error and redactor.text(reply.error),
    )


def _decode(headers: Headers, chunks: list[bytes]) -> tuple[list[bytes], str | None]:
    """Decompress each chunk. What cannot be decoded cannot be redacted, so it is left out, with the reason."""
    encoding = encoding_of(headers)
    if not is_known(encoding) and _as_text(b"".join(chunks)) is not None:
        encoding = ""  # Some servers put a charset in this header.
    decoder, pieces, size = Decoder(encoding), [], 0
    try:
        for chunk in chunks:
            pieces.append(decoder.feed(chunk))
            size += len(pieces[-1])
            if encoding and size > BODY_LIMIT:
                raise Oversized(f"the body expands beyond {BODY_LIMIT >> 20} MiB")
    except Undecodable as error:
        return [_start_of(pieces)] if isinstance(error, Oversized) else pieces, str(error)
    return pieces, None


def _timing(times: list[float], pieces: list[bytes], total: int) -> tuple[tuple[float, int], ...]:
    """When each chunk came and its size. The sizes add up to the stored body, whatever redaction did."""
    chunks, left = [], total
    for number, (at, piece) in enumerate(zip(times, pieces, strict=False), 1):
        size = left if number == len(pieces) else min(len(piece), left)
        left -= size
        if size:
            chunks.append((_ms(at), size))
    return tuple(chunks)


def _as_text(body: bytes) -> str | None:
    try:
        return body.decode()
    except UnicodeDecodeError:
        return None


def _body_fields(body: bytes) -> dict[str, Any]:
    text = _as_text(body)
    return {"body_base64": base64.b64encode(body).decode()} if text is None else {"body": text}


def _ms(seconds: float) -> float:
    return round(seconds * 1000, 1)
