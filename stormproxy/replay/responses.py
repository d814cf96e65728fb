"""Turns a recorded response back into steps."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from stormproxy.dialects.framing import framing_for
from stormproxy.dialects.framing.websocket import HOLDS_MESSAGES, packed
from stormproxy.replay.volatile import Change
from stormproxy.session.records import ExchangeRecord, FaultRecord, RequestRecord, ResponseRecord
from stormproxy.wire.compression import encode, encoding_of, is_known
from stormproxy.wire.json_values import dig, object_at, parse
from stormproxy.wire.messages import Cut, Data, End, Head, Reset, Steps, has_body, header
from stormproxy.wire.pump import pause

_DISTINCTIVE = 8


@dataclass(frozen=True)
class Served:
    response: ResponseRecord
    faults: tuple[FaultRecord, ...] = ()
    """The faults that were delivered when the response was recorded."""
    children: tuple[ExchangeRecord, ...] = ()
    """The requests that the tool made while it ran."""
    exchange: ExchangeRecord | None = None
    """The recording, if there is one."""
    edits: tuple[str, ...] = ()
    """How the request's settings differ from the recording's."""


@dataclass(frozen=True)
class Miss:
    reason: str


def adapted(
    recorded: ExchangeRecord, response: ResponseRecord, request: RequestRecord, changes: Iterable[Change]
) -> ResponseRecord:
    """The response, with any ids that it echoes from the recorded request replaced by this request's."""
    if response.messages and (changes := tuple(changes)):
        messages = (
            each.model_copy(update={"text": each.text and with_changes(each.text, changes)})
            for each in response.messages
        )
        return response.model_copy(update={"messages": tuple(messages)})
    if not response.body:
        return response
    body = with_changes(response.body, changes)
    old, new = (
        dig(parse(each.body or ""), "id") if recorded.rpc else None for each in (recorded.request, request)
    )
    if old != new:
        framing = framing_for(response.headers)
        events = framing.split(body.encode(errors="backslashreplace"))
        for data in (object_at(event.data) for event in events):
            if data.get("id") == old and "method" not in data:
                data["id"] = new
        body = b"".join(map(framing.render, events)).decode()
    return response if body == response.body else response.model_copy(update={"body": body})


def with_changes(text: str, changes: Iterable[Change]) -> str:
    for change in changes:
        if len(change.old) >= _DISTINCTIVE and not change.is_incidental:
            text = text.replace(change.old, change.new)
    return text


async def play_back(response: ResponseRecord, method: str, *, paced: bool) -> Steps:
    chunks = _chunks(response)
    clock = 0.0

    async def until(moment_ms: float) -> None:
        nonlocal clock
        # Timers are no finer than a millisecond, so shorter gaps are added to the next wait.
        if paced and moment_ms - clock >= 1:
            await pause((moment_ms - clock) / 1000)
            clock = moment_ms

    if response.status is not None:
        await until(response.head_ms or 0)
        yield _head(response, method, sum(len(content) for _, content in chunks))
    for moment_ms, content in chunks:
        await until(moment_ms)
        yield Data(content)
    if response.end in ("abandoned", "open"):
        # The recording ended because the agent stopped waiting, so the replay also sends nothing more.
        await pause(math.inf)
    await until(response.end_ms)
    yield Reset() if response.end == "reset" else End() if response.end == "complete" else Cut()


def _chunks(response: ResponseRecord) -> list[tuple[float, bytes]]:
    if response.messages is not None:
        return [(each.ms, packed(each.for_the_wire())) for each in response.messages]
    body, times, pieces, start = response.content, [], [], 0
    timing = response.chunks or (((response.head_ms or 0, 0),) if body else ())
    for number, (moment_ms, size) in enumerate(timing, 1):
        # The last chunk takes what is left, so that a body edited by hand is served whole.
        end = len(body) if number == len(timing) else start + size
        times.append(moment_ms)
        pieces.append(body[start:end])
        start = end
    if is_known(encoding := encoding_of(response.headers)):
        pieces = encode(encoding, pieces, finish=response.end == "complete")
    return list(zip(times, pieces, strict=True))


def _head(response: ResponseRecord, method: str, size: int) -> Head:
    """The recorded head, with a length that fits the body after redaction and recompression."""
    assert response.status is not None
    if response.messages is not None:
        return Head(response.status, (HOLDS_MESSAGES, *response.headers))
    declared = header(response.headers, "content-length")
    if not declared.isdecimal() or not has_body(method, response.status):
        return Head(response.status, response.headers)
    length = size if response.end == "complete" else max(int(declared), size + 1)
    headers = (
        (name, str(length) if name.lower() == "content-length" else value) for name, value in response.headers
    )
    return Head(response.status, tuple(headers))
