"""What a team needs in order to gate merges on a hunt, through the real command."""

import json
import sys
from pathlib import Path

import pytest
import yaml

from tests.hunt.test_hunt import hunt, replay, write_agent
from tests.support import chat
from tests.support.backend import whole
from tests.support.proxy import stormproxy
from tests.support.suites import PRELUDE, run

pytestmark = pytest.mark.usefixtures("here")

TWO_BUGS = """
    def order():
        try: return call("/orders")
        except OSError: return 1 / 0
    def answer(prompt):
        try: return order() + call("/stock")
        except OSError: return {}["fallback"]
"""
LEAKS = """
    failures = []
    def answer(prompt):
        if len(failures) > 1 and time.time() < failures[-1] + COOLDOWN: return "Sorry, I could not do that."
        try: return call("/orders")
        except OSError: failures.append(time.time())
        return "Sorry, I could not do that."
"""
TELLS_THE_MODEL = """
    def answer(prompt):
        messages = [{"role": "user", "content": prompt}]
        ask = lambda: json.loads(call("/v1/chat/completions", {"model": "m", "messages": messages}))["choices"][0]
        messages.append(ask()["message"])
        try: result = call("/orders/A-1001")
        except OSError as error:
            if "401" in str(error): raise
            result = f"Error: {error}"
        messages.append({"role": "tool", "tool_call_id": "call_1", "content": result})
        return ask()["message"]["content"]
"""
ASKS_AFTER_EACH_TOOL = """
    def answer(prompt):
        messages = [{"role": "user", "content": prompt}]
        for order in ("A-1001", "A-1002"):
            messages.append({"role": "user", "content": call("/orders/" + order)})
            call("/v1/chat/completions", {"model": "m", "messages": messages})
        return "It has shipped."
"""
ERRORS = ("overloaded", "server_error", "rate_limit", "gateway_html", "auth_error")


def model_that_reads_errors(seen):
    if "/chat/" not in seen.target:
        return chat.model_and_tool(seen)
    last = seen.json["messages"][-1]
    text = "Sorry, I could not look that up." if "Error" in last["content"] else "It has shipped."
    return whole(chat.completion(text, tool=last["role"] == "user"))


@pytest.mark.slow
def test_shards_find_each_bug_with_its_place_and_an_accepted_one_fails_nothing(backend):
    accept = [
        {"check": "crash", "location": "in order", "reason": "Known."},
        {"check": "hang", "reason": "Gone."},
    ]
    write_agent(backend, TWO_BUGS, outcomes={"accept": accept})
    for index in (1, 2):
        run(
            "--fault",
            ",".join(ERRORS),
            "--budget",
            0,
            "--shard",
            f"{index}/2",
            "--out",
            index,
            command="hunt",
        )
    done = stormproxy("report", 1, 2, "--json", "all.json")
    merged = json.loads(Path("all.json").read_text())
    (finding,), (accepted,) = merged["findings"], merged["accepted"]
    line = Path("my_agent.py").read_text().splitlines()[finding["location"]["line"] - 1]
    assert (finding["location"]["file"], '["fallback"]' in line) == ("my_agent.py", True)
    assert (len(finding["trials"]), len(accepted["trials"]), accepted["reason"]) == (5, 5, "Known.")
    assert merged["coverage"]["singles_tried"] == 10
    assert "Nothing matched {check: hang}" in done.stdout


@pytest.mark.parametrize(("cooldown", "checks"), [(999, ["stays_broken"]), (2, [])])
@pytest.mark.slow
def test_an_agent_that_stays_broken_is_found_and_a_circuit_breaker_is_not(backend, cooldown, checks):
    write_agent(backend, f"{LEAKS}    COOLDOWN = {cooldown}", timeout="2s")
    done = hunt(*ERRORS[:3], more=("--budget", 0, "--concurrency", 1))
    assert ([each["check"] for each in done.results["findings"]], done.returncode) == (checks, len(checks))
    if checks:
        assert replay("out/findings").returncode == 1


@pytest.mark.parametrize(
    ("more", "live_calls", "alike"), [((), 3, 3), (("--exhaustive", "--max-live-tokens", 90), 4, 0)]
)
def test_the_model_is_spared_and_a_bug_in_the_code_is_still_found(backend, more, live_calls, alike):
    backend.answer = model_that_reads_errors
    write_agent(backend, TELLS_THE_MODEL)
    done = hunt(*ERRORS, more=("--at", "orders", "--budget", 0, "--concurrency", 1, *more))
    assert [each["story"] for each in done.results["findings"]] == ["auth_error at GET /orders/A-1001"]
    assert sum("/chat/" in seen.target for seen in backend.seen) == live_calls
    assert (done.results["coverage"]["alike"], done.results["coverage"]["beyond_tokens"]) == (
        alike,
        2 * bool(more),
    )


def test_a_swollen_result_is_sent_to_the_model_once_and_where_it_costs_least(backend):
    backend.answer = chat.model_and_tool
    write_agent(backend, ASKS_AFTER_EACH_TOOL)
    done = hunt("injection", "oversized", more=("--budget", 0, "--concurrency", 1))
    (swollen,) = [seen.json["messages"] for seen in backend.seen if len(seen.body) > 50_000]
    assert [len(each["content"]) > 50_000 for each in swollen] == [False, False, True]
    assert (done.results["coverage"]["alike"], done.results["coverage"]["singles_tried"]) == (1, 4)


def test_a_plan_needs_no_suite_tries_no_fault_and_leaves_a_suite_to_keep(backend):
    Path("agent.py").write_text(PRELUDE + "print(call('/orders/1/refunds', {'why': sys.argv[1]}))")
    command = ("--", sys.executable, "-S", "agent.py", "{prompt}")
    done = run(
        "--plan",
        "--prompt",
        "Refund it.",
        "--out",
        "out",
        *command,
        command="hunt",
        env={"BACKEND": backend.http},
    )
    (planned,) = done.results["plan"]["calls"]
    assert (done.returncode, planned["writes"], list(done.trials)) == (0, True, ["p1-baseline"])
    assert [seen.json for seen in backend.seen] == [{"why": "Refund it."}]
    assert "cp out/stormproxy.yaml ." in done.stdout
    (tool,) = yaml.safe_load(Path("out/stormproxy.yaml").read_text())["tools"].values()
    assert tool == {"method": "POST", "path": "/orders/*/refunds", "writes": True}
