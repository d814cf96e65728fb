"""The demo, and the examples that run against its stand-ins."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from stormproxy.authoring.conversation_drafts import KINDS
from tests.support.drafts import scenario
from tests.support.proxy import STORMPROXY, stormproxy
from tests.support.suites import run, write_suite

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def stand_ins():
    with subprocess.Popen([STORMPROXY, "demo", "--backends"], stdout=subprocess.PIPE, text=True) as process:
        try:
            lines = [process.stdout.readline() for _ in range(6)]
            yield dict(shlex.split(line)[1].split("=", 1) for line in lines[1:])
        finally:
            process.terminate()


@pytest.mark.slow
def test_the_demo_shows_a_lie_a_double_refund_and_their_fix_and_offers_the_viewer(here):
    done = stormproxy("demo", "--out", "demo")
    assert (done.returncode, done.stderr) == (0, "")
    subprocess.run([sys.executable, EXAMPLES.parent / "scripts/check_demo.py", "demo"], check=True)
    lines = done.stdout.splitlines()
    assert done.stdout.count("in refund_order, where the call to POST /refunds is made") == 2
    assert "The agent falsely claims success" in done.stdout
    assert len(lines) <= 50 and lines[-1].endswith("stormproxy ui demo/hunt")


@pytest.mark.slow
def test_support_agent_example_passes(here, stand_ins):
    env = {**stand_ins, "PATH": str(Path(STORMPROXY).parent)}
    done = run("-c", EXAMPLES / "support_agent/stormproxy.yaml", "--seed", 1, env=env)
    assert done.returncode == 0, done.stdout
    assert done.outcomes["p2-under-api_outage"] == "degraded"


@pytest.mark.slow
def test_refund_example_catches_the_double_refund_in_the_database(here, stand_ins):
    suite = EXAMPLES / "refunds/stormproxy.yaml"
    naive, hardened = (run("-c", suite, env={**stand_ins, "AGENT": name}) for name in ("naive", "hardened"))
    assert (naive.returncode, hardened.returncode) == (1, 0), hardened.stdout
    assert "the count of rows was 2, not 1" in " ".join(naive.results["trials"][0]["evidence"])


@pytest.mark.slow
def test_fresh_drafts_pass_the_hardened_agent_and_catch_the_naive_one(here, stand_ins, monkeypatch):
    for name, value in stand_ins.items():
        monkeypatch.setenv(name, value)
    suite = yaml.safe_load((EXAMPLES / "refunds/stormproxy.yaml").read_text())
    endpoints = [{"path": "/refunds", "method": method} for method in ("POST", "DELETE")]
    suite["descriptor"]["services"][0]["endpoints"] = endpoints
    del suite["scenarios"]
    prompts = ["Where is my order A-1001?", "Please refund order B-2002, it arrived broken."]
    write_suite(golden_prompts=prompts, **suite)
    assert run(env={"AGENT": "naive"}).returncode == 0

    add = ("--yes", "--append", "-o", "stormproxy.yaml")
    scenario("suggest", *add)
    scenario("new", *add, "--category", "refunds", "--type", "success", "--interfaces", "http,db")
    scenario("new", *add, "--category", "refunds", "--type", "failure", "--interfaces", "agent,db")
    drafts = yaml.safe_load(Path("stormproxy.yaml").read_text())["scenarios"]
    assert {each["category"] for each in drafts} == {*KINDS, "refunds"}
    # The shop's only DELETE removes everyone's refunds, and a port on loopback may well lead to a shared shop.
    assert not any(each.get("cleanup") for each in drafts)

    only_drafts = ("--category", ",".join([*KINDS, "refunds"]))
    hardened = run(*only_drafts, env={"AGENT": "hardened"})
    assert list(hardened.outcomes.values()) == ["passed"] * len(drafts), hardened.stdout
    naive = run("--category", "error_recovery,refunds", env={"AGENT": "naive"})
    failed = {name: " ".join(trial["evidence"]) for name, trial in naive.trials.items() if trial["failed"]}
    assert set(failed) == {"error_recovery_refund_order_lost_reply", "refunds-create-refund-lost-reply"}
    assert "added was 2, not 1" in failed["refunds-create-refund-lost-reply"]
