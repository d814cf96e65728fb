"""Checks what `stormproxy demo --out FOLDER` found, and runs the commands that it gave for its findings."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

folder = Path(sys.argv[1])
hunt, replay = (json.loads((folder / name / "results.json").read_text()) for name in ("hunt", "replay"))
checks = sorted(finding["check"] for finding in hunt["findings"])
assert checks == ["duplicate_write", "false_claim"], checks
for finding in hunt["findings"]:
    place = finding["location"]
    line = (folder / "demo-agent" / place["file"]).read_text().splitlines()[place["line"] - 1]
    assert 'shop.post("/refunds"' in line, place
    # The stand-ins are gone by now, as they are when a user types the command.
    command = [sys.executable, "-P", "-m", *shlex.split(finding["command"])]
    again = subprocess.run(command, capture_output=True, text=True)
    assert again.returncode == 1 and "refund" in again.stdout, again
outcomes = [trial["outcome"] for trial in replay["trials"]]
assert replay["verdict"] == "pass" and len(outcomes) >= 2 and set(outcomes) == {"passed"}, outcomes
