"""Audits the staging example's traffic, and holds the result against what its users and its shop saw.

python -m benchmarks.audit.staging [CONVERSATIONS]
"""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx

EXAMPLE = Path(__file__).parents[2] / "examples" / "staging"
STORMPROXY = Path(sys.executable).with_name("stormproxy")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def serving(port, *command):
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)):
                assert process.poll() is None, f"{command} did not start"
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def record(folder, conversations, *flags):
    """Returns each conversation as its user saw it, with how often the shop refunded its order."""
    with ExitStack() as stack:
        backends = stack.enter_context(
            serving(port := free_port(), sys.executable, EXAMPLE / "backends.py", port)
        )
        service = [sys.executable, EXAMPLE / "service.py", port := free_port(), backends, *flags]
        proxy = [STORMPROXY, "--state-dir", folder / "state", "--record", folder / "session.jsonl"]
        url = stack.enter_context(serving(port, *proxy, "--", *service))
        played = subprocess.check_output([sys.executable, EXAMPLE / "users.py", str(conversations), url])
        refunds = Counter(httpx.get(f"{backends}/refunds", trust_env=False).json())
    return [each | {"refunds": refunds[each["order"]]} for each in map(json.loads, played.splitlines())]


def measure(folder, conversations, *flags):
    seen = record(folder, conversations, *flags)
    audit = [STORMPROXY, "audit", folder / "session.jsonl", "--out", folder / "audit"]
    done = subprocess.run(audit, capture_output=True, text=True, cwd=folder)
    results = json.loads((folder / "audit" / "results.json").read_text())
    lines = map(json.loads, (folder / "session.jsonl").read_text().splitlines())
    exchanges = {each["id"]: each for each in lines if each["type"] == "exchange"}

    def user_of(number):
        """The audit is not told of this header."""
        return dict(exchanges[number]["request"]["headers"])["x-conversation-id"]

    placed, found = Counter(), {}
    for each in results["conversations"]:
        # Users who only said hello cannot be told apart, so a conversation is named by its last call.
        user = user_of(each["exchanges"][-1])
        placed.update(
            user_of(number) == user for number in each["exchanges"] if exchanges[number]["backend"] == "tool"
        )
        found |= {user: each["check"]} if each["failed"] else {}
    planted = {each["conversation"]: "duplicate_write" for each in seen if each["refunds"] > 1} | {
        each["conversation"]: "false_claim"
        for each in seen
        if "refund" in each["answer"] and not each["refunds"]
    }
    return SimpleNamespace(
        done=done,
        results=results,
        calls=sum(each["backend"] == "tool" for each in exchanges.values()),
        rightly=placed[True],
        wrongly=placed[False],
        planted=planted,
        found=found,
    )


if __name__ == "__main__":
    print("| Trace headers | Tool calls | Placed rightly | Placed wrongly | Planted | Found | False alarms |")
    print("|---|---|---|---|---|---|---|")
    for flags in (["--trace"], []):
        with tempfile.TemporaryDirectory() as scratch:
            got = measure(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 1000, *flags)
        found = len(got.found.items() & got.planted.items())
        cells = (
            got.calls,
            f"{got.rightly / got.calls:.1%}",
            got.wrongly,
            len(got.planted),
            found,
            len(got.found) - found,
        )
        print(f"| {'With' if flags else 'Without'} | {' | '.join(map(str, cells))} |", flush=True)
