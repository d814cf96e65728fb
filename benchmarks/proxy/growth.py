"""Whether ten times the size takes no more than ten times as long."""

import asyncio
import json
import statistics
import subprocess
import sys
import time

import load
import servers
import uvloop

# An agent that makes so many calls to the model for each prompt.
AGENT = """
import http.client, os, sys
from http.server import BaseHTTPRequestHandler, HTTPServer
port, backend, calls = map(int, sys.argv[1:])
proxy = http.client.HTTPConnection(os.environ["HTTP_PROXY"].removeprefix("http://"))

class Handler(BaseHTTPRequestHandler):
    protocol_version, wbufsize = "HTTP/1.1", -1
    def log_message(self, *_): pass
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        for call in range(calls):
            body = '{"model": "bench", "messages": [{"role": "user", "content": "Question %d"}]}' % call
            proxy.request("POST", f"http://127.0.0.1:{backend}/v1/chat/completions", body.encode())
            proxy.getresponse().read()
        self.wfile.write(b'HTTP/1.1 200 OK\\r\\nContent-Length: 19\\r\\n\\r\\n{"output": "Fine."}')

HTTPServer(("127.0.0.1", port), Handler).serve_forever()
"""


def show(title, small, large):
    print(f"{title}: {small:.3g} s, then {large:.3g} s: {large / small:.1f} times", flush=True)


def timed(folder, *arguments):
    began = time.monotonic()
    subprocess.run(
        [servers.BIN / "stormproxy", *map(str, arguments)], cwd=folder, check=True, stdout=subprocess.DEVNULL
    )
    return time.monotonic() - began


def bodies(folder, http, _):
    """The time to record each counts too."""
    small = load.request(http, load.question(), proxied=True)

    async def long_stream(proxy, events):
        async with load.stream_source(events, 0) as backend:
            began = time.monotonic()
            assert (await load.listen(backend, proxy, 1, 0))[0].is_whole
        await load.ask(proxy, [small])
        return time.monotonic() - began

    def median(work, *arguments):
        return statistics.median(uvloop.run(work(*arguments)) + proxy.wait_for_recorder() for _ in range(3))

    with servers.stormproxy(folder) as proxy:
        large = (load.request(http, load.question(size), proxied=True) for size in (10**6, 10**7))
        show("A request of 1 and 10 MB", *(median(load.ask, proxy.port, [text, small]) for text in large))
        show(
            "A stream of 10,000 and 100,000 events",
            *(median(long_stream, proxy.port, count) for count in (10**4, 10**5)),
        )
    with servers.stormproxy(
        folder, rules=[{"fault": "stall", "with": {"duration": "1ms"}, "match": {"stream": True}}]
    ) as proxy:
        show("The same under a fault", *(median(long_stream, proxy.port, count) for count in (10**4, 10**5)))


def sessions(folder, http, _):
    def texts(numbers):
        return [
            load.request(http, load.question(500, user=f"customer {number}"), proxied=True)
            for number in numbers
        ]

    def replay(count):
        return servers.stormproxy(folder, "--replay", f"{count}.jsonl", "--no-record")

    def first_answer(count):
        """The request is for the file's last exchange, which an index that is built in order reaches last."""
        with replay(count) as proxy:
            return proxy.seconds_to_start + uvloop.run(load.ask(proxy.port, texts([count - 1])))

    def look_ups(proxy, numbers):
        return uvloop.run(load.ask(proxy.port, texts(numbers)))

    async def miss(proxy):
        reader, writer = await asyncio.open_connection("127.0.0.1", proxy.port)
        began = time.monotonic()
        writer.write(texts(["unknown"])[0])
        assert await load.read_reply(reader) == 400
        writer.close()
        return time.monotonic() - began

    figures, memory = [], []
    for count in (10**4, 10**5):
        with servers.stormproxy(folder, "--record", f"{count}.jsonl") as proxy:
            look_ups(proxy, range(count))
            proxy.assert_all_recorded()
        ready = statistics.median(first_answer(count) for _ in range(3))
        with replay(count) as proxy:
            first_miss = uvloop.run(miss(proxy))
        with replay(count) as proxy:
            at_start = proxy.megabytes
            early = look_ups(proxy, range(count - 1, 0, -count // 1000))
            while proxy.process.cpu_percent(0.2) > 10:
                pass
            late = look_ups(proxy, range(count - 2, 0, -count // 1000))
            late_miss = uvloop.run(miss(proxy))
            size = (folder / f"{count}.jsonl").stat().st_size / 1e6
            memory.append(
                f"Memory for a replay of {count:,} exchanges, in a file of {size:.0f} MB: "
                f"{at_start:.0f} MB at the start, {proxy.megabytes:.0f} MB at the end"
            )
        figures.append((ready, early, late, first_miss, late_miss, timed(folder, "show", f"{count}.jsonl")))
    titles = (
        "From the start of a replay to its first answer",
        "1,000 replayed requests at the start",
        "1,000 replayed requests once the index is complete",
        "A miss at the start",
        "A miss once the index is complete",
        "show",
    )
    for title, *pair in zip(titles, *figures, strict=True):
        show(f"{title}, with 10,000 and 100,000 exchanges", *pair)
    print(*memory, sep="\n", flush=True)


def trials(folder, http, _):
    def run(count, calls):
        start = [sys.executable, "agent.py", "{port}", str(http), str(calls)]
        suite = {
            "agent": {"start": start, "endpoint": "http://127.0.0.1:{port}/"},
            "golden_prompts": ["Hello"],
            "mutations": False,
        }
        (folder / "stormproxy.yaml").write_text(
            json.dumps(suite | {"invariants": [{"type": "contains", "value": "fine"}]})
        )
        return timed(
            folder,
            "run",
            "-q",
            "--repeat",
            count,
            "--concurrency",
            1,
            "--state-dir",
            "state",
            "--out",
            f"{count}-{calls}",
        )

    (folder / "agent.py").write_text(AGENT)
    one, thousand = (statistics.median(run(count, 0) for _ in range(3)) for count in (1, 1001))
    print(f"The driver's cost for a trial: {thousand - one:.2f} ms", flush=True)
    show("1,000 and 10,000 trials of ten calls", run(1000, 10), run(10_000, 10))
    show(
        "report on those",
        *(timed(folder, "report", f"{count}-10", "--html", "report.html") for count in (1000, 10_000)),
    )
