"""Whether memory stays put: over many exchanges, and within one very large one."""

import asyncio
import itertools
import json
import time
import urllib.request
from contextlib import suppress

import load
import servers
import uvloop

EXCHANGES, STEP = 200_000, 20_000
FAULTS = (
    "overloaded",
    "rate_limit",
    "reset",
    "cut",
    "stream_error",
    "max_tokens",
    "invalid_json",
    "garbage",
    "hang",
    "stall",
)
GIGABYTE, PIECE = 1 << 30, b"x" * (1 << 20)


def soak(folder, http, _):
    async def client(proxy, backends, numbers, until):
        writer = None
        while (number := next(numbers)) < until:
            if writer is None:
                reader, writer = await asyncio.open_connection("127.0.0.1", proxy)
            streamed = number % 3 == 0
            writer.write(
                load.request(
                    backends[streamed], load.question(stream=streamed, user=str(number)), proxied=True
                )
            )
            # One in twenty hangs up after the first bytes, and the others when they tire of waiting.
            with suppress(OSError, EOFError, TimeoutError):
                async with asyncio.timeout(0.25):
                    head = await reader.readuntil(b"\r\n\r\n")
                    if number % 20:
                        size = head.lower().partition(b"content-length: ")[2].split(b"\r")[0]
                        await (reader.readexactly(int(size)) if size else reader.readuntil(b"0\r\n\r\n"))
                        continue
            writer.transport.abort()
            writer = None
        if writer:
            writer.close()

    async def run(proxy):
        idle = _holdings(proxy)
        async with load.stream_source(8, 0) as source:
            for start, until in itertools.pairwise(range(0, EXCHANGES + 1, STEP)):
                numbers = itertools.count(start)
                await asyncio.gather(*(client(proxy.port, (http, source), numbers, until) for _ in range(32)))
                await asyncio.sleep(1)
                proxy.wait_for_recorder()
                yield proxy.megabytes
        print(f"  sockets and files, tasks, open exchanges: {idle} before, {_holdings(proxy)} after")
        print("  {exchanges:,} exchanges, {faults:,} faults".format(**_ask(proxy, "/v1/status")))

    async def sizes(proxy):
        return [size async for size in run(proxy)]

    rules = [
        {"fault": name, "when": {"probability": 0.01 if name in ("hang", "stall") else 0.03}}
        for name in FAULTS
    ]
    with servers.stormproxy(folder, "--disk-budget", "200MB", rules=rules) as proxy:
        memory = uvloop.run(sizes(proxy))
        proxy.assert_all_recorded()
    print(f"Memory in MB after each {STEP:,} exchanges:", *(f"{each:.0f}" for each in memory), flush=True)


def _ask(proxy, path):
    with urllib.request.urlopen(f"http://127.0.0.1:{proxy.control}{path}") as response:
        return json.load(response)


def _holdings(proxy):
    tasks, open_exchanges = _ask(proxy, "/v1/lanes/main")["tasks"], _ask(proxy, "/v1/status")["open"]
    time.sleep(0.2)
    return proxy.process.num_fds(), tasks, open_exchanges


def gigabyte(folder, *_):
    async def pour(writer, size):
        for _ in range(size // len(PIECE)):
            writer.write(PIECE)
            await writer.drain()

    async def swallow(reader):
        left = int((await reader.readuntil(b"\r\n\r\n")).lower().split(b"content-length: ")[1].split()[0])
        # Late, so that the proxy has to hold the sender back.
        await asyncio.sleep(1)
        while left:
            left -= len(await reader.readexactly(min(left, 1 << 16)))

    async def transfer(proxy, up, down):
        async def serve(reader, writer):
            await swallow(reader)
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % down)
            await pour(writer, down)
            writer.close()

        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
            reader, writer = await asyncio.open_connection("127.0.0.1", proxy)
            port = server.sockets[0].getsockname()[1]
            writer.write(
                b"PUT http://127.0.0.1:%d/ HTTP/1.1\r\nHost: files\r\nContent-Length: %d\r\n\r\n" % (port, up)
            )
            await pour(writer, up)
            await swallow(reader)
            writer.close()

    for name, up, down in (("download", 0, 1), ("upload", 1, 0)):
        with servers.stormproxy(folder) as proxy:
            peaks = [proxy.megabytes]
            for size in (GIGABYTE // 8, GIGABYTE):
                uvloop.run(transfer(proxy.port, up * size, down * size))
                peaks.append(proxy.peak_megabytes)
        print(
            "Peak MB, {}: {:.0f} idle, {:.0f} for 128 MiB, {:.0f} for 1 GiB".format(name, *peaks), flush=True
        )
