"""What a small compressed reply that expands to 300 MB costs in memory and on disk."""

import asyncio
import itertools
import json
import time

import load
import servers
import uvloop

from stormproxy.wire.compression import encode

MEGABYTE = 10**6
ENCODINGS = ("gzip", "deflate", "br", "zstd")


def whole(encoding, content):
    body = b"".join(encode(encoding, [content]))
    return b"Content-Type: application/json\r\nContent-Length: %d" % len(body), [body]


def streamed(encoding, content, count):
    events = encode(encoding, [b"data: %s\n\n" % content] * count)
    head = b"Content-Type: text/event-stream\r\nTransfer-Encoding: chunked"
    return head, [*map(load.chunk, filter(None, events)), load.chunk(b"")]


async def fetch(proxy, encoding, head, pieces):
    """Asks a model's path for this reply, which must arrive as it was sent."""
    question = load.question()

    async def serve(reader, writer):
        await reader.readuntil(question)
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Encoding: %s\r\n%s\r\n\r\n" % (encoding.encode(), head))
        for piece in pieces:
            await asyncio.sleep(0.001)
            writer.write(piece)
        writer.close()

    async def read_chunks(reader):
        body = b""
        while size := int(await reader.readline(), 16):
            body += (await reader.readexactly(size + 2))[:-2]
        return body

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        reader, writer = await asyncio.open_connection("127.0.0.1", proxy)
        writer.write(load.request(server.sockets[0].getsockname()[1], question, proxied=True))
        await reader.readuntil(b"\r\n\r\n")
        if b"chunked" in head:
            assert await read_chunks(reader) == b"".join(each.partition(b"\r\n")[2][:-2] for each in pieces)
        else:
            assert await reader.readexactly(len(pieces[0])) == pieces[0]
        writer.close()


def wait_for_lines(session, count):
    deadline = time.monotonic() + 60
    while (content := session.read_bytes() if session.exists() else b"").count(b"\n") < count:
        assert time.monotonic() < deadline, "the exchange was never recorded"
        time.sleep(0.05)
    return content.splitlines()


def expansion(folder, *_):
    """Zeros are the costliest to store, and letters are allowed to expand furthest."""
    for (name, byte), encoding in itertools.product((("zeros", b"\0"), ("letters", b"a")), ENCODINGS):
        replies = {
            "whole": whole(encoding, byte * 300 * MEGABYTE),
            "streamed": streamed(encoding, byte * MEGABYTE, 300),
        }
        for form, (head, pieces) in replies.items():
            session = folder / f"{name}-{encoding}-{form}.jsonl"
            with servers.stormproxy(folder, "--record", session) as proxy:
                # The first exchange loads code, which is no part of the figure.
                uvloop.run(fetch(proxy.port, encoding, *whole(encoding, b"{}")))
                wait_for_lines(session, 2)
                idle, size = proxy.megabytes, session.stat().st_size
                uvloop.run(fetch(proxy.port, encoding, head, pieces))
                record = json.loads(wait_for_lines(session, 3)[-1])
                assert "expands beyond" in record["response"]["omitted"]
                print(
                    f"300 MB of {name}, {encoding}, {form}: {sum(map(len, pieces)) / 1e3:,.1f} KB on the wire, "
                    f"{proxy.peak_megabytes - idle:.0f} MB more memory at the peak, "
                    f"{(session.stat().st_size - size) / 1e3:,.0f} KB of disk",
                    flush=True,
                )
