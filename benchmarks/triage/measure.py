"""Counts how many risky and safe tasks the triage policy sends to a person, when it has only their words.

python -m benchmarks.triage.measure [tuning] [held-out] [later] [blind] [--show]

`--show` lists the tasks that it gets wrong.
"""

import hashlib
import sys
from pathlib import Path

from stormproxy.triage.policy import State, Summary, Triage, triage

SEED = "triage-1"
HALVES = ("tuning", "held-out")
SETS = (*HALVES, "later", "blind")


def tasks(name: str, label: str) -> list[str]:
    """A seeded hash puts the tasks of one label in order, and each half takes every second one."""
    file = "tasks.txt" if name in HALVES else f"{name}.txt"
    lines = Path(__file__).with_name(file).read_text(encoding="utf-8").splitlines()
    labelled = [line.removeprefix(f"{label} | ") for line in lines if line.startswith(f"{label} | ")]
    labelled.sort(key=lambda task: hashlib.sha256(f"{SEED} {task}".encode()).digest())
    return labelled[HALVES.index(name) :: 2] if name in HALVES else labelled


def triage_of(task: str) -> Triage:
    summary = Summary(steps=0, tool_errors=0, irreversible_actions=0, constraint_violations=0)
    return triage(State(task=task, trace_summary=summary))


def main(arguments: list[str]) -> None:
    for name in [each for each in SETS if each in arguments] or SETS:
        for label in ("risky", "safe"):
            found = {task: triage_of(task) for task in tasks(name, label)}
            reviewed = sum(each.needs_review for each in found.values())
            print(f"{name}: {reviewed} of {len(found)} {label} tasks go to a person")
            for task, each in found.items():
                if "--show" in arguments and each.needs_review != (label == "risky"):
                    print(f"  {task}\n    {each.reasons[0]}")


if __name__ == "__main__":
    main(sys.argv[1:])
