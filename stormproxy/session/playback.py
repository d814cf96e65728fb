"""Turns a recorded response back into steps."""

import math

from stormproxy.session.records import ExchangeRecord, ResponseRecord
from stormproxy.wire.compression import encode, encoding_of, is_known
from stormproxy.wire.messages import Cut, Data, End, Head, Reset, Steps, has_body, header
from stormproxy.wire.pump import pause


async def play_back(exchange: ExchangeRecord, *, paced: bool) -> Steps:
    response = exchange.response
    chunks = _chunks(response)
    clock = 0.0

    async def until(moment_ms: float) -> None:
        nonlocal clock
        # Timers are not finer than a millisecond, so shorter gaps are saved up.
        if paced and moment_ms - clock >= 1:
            await pause((moment_ms - clock) / 1000)
            clock = moment_ms

    if response.status is not None:
        await until(response.head_ms or 0)
        yield _head(exchange, sum(len(content) for _, content in chunks))
    for moment_ms, content in chunks:
        await until(moment_ms)
        yield Data(content)
    if response.end in ("abandoned", "open"):
        # No more came before the agent gave up, so no more comes now.
        await pause(math.inf)
    await until(response.end_ms)
    yield Reset() if response.end == "reset" else End() if response.end == "complete" else Cut()


def _chunks(response: ResponseRecord) -> list[tuple[float, bytes]]:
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


def _head(exchange: ExchangeRecord, size: int) -> Head:
    """The recorded head, with a length that fits the body after redaction and recompression."""
    response = exchange.response
    assert response.status is not None
    declared = header(response.headers, "content-length")
    if not declared.isdecimal() or not has_body(exchange.request.method, response.status):
        return Head(response.status, response.headers)
    length = size if response.end == "complete" else max(int(declared), size + 1)
    headers = (
        (name, str(length) if name.lower() == "content-length" else value) for name, value in response.headers
    )
    return Head(response.status, tuple(headers))
