"""stormproxy beside a direct connection and mitmdump: `python benchmarks/proxy/measure.py [PART...]`."""

import os
import platform
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import expansion
import growth
import load
import psutil
import servers
import stalls
import stamina
import uvloop

ROUNDS, SECONDS = 5, 3


def with_range(values):
    median, least, most = (
        f"{value:,.{0 if value > 99 else 2}f}"
        for value in (statistics.median(values), min(values), max(values))
    )
    return f"{median} ({least} to {most})"


def compare(title, measure, contenders, rounds=ROUNDS):
    """Medians of rounds in which each takes its turn, so that a noisy minute hurts all alike."""
    samples = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            samples[name].append(measure(contender))
    medians = {name: statistics.median(values) for name, values in samples.items()}
    figures = "  ".join(f"{name} {with_range(values)}" for name, values in samples.items())
    print(f"{title}: {figures}  ratio {medians['stormproxy'] / medians['mitmdump']:.3f}", flush=True)
    return medians


def three_ways(stack, folder):
    """Each one's port and the roots that its clients trust; and our own proxy."""
    theirs, ours = (stack.enter_context(start(folder)) for start in (servers.mitmdump, servers.stormproxy))
    stack.callback(ours.assert_all_recorded)
    ways = {
        "direct": (0, folder / "ca.pem"),
        "mitmdump": (theirs.port, folder / "mitm/mitmproxy-ca-cert.pem"),
        "stormproxy": (ours.port, folder / "state/ca.pem"),
    }
    return ways, ours


def requests(folder, http, https):
    def recorded(rate):
        """A request is not done until it is recorded, so the time to finish the backlog counts."""
        return rate * SECONDS / (SECONDS + ours.wait_for_recorder())

    with ExitStack() as stack:
        ways, ours = three_ways(stack, folder)
        compare(
            "Requests/s, HTTP", lambda way: recorded(load.wrk(folder, http, way[0], 32, SECONDS)[0]), ways
        )
        compare(
            "Requests/s, HTTPS",
            lambda way: recorded(uvloop.run(load.https_rate(https, *way, 32, SECONDS))),
            ways,
        )
        p50 = compare(
            "p50 in ms, one connection", lambda way: load.wrk(folder, http, way[0], 1, SECONDS)[1], ways
        )
        print(f"  added: ratio {(p50['stormproxy'] - p50['direct']) / (p50['mitmdump'] - p50['direct']):.2f}")


def streams(folder, *_):
    broken = Counter()

    async def lag(proxy, count, per_second, seconds):
        async with load.stream_source(per_second * seconds, per_second) as backend:
            heard = await load.listen(backend, proxy, count, ramp_seconds=2)
        ours.wait_for_recorder()
        numbers = list(range(per_second * seconds))
        broken[proxy] += sum(not each.is_whole or each.numbers != numbers for each in heard)
        return load.percentile([lag for each in heard for lag in each.lags], 0.99)

    with ExitStack() as stack:
        ways, ours = three_ways(stack, folder)
        compare(
            "p99 lag in ms, 300 streams of 30 events/s", lambda way: uvloop.run(lag(way[0], 300, 30, 5)), ways
        )
        compare(
            "p99 lag in ms, 1,000 streams of 10 events/s",
            lambda way: uvloop.run(lag(way[0], 1000, 10, 6)),
            ways,
        )
    print("Streams lost, reset or reordered:", *(f" {name} {broken[way[0]]}" for name, way in ways.items()))


def delays(folder, *_):
    async def error(proxy, seen):
        async with load.stream_source(60, 30) as backend:
            return load.percentile(
                [abs(seen(each.arrivals) - 500) for each in await load.listen(backend, proxy, 100, 1)], 0.99
            )

    for rule, seen in (
        ({"fault": "latency", "with": {"delay": "500ms"}}, lambda arrivals: arrivals[0]),
        (
            {"fault": "stall", "with": {"duration": "500ms", "after_events": 10}},
            lambda arrivals: arrivals[10] - arrivals[9],
        ),
    ):
        with servers.stormproxy(folder, rules=[rule]) as proxy:
            errors = [uvloop.run(error(proxy.port, seen)) for _ in range(ROUNDS)]
        print(f"p99 error in ms of a 500 ms {rule['fault']}, 100 streams: {with_range(errors)}", flush=True)


def starting(folder, http, _):
    def ready(start):
        with start(folder) as server:
            first = load.request(http, load.question(), proxied=True)
            return server.seconds_to_start + uvloop.run(load.ask(server.port, [first]))

    def help_seconds():
        began = time.monotonic()
        subprocess.run([servers.BIN / "stormproxy", "--help"], check=True, stdout=subprocess.DEVNULL)
        return time.monotonic() - began

    compare(
        "Seconds from start to the first answer",
        ready,
        {"mitmdump": servers.mitmdump, "stormproxy": servers.stormproxy},
        11,
    )
    print(f"Seconds for --help: {statistics.median(help_seconds() for _ in range(11)):.2f}")


@contextmanager
def noting_theft():
    """A virtual machine's neighbours can make a figure look like our fault."""
    began, before = time.monotonic(), psutil.cpu_times().steal
    yield
    share = (psutil.cpu_times().steal - before) / os.cpu_count() / (time.monotonic() - began)
    print(f"  (the host took {share:.0%} of the processors' time)", flush=True)


PARTS = (
    starting,
    requests,
    streams,
    stalls.stalls,
    delays,
    stamina.soak,
    stamina.gigabyte,
    expansion.expansion,
    growth.bodies,
    growth.sessions,
    growth.trials,
)

if __name__ == "__main__":
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (min(16384, resource.getrlimit(resource.RLIMIT_NOFILE)[1]),) * 2
    )
    for name in [
        name for name in os.environ if name.lower().endswith("_proxy") or name.startswith("STORMPROXY_")
    ]:
        del os.environ[name]
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for part in PARTS:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with (
                tempfile.TemporaryDirectory(prefix="bench-") as name,
                servers.nginx(Path(name)) as ports,
                noting_theft(),
            ):
                part(Path(name), *ports)
