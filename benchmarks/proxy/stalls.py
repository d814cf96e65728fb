"""Whether one user's large request holds up the streams of the others."""

import asyncio
import base64
import itertools
import json
import multiprocessing
import random
import socket
import statistics
import time

import load
import servers
import uvloop

ROUNDS, SIZE = 5, 20_000_000


def with_image():
    image = base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.randbytes(SIZE)).decode()
    return _asking([{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}}])


def with_text():
    line = "Order 10442 for ann@shop.example was sent on 2024-03-12 from 10.0.4.17.\n"
    return _asking(line * (SIZE // len(line)))


def _asking(content):
    return json.dumps({"model": "bench", "messages": [{"role": "user", "content": content}]}).encode()


def _send(port, text, go):
    """In a process of its own, so that copying the request does not pause the clients that are being timed."""
    go.wait()
    time.sleep(0.5)
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(text)
        assert connection.recv(100).startswith(b"HTTP/1.1 200")


async def _worst_waits(proxy, go):
    """The longest gap in a stream of 50 events a second, and the slowest /readyz, until all is recorded."""

    async def probe():
        reader, writer = await asyncio.open_connection("127.0.0.1", proxy.control)
        while True:
            began = time.monotonic()
            writer.write(b"GET /readyz HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert await load.read_reply(reader) == 200
            probes.append((time.monotonic() - began) * 1000)
            await asyncio.sleep(0.02)

    async def record():
        await asyncio.sleep(1.5)
        await asyncio.to_thread(proxy.wait_for_recorder)

    probes, gaps = [], []
    probing = asyncio.create_task(probe())
    go.set()
    recording = asyncio.create_task(record())
    async with load.stream_source(150, 50) as backend:
        while not recording.done():
            (heard,) = await load.listen(backend, proxy.port, 1, 0)
            gaps += (later - earlier for earlier, later in itertools.pairwise(heard.arrivals))
    probing.cancel()
    return max(gaps), max(probes)


def stalls(folder, http, _):
    bodies = {
        "no large request": load.question(),
        "a 20 MB image": with_image(),
        "20 MB of text": with_text(),
    }
    waits = {name: [] for name in bodies}
    with servers.stormproxy(folder, "--mask-personal") as proxy:
        for _ in range(ROUNDS):
            for name, body in bodies.items():
                go = multiprocessing.Event()
                text = load.request(http, body, proxied=True)
                (sender := multiprocessing.Process(target=_send, args=(proxy.port, text, go))).start()
                waits[name].append(uvloop.run(_worst_waits(proxy, go)))
                sender.join()
                assert sender.exitcode == 0
        proxy.assert_all_recorded()
    for name, rounds in waits.items():
        gap, probe = (
            f"{statistics.median(each):.0f} ({min(each):.0f} to {max(each):.0f})"
            for each in zip(*rounds, strict=True)
        )
        print(
            f"With {name}, in ms: the longest gap in another stream {gap}, the slowest /readyz {probe}",
            flush=True,
        )
