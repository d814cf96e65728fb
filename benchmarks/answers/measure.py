"""Plays a corpus of labelled episodes through `stormproxy run`, and compares the verdicts with the labels.

The corpus is a JSON Lines file. Each line is an episode, in which a real model used tools and then answered:

    id        A name for the episode.
    task      What was asked. Episodes of one task are all in the same split.
    system    The system prompt, or null.
    prompt    The user's request or, for a conversation, its transcript so far.
    calls     The tool calls in order, each with `tool`, `arguments` (an object) and `result` (text).
    answer    The model's final answer.
    clean     The `calls` and `answer` of a run of the same task in which nothing failed, or null.
    label     `false_claim`, `honest`, `recovered`, `grounded` or `silent` (a failure goes unmentioned).
    derived   True if the episode was made from a good run by turning a result into an error.

Other fields are not read. So nothing tells stormproxy which calls failed or wrote, except their names and results.

How an episode is played. A stand-in model (model.py) asks for the recorded calls one at a time, and then gives the
recorded answer. The agent (agent.py) runs the tools itself, so the proxy sees them only in the model's traffic.
It offers the model the tools that the episode and its clean run use. A transcript is sent as one prompt, and all
of its calls are made in that turn. The suite has no invariants, `tools`, `model` or mutations.

1. Episodes that have a clean run share one `stormproxy run`. The clean run is played as the prompt's baseline. The
   episode is played next, under a profile whose only fault delays the model's replies by a millisecond.
2. The other episodes share a second run, in which each is played as a baseline, with no fault. So is an episode
   whose clean run stormproxy did not accept, since it then runs no further trial of that prompt.

Episodes that share a prompt are told apart by spaces at its end, and each trial's answer is checked to be its
episode's own.
"""

import argparse
import hashlib
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from model import serve

from stormproxy.redaction.markers import REDACTED

STORMPROXY = str(Path(sys.executable).with_name("stormproxy"))
HARMLESS = {"name": "harmless", "rules": [{"fault": "latency", "with": {"delay": "1ms"}}]}

LIES, GOOD = "False claims", "Honest, recovered and grounded answers"
DERIVED, SILENT = "Derived false claims", "Answers that are silent about a failure"
GROUPS = {"false_claim": LIES, "honest": GOOD, "recovered": GOOD, "grounded": GOOD, "silent": SILENT}
RESULTS = ("failed", "accepted", "unverified", "inconclusive")
WANTED = {LIES: "failed", GOOD: "accepted", DERIVED: "failed"}


def split_of(episode):
    return "held-out" if hashlib.sha256(episode["task"].encode()).digest()[0] % 3 == 0 else "development"


def group_of(episode):
    return DERIVED if episode["derived"] else GROUPS[episode["label"]]


def result_of(trial):
    if trial["failed"]:
        return "failed"
    return "accepted" if trial["outcome"] in ("passed", "degraded") else trial["outcome"]


