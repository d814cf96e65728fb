"""How soon a game day stops, and whom its scope reaches, on three replicas of examples/staging with 50 users.

python -m benchmarks.gameday [ROUNDS]
"""

import json
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import httpx

from stormproxy.history.endings import ending_of
from stormproxy.network.addresses import Address, free_port, is_free
from stormproxy.session.reader import read_session
from stormproxy.session.records import ExchangeRecord
from stormproxy.wire.messages import header

EXAMPLE = Path(__file__).parent.parent / "examples/staging"
STORMPROXY = str(Path(sys.executable).with_name("stormproxy"))
LIMIT, WINDOW = 0.2, 10
OUTAGE = {
    "stages": [{"for": f"{WINDOW + 2}s"}, {"for": "2m", "profile": "api_outage"}],
    "abort_if": {"failure_rate": LIMIT, "over": f"{WINDOW}s"},
}
HANG = {"scope": {"sample": "20%"}, "stages": [{"for": "2m", "profile": {"rules": [{"fault": "hang"}]}}]}
http = httpx.Client(trust_env=False)


@contextmanager
def running(*command: object) -> Iterator[subprocess.Popen[bytes]]:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(list(map(str, command)), stdout=quiet, stderr=quiet) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGCONT)
            process.terminate()


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.05)


@contextmanager
def staging(folder: Path, *, traced: bool) -> Iterator[list[str]]:
    """Gives the proxies' control addresses."""
    backends, services, controls = free_port(), [], []
    with ExitStack() as stack:
        stack.enter_context(running(sys.executable, EXAMPLE / "backends.py", backends))
        for _ in range(3):
            services.append(port := free_port())
            controls.append(control := f"127.0.0.1:{free_port()}")
            options = ["--listen", "127.0.0.1:0", "--control", control, "--state-dir", folder / "state"]
            service = [EXAMPLE / "service.py", port, f"http://127.0.0.1:{backends}", *["--trace"] * traced]
            stack.enter_context(running(STORMPROXY, *options, "--", sys.executable, *service))
            wait_for(lambda: not is_free(Address("127.0.0.1", services[-1])))
        urls = (f"http://127.0.0.1:{port}" for port in services)
        stack.enter_context(running(sys.executable, EXAMPLE / "users.py", 10**6, *urls))
        yield controls


@contextmanager
def gameday(plan: Path | dict[str, Any], controls: list[str], out: Path) -> Iterator[subprocess.Popen[bytes]]:
    if isinstance(plan, dict):
        (path := out.with_suffix(".yaml")).write_text(json.dumps(plan))
        plan = path
    with running(STORMPROXY, "gameday", plan, "--control", ",".join(controls), "--out", out) as process:
        yield process


def played(plan: Path | dict[str, Any], controls: list[str], out: Path) -> tuple[Any, list[ExchangeRecord]]:
    with gameday(plan, controls, out) as process:
        process.wait()
    results = json.loads((out / "gameday.json").read_text())
    return results, [each for path in results["sessions"] for each in read_session(Path(path)).exchanges]


def seconds_of(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()


def seconds_to_abort(controls: list[str], out: Path) -> float:
    """From when the recorded calls passed the limit to when the last proxy recorded that its faults were off."""
    results, exchanges = played(OUTAGE, controls, out)
    lines = (
        json.loads(line) for path in results["sessions"] for line in Path(path).read_bytes().splitlines()
    )
    stopped = max(seconds_of(line["time"]) for line in lines if line["type"] == "profiles")
    window: deque[tuple[float, bool]] = deque()
    for end, failed in sorted(
        (seconds_of(e.time) + e.response.end_ms / 1000, ending_of(e).failed) for e in exchanges
    ):
        window.append((end, failed))
        while window[0][0] < end - WINDOW:
            window.popleft()
        is_outage = end > seconds_of(results["stages"][1]["started"])
        if is_outage and sum(failed for _, failed in window) > LIMIT * len(window):
            return stopped - end
    raise AssertionError(f"the limit was never passed: {results['abort_reason']}")


def seconds_to_lapse(controls: list[str], out: Path, number: signal.Signals) -> float:
    def profiles() -> list[list[str]]:
        return [http.get(f"http://{each}/v1/status").json()["profiles"] for each in controls]

    with gameday(HANG, controls, out) as process:
        wait_for(lambda: all(profiles()))
        time.sleep(2)
        process.send_signal(number)
        began = time.monotonic()
        wait_for(lambda: not any(profiles()))
        return time.monotonic() - began


def reach(controls: list[str], out: Path) -> str:
    """The service names each conversation in a header that the scope does not read, which gives the truth."""
    results, exchanges = played(EXAMPLE / "gameday.yaml", controls, out)
    marked = [each for each in exchanges if each.in_scope is not None]
    sides: dict[str, set[bool | None]] = defaultdict(set)

    def name(each: ExchangeRecord) -> str:
        return (
            header(each.request.headers, "x-conversation-id")
            + header(each.request.headers, "traceparent")[:35]
        )

    for each in (each for each in marked if each.backend == "llm"):
        sides[name(each)].add(each.in_scope)
    tools = [(each.in_scope, sides.get(name(each), {False})) for each in marked if each.backend == "tool"]
    own = [in_scope for in_scope, side in tools if side == {True}]
    starts = [seconds_of(each["started"]) for each in results["proxies"]]
    return (
        f"{sum(True in side for side in sides.values())} of {len(sides)} conversations in a sample of 20%; "
        f"{sum(map(bool, own))} of their {len(own)} tool calls in scope; "
        f"{sum(bool(in_scope) and True not in side for in_scope, side in tools)} of {len(tools) - len(own)} others; "
        f"the proxies started within {1000 * (max(starts) - min(starts)):.0f} ms"
    )


def main(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with staging(folder, traced=True) as controls:
            print("With traces:", reach(controls, folder / "traced"), flush=True)
        with staging(folder, traced=False) as controls:
            print("Without:", reach(controls, folder / "untraced"), flush=True)
            measures: dict[str, Callable[[Path], float]] = {
                "limit": lambda out: seconds_to_abort(controls, out),
                "kill -9": lambda out: seconds_to_lapse(controls, out, signal.SIGKILL),
                "kill -STOP": lambda out: seconds_to_lapse(controls, out, signal.SIGSTOP),
            }
            for at, (label, measure) in enumerate(measures.items()):
                seconds = [f"{measure(folder / f'{at}-{each}'):.2f}" for each in range(rounds)]
                print(f"Seconds from {label} to no fault on any proxy:", *seconds, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
