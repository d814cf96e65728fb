"""Times an audit and a triage of a large recording, made by repeating the staging example's traffic for new users.

python -m benchmarks.audit.scale [EXCHANGES...]
"""

import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks.audit.staging import STORMPROXY, record


def enlarge(source, target, count):
    header, *lines = source.read_text().splitlines()
    with target.open("w") as file:
        print(header, file=file)
        for number, line in zip(range(count), itertools.cycle(lines)):
            copy = number // len(lines)
            record = json.loads(re.sub(r"\b(A-|R-|call_)(?=\w)", rf"\g<1>{copy}0", line))
            began = datetime.fromisoformat(record["time"]) + timedelta(minutes=5 * copy)
            record |= {
                "id": record["id"] + copy * len(lines),
                "time": began.isoformat(timespec="milliseconds"),
            }
            print(json.dumps(record), file=file)


def timed(folder, *arguments):
    """Seconds, and the peak of resident memory."""
    began = time.monotonic()
    process = subprocess.Popen([STORMPROXY, *arguments], stdout=subprocess.DEVNULL, cwd=folder)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1)
    return f"{time.monotonic() - began:.0f} s, {usage.ru_maxrss >> 10} MB"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        record(folder, 300)
        print("| Exchanges | File | `audit` | `triage` |\n|---|---|---|---|")
        for count in map(int, sys.argv[1:] or (25_000, 100_000)):
            enlarge(folder / "session.jsonl", large := folder / "large.jsonl", count)
            cells = (
                f"{large.stat().st_size >> 20} MB",
                timed(folder, "audit", large),
                timed(folder, "triage", large),
            )
            print(f"| {count:,} | {' | '.join(cells)} |", flush=True)
