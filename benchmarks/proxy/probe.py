"""What the probe adds to an agent's start, and to a call of a stdio server or a function.

Run it from the project's root: `python -m benchmarks.proxy.probe`.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, closing
from pathlib import Path

from stormproxy.network.probing import Probe
from stormproxy.probe import hooks
from tests.support import shop_functions
from tests.support.proxy import Proxy
from tests.support.stdio import SERVER, Pipe

STARTS, CALLS = 41, 2000
SCRIPT = "def refund(order): pass\n"


def compare(label, without, with_probe, rounds):
    """The two take turns, so that a change in the machine's speed affects both."""
    times = {without: [], with_probe: []}
    for _ in range(rounds):
        for work, taken in times.items():
            began = time.perf_counter()
            work()
            taken.append((time.perf_counter() - began) * 1000)
    direct, probed = map(statistics.median, times.values())
    print(f"| {label} | {direct:.2f} | {probed:.2f} | {probed - direct:.2f} |")


def compare_starts(label, command, probe):
    variables = {**os.environ, **probe.variables(os.environ)}
    compare(
        label,
        lambda: subprocess.run(command, check=True),
        lambda: subprocess.run(command, check=True, env=variables),
        STARTS,
    )


def measure(probe):
    print("| Median, in ms | Without the probe | With it | Added |\n|---|---|---|---|")
    Path("agent.py").write_text(SCRIPT)
    compare_starts("Python's start", [sys.executable, "agent.py"], probe)
    if node := shutil.which("node"):
        compare_starts("Node's start", [node, "-e", ""], probe)
    variables = probe.variables({})
    relay = json.loads(variables["STORMPROXY_PROBE"])["relay"]
    with Pipe([*SERVER, os.devnull]) as direct, Pipe([*relay, *SERVER, os.devnull], variables) as relayed:
        compare(
            "A stdio call", lambda: direct.text_of(1, "refund"), lambda: relayed.text_of(1, "refund"), CALLS
        )
    files = {"refund": Path("agent.py").resolve(), "post": Path(shop_functions.__file__).resolve()}
    probe.route(
        {name: {"module": "", "file": str(file), "qualname": "refund"} for name, file in files.items()}
    )
    compare_starts("Python's start, with a routed function", [sys.executable, "agent.py"], probe)
    hooks.install(probe.variables({}))
    compare("A function's call", lambda: None, lambda: shop_functions.refund("A-1"), CALLS)
    assert probe.problems() == []


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory(prefix="bench-") as folder,
        chdir(folder),
        Proxy("--state-dir", "state") as proxy,
        closing(Probe(proxy.url, Path(proxy.env["SSL_CERT_FILE"]), Path(folder))) as made,
    ):
        measure(made)