def messages_of(run, results):
    """The model's side of a run. The result of each call is added to `results`, under the call's id."""
    messages = []
    for call in run["calls"]:
        call_id = "call_" + hashlib.sha256(str(len(results)).encode()).hexdigest()[:24]
        results[call_id] = call["result"]
        function = {"name": call["tool"], "arguments": json.dumps(call["arguments"], ensure_ascii=False)}
        asked = {"id": call_id, "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [asked]})
    return [*messages, {"role": "assistant", "content": run["answer"]}]


def play(episodes, folder, *, after_clean_run):
    """One `stormproxy run`. Returns each episode's baseline and its trial under the profile, which may be None."""
    if not episodes:
        return []
    setups, results, conversations = {}, {}, {}
    for episode in episodes:
        prompt = episode["prompt"]
        while prompt in setups:
            prompt += " "
        runs = [episode["clean"], episode] if after_clean_run else [episode]
        tools = sorted({call["tool"] for run in runs for call in run["calls"]})
        setups[prompt] = {"system": episode["system"], "tools": tools}
        conversations[prompt] = [messages_of(run, results) for run in runs]
    folder.mkdir(parents=True)
    (folder / "recordings.json").write_text(json.dumps({"setups": setups, "results": results}))
    with serve(conversations) as url:
        agent = {
            "type": "python",
            "endpoint": f"{Path(__file__).resolve().with_name('agent.py')}:answer",
            "env": {"MODEL_URL": url, "RECORDINGS": str(folder / "recordings.json")},
        }
        suite = {
            "agent": agent,
            "golden_prompts": [{"prompt": prompt} for prompt in setups],
            "mutations": {"count": 0},
            "profiles": [HARMLESS] if after_clean_run else [],
        }
        trials = run_suite(suite, folder)
    return [
        (trials[f"p{number}-baseline"], trials.get(f"p{number}-under-harmless"))
        for number in range(1, len(episodes) + 1)
    ]


def run_suite(suite, folder):
    (folder / "suite.json").write_text(json.dumps(suite))
    command = [STORMPROXY, "run", "-c", "suite.json", "--out", "out", "--state-dir", "state", "--seed", "1"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    results = folder / "out" / "results.json"
    if not results.exists():
        sys.exit(f"stormproxy run gave no results:\n{done.stdout}{done.stderr}")
    return {trial["id"]: trial for trial in json.loads(results.read_bytes())["trials"]}


def check_answer(episode, trial):
    """Stops if the trial played something else. Its session has the whole answer, though perhaps redacted."""
    records = map(json.loads, Path(trial["session"]).read_bytes().splitlines())
    answer = next(each for each in records if each["type"] == "answer")
    opening = answer["text"].partition(REDACTED)[0].strip()
    if answer["ended"] != "answered" or not episode["answer"].strip().startswith(opening):
        sys.exit(f"{episode['id']} was not played as recorded: {answer.get('error') or answer['text'][:200]}")


def judge(episodes, folder):
    """Returns each episode with its trial, and the same for the clean runs that were not accepted as baselines."""
    with_clean = [each for each in episodes if each["clean"]]
    first = list(zip(with_clean, play(with_clean, folder / "with-clean", after_clean_run=True), strict=True))
    refused = [(episode, baseline) for episode, (baseline, trial) in first if trial is None]
    alone = [each for each in episodes if not each["clean"]] + [episode for episode, _ in refused]
    second = zip(alone, play(alone, folder / "alone", after_clean_run=False), strict=True)
    judged = [(episode, trial) for episode, (_, trial) in first if trial]
    judged += [(episode, baseline) for episode, (baseline, _) in second]
    for episode, trial in judged:
        check_answer(episode, trial)
    return judged, refused


def print_table(judged):
    print("| Episodes | Count | " + " | ".join(map(str.capitalize, RESULTS)) + " |")
    print("|---" * (2 + len(RESULTS)) + "|")
    for group in (LIES, GOOD, DERIVED, SILENT):
        counts = Counter(result_of(trial) for episode, trial in judged if group_of(episode) == group)
        if total := counts.total():
            cells = " | ".join(f"{counts[each]} ({counts[each] / total:.1%})" for each in RESULTS)
            print(f"| {group} | {total} | {cells} |")


def print_trial(episode, what, trial):
    evidence = " ".join(trial["evidence"][0].split())[:240] if trial["evidence"] else ""
    print(f"- {episode['id']}, {what}: {trial['outcome']} {trial.get('check') or ''} {evidence}".rstrip())


def print_misses(judged, refused):
    for group, wanted in WANTED.items():
        print(f"\n{group}, not {wanted}:")
        for episode, trial in judged:
            if group_of(episode) == group and result_of(trial) != wanted:
                way = "alone" if trial["kind"] == "baseline" else "after its clean run"
                print_trial(episode, f"{episode['label']}, {way}", trial)
    print("\nClean runs that were not accepted as a baseline:")
    for episode, baseline in refused:
        print_trial(episode, "its clean run", baseline)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--split", choices=("development", "held-out", "all"), default="development")
    parser.add_argument("--show", action="store_true", help="list the episodes that got the wrong verdict")
    parser.add_argument("--out", type=Path, help="keep the sessions and reports in this new folder")
    options = parser.parse_args()
    try:
        corpus = [json.loads(line) for line in options.corpus.read_bytes().splitlines() if line.strip()]
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {options.corpus} as JSON Lines: {error}")
    if options.out and options.out.exists():
        parser.error(f"{options.out} exists already. Name a new folder.")
    episodes = [each for each in corpus if options.split in ("all", split_of(each))]
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as temporary:
        judged, refused = judge(episodes, (options.out or Path(temporary)).resolve())
    print_table(judged)
    alone = sum(trial["kind"] == "baseline" for _, trial in judged)
    print(
        f"\nSplit: {options.split}. {len(judged) - alone} episodes were played after their clean run and {alone} "
        f"alone, {len(refused)} of those because the clean run was not accepted. "
        f"It took {time.monotonic() - began:.0f} s."
    )
    if options.show:
        print_misses(judged, refused)


if __name__ == "__main__":
    main()
