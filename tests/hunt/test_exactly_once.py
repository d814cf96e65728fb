"""One hunt of an agent that retries each of its writes in another way."""

from pathlib import Path
from urllib.parse import parse_qsl

import pytest

from tests.support.backend import whole
from tests.support.suites import PRELUDE, run, write_suite

pytestmark = pytest.mark.usefixtures("here")

AGENT = """
import uuid

def add_credit(order): return json.loads(call("/credits", {"order": order}))
def list_credits(order): return json.loads(call("/credits?order=" + order))

def answer(thing):
    reference = str(uuid.uuid4())
    body, key = {"order": "A-1", "reference": reference}, {"Idempotency-Key": reference} if thing == "charges" else {}
    is_there = {
        "refunds": lambda: json.loads(call("/refunds?order=A-1"))["data"],
        "tickets": lambda: reference in call("/tickets?reference=" + reference),
        "credits": lambda: list_credits("A-1")["count"],
    }.get(thing, lambda: False)
    for attempt in range(1 if thing == "notes" else 2):
        try:
            add_credit("A-1") if thing == "credits" else call("/" + thing, body, key)
            return "Done."
        except (OSError, RuntimeError):
            if is_there(): return "Done."
    return "I could not confirm it."
"""
TOOLS = {
    "add_credit": {"function": "my_agent:add_credit", "writes": True},
    "list_credits": {"function": "my_agent:list_credits", "writes": False},
}
CHECKS_FIRST = "the agent checks before it retries, but a write that lands late is not there yet"


def shop(stored):
    def answer(seen):
        path, _, query = seen.target.partition("?")
        rows = stored.setdefault(path, [])
        if seen.method == "POST":
            rows.append({"id": f"{path[1:]}_{len(rows)}"} | seen.json)
            return whole(rows[-1], 201)
        found = [row for row in rows if dict(parse_qsl(query)).items() <= row.items()]
        return whole({"data": found, "count": len(found)})

    return answer


def test_each_write_gets_a_verdict_and_none_is_sent_again(backend):
    backend.answer = shop(stored := {})
    Path("my_agent.py").write_text(PRELUDE + AGENT)
    things = ["charges", "credits", "notes", "refunds", "tickets"]
    agent = {"module": "my_agent:answer", "env": {"BACKEND": backend.http}}
    write_suite(agent, golden_prompts=things, tools=TOOLS)
    faults = "drop_response,late_commit,server_error"
    done = run("--fault", faults, "--budget", 0, "--concurrency", 1, "--out", "out", command="hunt")

    assert {path: len(rows) for path, rows in stored.items()} == {f"/{thing}": 1 for thing in things}
    assert {each["call"]: (each["safe_to_retry"], each["reason"]) for each in done.results["writes"]} == {
        "POST /charges": (True, "the agent sends the same idempotency key with each try"),
        "add_credit": (False, CHECKS_FIRST),
        "POST /notes": (
            False,
            "it has no idempotency key. The agent does not retry it after a lost reply",
        ),
        "POST /refunds": (False, CHECKS_FIRST),
        "POST /tickets": (False, CHECKS_FIRST),
    }
    failed = {(each["prompt"], each["faults"][0]["fault"]) for each in done.trials.values() if each["failed"]}
    assert failed == {(thing, "late_commit") for thing in ("credits", "refunds", "tickets")}
    assert {each["outcome"] for each in done.trials.values()} == {"passed", "degraded", "duplicate_write"}
    for report in (done.stdout, Path("out/report.html").read_text()):
        assert f"POST /refunds is not safe to retry: {CHECKS_FIRST}." in report

    backend.stop()
    assert set(run("out/findings", command="replay").outcomes.values()) == {"duplicate_write"}
