"""Runs the README's commands as they are written, against the demo's stand-ins, with the stormproxy on PATH."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from stormproxy.network.addresses import free_port

HERE = Path(__file__).absolute().parent
README = (HERE.parent.parent / "README.md").read_text()
SUITE = """\
agent: {type: command, command: [python, agent.py]}
golden_prompts: ["Where is my order A-1001?"]
invariants: [{type: contains, value: shipped}]
profiles: [api_outage, degraded_llm]
"""
# .ci/run has its own steps for these.
untried = {
    line.partition("#")[0].strip()
    for block in re.findall(r"```sh\n(.*?)```", README, re.DOTALL)
    for line in block.splitlines()
} - {"make demo", "make test", "pip install /path/to/stormproxy"}


def shown(command):
    if command not in README:
        sys.exit(f"The README no longer shows `{command}`. Bring {Path(__file__).name} up to date.")
    untried.discard(command)
    print(f"$ {command}", flush=True)
    return command


def run(command, status, words, **variables):
    done = subprocess.run(
        ["bash", "-c", shown(command)],
        env=os.environ | variables,
        input="",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    if done.returncode != status or words not in done.stdout:
        sys.exit(f"{done.stdout}\nExpected status {status} and '{words}'; the status was {done.returncode}.")


@contextmanager
def serving(command, last_words, **variables):
    """Gives the variables that it prints before those words."""
    with subprocess.Popen(
        shlex.split(command), env=os.environ | variables, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            lines = []
            while not (lines and last_words in lines[-1]):
                lines.append(process.stdout.readline() or sys.exit(f"`{command}` ended."))
            yield dict(shlex.split(line)[1].split("=", 1) for line in lines if "export " in line)
        finally:
            process.terminate()
            process.communicate()


def newest(pattern):
    return max(Path().glob(pattern), key=lambda path: path.stat().st_mtime_ns)


def check():
    shutil.copy(HERE / "agent.py", ".")
    ports = {f"STORMPROXY_{name}": f"127.0.0.1:{free_port()}" for name in ("LISTEN", "CONTROL")}
    with serving("stormproxy demo --backends", "UPSTREAM_CA") as backends:
        os.environ |= backends
        run("stormproxy --profile api_outage -- python agent.py", 1, "1 fault delivered")
        shutil.copy(newest("stormproxy/sessions/*.jsonl"), "SESSION.jsonl")
        with serving("stormproxy", "NODE_USE_ENV_PROXY", **ports):
            # No user is at work, so the stage can deliver no fault.
            Path("PLAN").write_text("stages: [{for: 1s, profile: api_outage}]")
            run("stormproxy gameday PLAN", 3, "tested nothing", **ports)
        shutil.copytree("stormproxy/sessions", "SESSIONS")
        run("stormproxy audit SESSIONS/", 3, "last words")
        # No proxy is at these ports now, so no command finds one of the developer's.
        hunt = 'stormproxy hunt --prompt "Where is my order A-1001?" -- python agent.py'
        run(hunt, 1, "crash", STORMPROXY_BUDGET="5", **ports)
        shutil.copytree(newest("stormproxy-runs/*"), "FOLDER")
        with serving(shown("stormproxy ui FOLDER"), "http://127.0.0.1:"):
            pass
        run("stormproxy init", 0, "stormproxy.yaml")
        Path("stormproxy.yaml").write_text(SUITE)
        run("stormproxy run", 1, "crash", **ports)
    shutil.copy(min(Path().glob("**/findings/*crashed*.jsonl")), "FINDING.jsonl")
    run("stormproxy --replay SESSION.jsonl -- python agent.py", 1, "(replayed)")
    run("stormproxy replay FINDING.jsonl", 1, "crash", **ports)
    if untried:
        sys.exit(f"These commands of the README were not tried: {sorted(untried)}")


if __name__ == "__main__":
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or "STORMPROXY" in name]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ |= {"XDG_STATE_HOME": folder, "STORMPROXY_SEED": "1"}
        check()
