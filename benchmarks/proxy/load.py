"""Clients, and a streaming backend, that are light enough to share two cores with what they measure."""

import asyncio
import gc
import json
import re
import ssl
import subprocess
import time
from contextlib import asynccontextmanager

CHAT = "/v1/chat/completions"
_STAMP = re.compile(rb'"content":"(\d+)@(\d+) "')
_STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
_EVENT = (
    b'data: {"id":"chatcmpl-1","object":"chat.completion.chunk","model":"bench",'
    b'"choices":[{"index":0,"delta":{"content":"%d@%d "},"finish_reason":null}]}\n\n'
)


def question(size=2000, **more):
    sentence = "Where is my order? It should have come last week. "
    messages = [
        {"role": "system", "content": "You are a support agent."},
        {"role": "user", "content": sentence * (size // 52)},
    ]
    return json.dumps({"model": "bench", "messages": messages, **more}).encode()


def request(port, body, *, proxied, path=CHAT):
    target = f"http://127.0.0.1:{port}{path}" if proxied else path
    head = (
        f"POST {target} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nAuthorization: Bearer dummy-key-0123456789\r\n"
        f"User-Agent: bench\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body


def wrk(folder, backend, proxy, connections, seconds):
    """Requests a second, and the median latency in milliseconds."""
    (folder / "request").write_bytes(request(backend, question(), proxied=bool(proxy)))
    (folder / "load.lua").write_text(
        'local text = io.open("request", "rb"):read("*a")\n'
        "request = function() return text end\n"
        "done = function(all, latency) print(all.requests / all.duration * 1e6, latency:percentile(50) / 1e3,"
        " all.errors.status + all.errors.read + all.errors.connect) end\n"
    )
    command = [
        "wrk",
        "-t1",
        f"-c{connections}",
        f"-d{seconds}s",
        "-s",
        "load.lua",
        f"http://127.0.0.1:{proxy or backend}",
    ]
    *figures, errors = map(float, subprocess.check_output(command, cwd=folder, text=True).split()[-3:])
    assert not errors
    return figures


async def read_reply(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
    return int(head[9:12])


async def ask(proxy, texts):
    """Seconds for these requests, one after another."""
    reader, writer = await asyncio.open_connection("127.0.0.1", proxy)
    began = time.monotonic()
    for text in texts:
        writer.write(text)
        assert await read_reply(reader) == 200
    writer.close()
    return time.monotonic() - began


async def https_rate(backend, proxy, roots, connections, seconds):
    """wrk cannot send CONNECT."""
    tls, text = ssl.create_default_context(cafile=roots), request(backend, question(), proxied=False)

    async def connect():
        reader, writer = await asyncio.open_connection("127.0.0.1", proxy or backend)
        if proxy:
            writer.write(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\n" % backend)
            await reader.readuntil(b"\r\n\r\n")
        await writer.start_tls(tls, server_hostname="127.0.0.1")
        return reader, writer

    async def ask(reader, writer):
        count = 0
        while time.monotonic() < deadline:
            writer.write(text)
            assert await read_reply(reader) == 200
            count += 1
        writer.close()
        return count

    pairs = [await connect() for _ in range(connections)]
    deadline = time.monotonic() + seconds
    return sum(await asyncio.gather(*(ask(*pair) for pair in pairs))) / seconds


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


@asynccontextmanager
async def stream_source(events, per_second):
    """Each event holds its number, and the time when it was sent. A rate of 0 sends them all at once."""

    async def serve(reader, writer):
        try:
            while await _read_request(reader):
                writer.write(_STREAM_HEAD)
                began = time.monotonic()
                for number in range(events):
                    if writer.is_closing():
                        return
                    writer.write(chunk(_EVENT % (number, time.monotonic_ns())))
                    if per_second:
                        await asyncio.sleep(began + (number + 1) / per_second - time.monotonic())
                if not writer.is_closing():
                    writer.write(chunk(b"data: [DONE]\n\n") + chunk(b""))
        except asyncio.CancelledError:
            pass
        finally:
            writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=4096)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()


async def _read_request(reader):
    try:
        head = await reader.readuntil(b"\r\n\r\n")
        return await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
    except (asyncio.IncompleteReadError, ConnectionError):
        return None


class Listener(asyncio.Protocol):
    """Reads one stream. Times are in milliseconds."""

    def __init__(self, text):
        self.over = asyncio.get_running_loop().create_future()
        self.numbers, self.lags, self.arrivals = [], [], []
        self.is_whole = False
        self._text, self._rest = text, b""

    def connection_made(self, transport):
        self._transport, self._asked = transport, time.monotonic_ns()
        transport.write(self._text)

    def data_received(self, data):
        now, data, done = time.monotonic_ns(), self._rest + data, 0
        for found in _STAMP.finditer(data):
            self.numbers.append(int(found[1]))
            self.lags.append((now - int(found[2])) / 1e6)
            self.arrivals.append((now - self._asked) / 1e6)
            done = found.end()
        self._rest = data[done:]
        if data.endswith(b"\r\n0\r\n\r\n"):
            self.is_whole = True
            self._transport.close()

    def connection_lost(self, _):
        self.over.set_result(self)


async def listen(backend, proxy, streams, ramp_seconds):
    text = request(backend, question(stream=True), proxied=bool(proxy))

    async def one(delay):
        await asyncio.sleep(delay)
        _, listener = await asyncio.get_running_loop().create_connection(
            lambda: Listener(text), "127.0.0.1", proxy or backend
        )
        return await listener.over

    # A pause of ours would count as lag.
    gc.disable()
    try:
        return await asyncio.gather(*(one(ramp_seconds * number / streams) for number in range(streams)))
    finally:
        gc.enable()


def percentile(values, share):
    return sorted(values)[int(share * (len(values) - 1))]
