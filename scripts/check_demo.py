"""Checks what `stormproxy demo --out FOLDER` found. The wheel's check runs this, since the demo is slow."""

import json
import sys
from pathlib import Path

folder = Path(sys.argv[1])
naive, hardened, hunt, replay = (
    json.loads((folder / name / "results.json").read_text())
    for name in ("naive", "hardened", "hunt", "replay")
)
verdicts = (naive["verdict"], hardened["verdict"], replay["verdict"])
assert verdicts == ("fail", "pass", "pass"), verdicts
outcomes = [finding["outcome"] for finding in hunt["findings"]]
assert set(outcomes) >= {"leaked", "duplicate_write", "hung", "crashed", "wrong"}, outcomes
# Many failed trials must come down to a few findings.
assert 3 * len(outcomes) < sum(trial["failed"] for trial in hunt["trials"]), outcomes
