"""Whether ten times the size takes no more than ten times as long."""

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

    figures = []
    for count in (10**4, 10**5):
        with servers.stormproxy(folder, "--record", f"{count}.jsonl") as proxy:
            uvloop.run(load.ask(proxy.port, texts(range(count + 1))))
        with servers.stormproxy(folder, "--replay", f"{count}.jsonl", "--no-record") as replay:
            look_ups = uvloop.run(load.ask(replay.port, texts(range(count - 1, 0, -count // 1000))))
            figures.append((replay.seconds_to_start, look_ups, timed(folder, "show", f"{count}.jsonl")))
    for title, *pair in zip(("Loading a replay", "1,000 replayed requests", "show"), *figures, strict=True):
        show(f"{title}, with 10,000 and 100,000 exchanges", *pair)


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
