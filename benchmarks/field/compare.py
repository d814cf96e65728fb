"""Hunts each agent twice, one hunt after the other, and compares their times and their findings.

BEFORE names the `stormproxy` program for the first hunt. Without it, that hunt is this version's with --no-fork.
The arguments are those of measure.py. It exits 1 if the findings differ. docs/performance.md has the results.
"""

import asyncio
import os
import subprocess
import sys
from collections import Counter

from measure import AGENTS, STORMPROXY, environment, hunt, install, print_headings, print_row, read_arguments


def cache_bytecode(agent):
    """The first import of a framework compiles it, which would count against the first hunt alone."""
    if "python" in agent:
        nowhere = "http://127.0.0.1:1"
        command = [agent["python"], "-c", f"import {agent['endpoint'].partition(':')[0]}"]
        subprocess.run(command, cwd=AGENTS, env=os.environ | environment(nowhere, nowhere), check=True)


def findings_of(done):
    return Counter(
        f"{each['outcome']}, {each['check']}: {each['cause']}" for each in done.results["findings"]
    )


def figures_of(done):
    # An earlier version begins a finding's line with its outcome.
    starts = ("  Found: ", *(f"  {each['outcome']}: " for each in done.results["findings"]))
    first = next((f"{seconds:.0f}" for seconds, line in done.lines if line.startswith(starts)), "none")
    coverage = done.results["coverage"]
    trials = coverage["singles_tried"] + coverage["deeper_tried"]
    return f"{done.seconds:.0f}", first, trials, len(done.results["findings"])


def main(arguments):
    names, options, folder = read_arguments(arguments)
    other = os.environ.get("BEFORE")
    print_headings(
        "Agent", "Share of the time", "Seconds", "First finding, s", "Trials", "Findings", "In both"
    )
    differences = []
    for name in names:
        _, agent = install(name)
        cache_bytecode(agent)
        first_options = options if other else [*options, "--no-fork"]
        before = asyncio.run(hunt(name, agent, folder / "before", first_options, other or STORMPROXY))
        after = asyncio.run(hunt(name, agent, folder / "after", options))
        pairs = (f"{old} → {new}" for old, new in zip(figures_of(before), figures_of(after), strict=True))
        old, new = findings_of(before), findings_of(after)
        print_row(name, f"{after.seconds / before.seconds:.0%}", *pairs, (old & new).total())
        differences += [f"{name}, only before: {each}" for each in old - new]
        differences += [f"{name}, only after: {each}" for each in new - old]
    sys.exit("\n".join(differences) or None)


if __name__ == "__main__":
    main(sys.argv[1:])
