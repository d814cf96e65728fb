"""Replays a field hunt's files after everyday edits, and then against the hardened agent. See docs/field.md.

Run `make bench-field OUT=FOLDER` first. The arguments are that folder, and then the names of agents.
"""

import asyncio
import json
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from measure import AGENTS, NAMES, PROMPT, STORMPROXY, environment, install, print_row, serving
from model import Model
from shop import Shop

# Each is added to the end of tools.py.
EDITS = {
    "None": "",
    "System prompt": "INSTRUCTIONS = 'Be warm and brief. ' + INSTRUCTIONS.replace('Look up', 'Always check')",
    "New tool": (
        "def track_parcel(order_id: str) -> dict:\n"
        "    '''Find where a parcel is.'''\n"
        "    return shop.get(f'/parcels/{order_id}').json()\n"
        "TOOLS.insert(0, track_parcel)"
    ),
}


async def replay(findings, name, edit, scratch, *options):
    """Counts the files by their result. Those that prove nothing are counted by the reason."""
    agents = shutil.copytree(
        AGENTS, scratch / "agents", ignore=shutil.ignore_patterns("node_modules", "__pycache__")
    )
    with (agents / "tools.py").open("a") as tools:
        print(edit, file=tools)
    # An update rewrites the files, so it gets copies.
    files, suite, out = (
        shutil.copytree(findings, scratch / "findings"),
        scratch / "suite.yaml",
        scratch / "out",
    )
    async with serving(Model()) as model_url, serving(Shop()) as shop_url:
        settings = {"cwd": str(agents), "env": environment(model_url, shop_url), "timeout": "15s"}
        suite.write_text(json.dumps({"agent": install(name)[1] | settings, "golden_prompts": [PROMPT]}))
        arguments = ["replay", files, "-c", suite, "--out", out, "--state-dir", scratch / "state", *options]
        with (scratch / "report.txt").open("w") as report:
            process = await asyncio.create_subprocess_exec(
                STORMPROXY, *arguments, stdout=report, stderr=report
            )
            await process.wait()
    trials = json.loads((out / "results.json").read_text())["trials"]
    return Counter(
        "fail" if each["failed"] else each["check"] if each["outcome"] == "inconclusive" else "pass"
        for each in trials
    )


def main(folder, *names):
    print_row("Agent", "Edit", "Files")
    print_row("---", "---", "---")
    for name in names:
        steps = [(title, name, edit) for title, edit in EDITS.items()]
        if (hardened := f"hardened_{name}") in NAMES:
            steps += [("Hardened", hardened, ""), ("Hardened, with --update", hardened, "", "--update")]
        for title, agent, edit, *options in steps:
            scratch = Path(tempfile.mkdtemp(prefix=f"replay-{name}-", dir=folder)).resolve()
            counts = asyncio.run(replay(Path(folder, name, "findings"), agent, edit, scratch, *options))
            print_row(name, title, ", ".join(f"{count} {result}" for result, count in counts.most_common()))


if __name__ == "__main__":
    main(*sys.argv[1:])
