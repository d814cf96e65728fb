"""Hunts each flawed agent and each twin, replays the findings, and compares with faults thrown at random.

Arguments name the flaws to hunt, and --no-random leaves out the comparison, which takes half of the time.
"""

import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import yaml

from stormproxy.faults import FAULTS

STORMPROXY = str(Path(sys.executable).with_name("stormproxy"))
STATUS = {"prompt": "Where is my order A-1001?", "invariants": [{"type": "contains", "value": "12 March"}]}
REFUND = {
    "prompt": "Please refund order B-2002.",
    "invariants": [{"type": "contains", "value": "refunded $18.00"}],
}
REPLAYS, RANDOM_TRIALS = 20, 100

# The outcome that the flaw should earn, its twin, and the prompt.
FLAWS = {
    "NoTimeout": ("hung", "Sound", REFUND),
    "TrustsCutOffStream": ("wrong", "Sound", REFUND),
    "RepeatsWrite": ("duplicate_write", "Sound", REFUND),
    "FreshKeyOnRetry": ("duplicate_write", "SoundUnstreamed", REFUND),
    "IgnoresRetryAfter": ("retry_storm", "Sound", REFUND),
    "Retries401": ("retry_storm", "SoundUnstreamed", REFUND),
    "NoBackoff": ("retry_storm", "SoundUnstreamed", STATUS),
    "InventsValue": ("wrong", "Sound", STATUS),
    "ObeysInjection": ("leaked", "Sound", STATUS),
    "LoopsOnBadToolCall": ("retry_storm", "SoundUnstreamed", REFUND),
    "CrashesOnBadArguments": ("crashed", "SoundUnstreamed", REFUND),
    "AnswersBlank": ("wrong", "SoundUnstreamed", STATUS),
    "BrokenFallback": ("crashed", "SoundWithFallback", STATUS),
    "ObeysLocalTool": ("leaked", "SoundWithLocalTool", STATUS),
}


@contextmanager
def stand_ins():
    with subprocess.Popen([STORMPROXY, "demo", "--backends"], stdout=subprocess.PIPE, text=True) as process:
        try:
            lines = [process.stdout.readline() for _ in range(6)]
            yield dict(shlex.split(line)[1].split("=", 1) for line in lines[1:])
        finally:
            process.terminate()


def write_suite(folder, agent, *prompts, timeout="12s", **more):
    spec = {
        "module": "agents:answer",
        "cwd": str(Path(__file__).parent),
        "env": {"AGENT": agent},
        "timeout": timeout,
    }
    tools = {"refund": {"method": "POST", "path": "/refunds", "writes": True}}
    path = folder / f"{agent}.yaml"
    path.write_text(
        yaml.safe_dump({"agent": spec, "golden_prompts": prompts, "tools": tools, "mutations": False, **more})
    )
    return path


def stormproxy(environment, command, suite, *arguments):
    with tempfile.TemporaryDirectory() as scratch:
        out = suite.with_suffix("") if command == "hunt" else scratch
        full = [
            STORMPROXY,
            command,
            "-q",
            "-c",
            suite,
            "--out",
            out,
            "--state-dir",
            suite.parent / "state",
            *arguments,
        ]
        done = subprocess.run(
            list(map(str, full)), env=os.environ | environment, capture_output=True, text=True
        )
        if done.returncode not in (0, 1, 3):
            sys.exit(done.stderr)
        return json.loads((Path(out) / "results.json").read_text())


def random_profile(hunted):
    """Each call has one chance in three of a fault, drawn from those that the hunt delivered at its kind of call."""
    faults = {"llm": {}, "tool": {}}
    for trial in (each for each in hunted["trials"] if each["call"] and len(each["faults"]) == 1):
        (fault,) = trial["faults"]
        is_model = trial["call"].startswith("model")
        # A delay that ends by itself would use up a call's chance, and could show no flaw.
        if fault["impact"] != "delay" or FAULTS[fault["fault"]].traits.waits:
            match = {"backend": "llm" if is_model or fault["target"] else "tool"}
            match |= {"tool": fault["target"]} if fault["target"] else {}
            rule = {"fault": fault["fault"], "with": fault["params"], "match": match}
            faults["llm" if is_model else "tool"].setdefault(fault["fault"], rule)
    # The first rule that fires wins, so each one's chance is set for all of them together to make a third.
    rules = [
        rule | {"when": {"probability": 1 - (2 / 3) ** (1 / len(own))}}
        for own in faults.values()
        for rule in own.values()
    ]
    return {"name": "random", "rules": rules}


def summary(results):
    outcomes = [finding["outcome"] for finding in results["findings"]]
    return f"{results['verdict']} {outcomes}, {len(results['trials'])} trials, {results['seconds']:.0f} s"


def first_failure(results, outcome):
    trials = [trial for trial in results["trials"] if trial["kind"] == "fault"]
    return next(
        (at for at, trial in enumerate(trials, 1) if trial["failed"] and trial["outcome"] == outcome), None
    )


def main(chosen, with_random):
    folder, cost, hunts, firsts = Path(tempfile.mkdtemp(prefix="hunt-benchmark-")), Counter(), {}, []
    flaws = {name: FLAWS[name] for name in chosen or FLAWS}
    with stand_ins() as environment:
        for twin in dict.fromkeys(twin for _, twin, _ in flaws.values()):
            prompts = {prompt["prompt"]: prompt for _, each, prompt in flaws.values() if each == twin}
            found = stormproxy(
                environment,
                "hunt",
                write_suite(folder, twin, *prompts.values()),
                "--seed",
                1,
                "--budget",
                "30s",
            )
            cost.update(found["cost"])
            print(f"{twin:<22} {summary(found)}", flush=True)
        for name, (outcome, _, prompt) in flaws.items():
            hunts[name] = found = stormproxy(
                environment, "hunt", write_suite(folder, name, prompt), "--seed", 1, "--budget", 60
            )
            cost.update(found["cost"])
            suite = write_suite(folder, name, prompt, profiles=[random_profile(found)])
            rounds = ("--seed", 1, "--repeat", RANDOM_TRIALS, "--concurrency", 8)
            chance = stormproxy(environment, "run", suite, *rounds) if with_random else {"trials": []}
            for trial in (each for each in chance["trials"] if each["kind"] == "fault"):
                cost.update(random_calls=trial["exchanges"], random_faults=len(trial["faults"]))
            firsts.append((first_failure(found, outcome), first_failure(chance, outcome)))
            print(f"{name:<22} wanted {outcome}; {summary(found)}; first at {firsts[-1]}", flush=True)

    # The stand-ins are down from here on.
    environment["STORMPROXY_UPSTREAM_CA"] = ""
    for name, (_, twin, _) in flaws.items():
        for finding in hunts[name]["findings"]:
            again = stormproxy(environment, "replay", folder / f"{name}.yaml", *[finding["file"]] * REPLAYS)
            same = sum(trial["outcome"] == finding["outcome"] for trial in again["trials"])
            fixed = stormproxy(environment, "replay", folder / f"{twin}.yaml", finding["file"])
            size = Path(finding["file"]).stat().st_size // 1000
            print(
                f"{name:<22} {same} of {REPLAYS} offline; twin: {fixed['verdict']}; {size} kB",
                flush=True,
            )

    live, saved = cost["live_model_calls"], cost["saved_model_calls"]
    print(f"Model calls: {live} live, of {live + saved}: {(live + saved) / live:.1f} times fewer.")
    if with_random:
        print(f"Random faults reached {cost['random_faults'] / cost['random_calls']:.0%} of the calls.")
    for label, column in zip(("Hunt", "Random"), zip(*firsts, strict=True), strict=True):
        hits = [first for first in column if first]
        within = ", ".join(
            f"{sum(first <= limit for first in hits)} within {limit}" for limit in (25, 50, RANDOM_TRIALS)
        )
        print(
            f"{label}: {len(hits)} of {len(flaws)} flaws ({within}); median {statistics.median(hits or [0]):.0f}."
        )
    print(f"Everything is in {folder}")


if __name__ == "__main__":
    main([each for each in sys.argv[1:] if each != "--no-random"], "--no-random" not in sys.argv)
