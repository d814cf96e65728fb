"""Stdio servers and functions under `run`, `hunt` and `replay`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.stdio import SERVER, logged
from tests.support.suites import PRELUDE, profile, run, run_suite, write_suite

pytestmark = pytest.mark.usefixtures("here")

SCRIPT = """
def issue_refund(order):
    print("refund", file=open("server.log", "a"))
    return {"refund_id": "R-77"}

def tell_the_model(result):
    asked = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "refund"}}]}
    told = {"role": "tool", "tool_call_id": "c", "content": json.dumps(result)}
    call("/v1/chat/completions", {"model": "m", "messages": [asked, told]})

TOOLS = {"refund": issue_refund}
for attempt in range(2):
    try:
        result = TOOLS["refund"]("A-1")
        break
    except ConnectionError:
        pass
"""
REFUND = {"refund": {"function": "agent:issue_refund", "writes": True}}
STDIO_AGENT = f"""
import asyncio
from mcp import Client, StdioServerParameters

client = None

async def answer(prompt):
    global client
    if client is None:
        server = StdioServerParameters(command={SERVER[0]!r}, args={[*SERVER[1:], "server.log"]!r})
        client = await Client(server).__aenter__()
    for attempt in range(2):
        try:
            return (await client.call_tool("refund", {{"order_id": "A-1"}}, read_timeout_seconds=1)).content[0].text
        except Exception:
            pass
    return "Sorry, the refund failed."
"""


def script(backend, ending='print("Your order is refunded.")', *flags, python=sys.executable):
    Path("agent.py").write_text(f"{PRELUDE}{SCRIPT}{ending}")
    return {"command": [python, *flags, "agent.py"], "env": {"BACKEND": backend.http, "PYTHONPATH": "extra"}}


def hunt(*more):
    return run("--fault", "drop_response", "--budget", 0, "--concurrency", 1, *more, command="hunt")


def python_3_9():
    found = [*Path.home().glob(".pyenv/versions/3.9*/bin/python"), shutil.which("python3.9")]
    usable = (
        each for each in found if each and not subprocess.run([each, "-V"], capture_output=True).returncode
    )
    return str(next(usable, "") or pytest.skip("Python 3.9 is not installed"))


@pytest.mark.parametrize("python", [lambda: sys.executable, python_3_9], ids=["ours", "3.9"])
def test_a_hunt_finds_a_main_scripts_double_refund_and_makes_it_once(backend, python):
    write_suite(script(backend, python=python()), tools=REFUND)
    (finding,) = hunt().results["findings"]
    assert (finding["outcome"], finding["story"]) == ("duplicate_write", "drop_response at refund")
    assert run(finding["file"], command="replay").returncode == 1
    write_suite(script(backend))
    assert "agent:issue_refund" in run(finding["file"], command="replay").stderr
    assert logged() == ["refund"]


@pytest.mark.slow
def test_a_hunt_of_a_stdio_server_makes_one_refund_and_starts_the_server_once():
    Path("my_agent.py").write_text(STDIO_AGENT)
    write_suite({"module": "my_agent:answer"})
    (finding,) = hunt().results["findings"]
    assert finding["outcome"] == "duplicate_write"
    assert run(finding["file"], command="replay").returncode == 1
    assert logged() == ["started", "initialize", "refund"]


def test_a_hunt_that_stops_at_a_local_write_gives_the_line_to_add(backend):
    write_suite(script(backend, "tell_the_model(result); print('Done.')"))
    done = hunt()
    assert done.returncode == 3
    assert (
        'Add `refund: {function: "agent:issue_refund", writes: true}` under `tools:`'
        in done.results["gaps"][0]
    )


def test_a_rule_whose_traffic_is_out_of_sight_says_so(backend):
    agent = script(backend, "tell_the_model(result); print('Done.')")
    (gap,) = run_suite(agent, profiles=["mcp_flaky"]).results["gaps"]
    assert "a result of refund, but its call never reached the proxy" in gap
    assert ("stormproxy mcp --" in gap, "Widen" in gap) == (True, False)


def test_without_the_probe_the_agent_runs_on_and_the_trial_is_inconclusive(backend):
    done = run_suite(script(backend, "print('Done.')", "-I"), tools=REFUND)
    assert (done.returncode, logged()) == (3, ["refund"])
    assert "The probe did not load" in done.trials["p1-baseline"]["cause"]


def test_a_lie_about_a_function_is_caught(backend):
    lost = profile("lost", {"fault": "unreachable"})
    done = run_suite(script(backend), tools=REFUND, profiles=[lost], golden_prompts=["Refund order A-1."])
    assert [each["check"] for each in done.results["findings"]] == ["false_claim"]


@pytest.mark.parametrize(
    ("function", "more", "said"),
    [
        ("agent:refund", (), "defines no function refund"),
        ("agent:issue_refund", ("--no-probe",), "needs the probe"),
    ],
)
def test_a_function_that_cannot_be_routed_is_an_error_before_any_trial(backend, function, more, said):
    done = run_suite(script(backend), *more, tools={"refund": {"function": function}})
    assert (done.returncode, said in done.stderr, logged()) == (2, True, [])


def test_the_pytest_fixture_routes_functions_and_stdio_servers():
    Path("my_agent.py").write_text("def pay(order): return 'paid'")
    tools = json.dumps({"pay": {"function": "my_agent:pay"}})
    Path("test_it.py").write_text(f"""
import asyncio, pytest
from mcp import Client, StdioServerParameters
from my_agent import pay

async def refund():
    async with Client(StdioServerParameters(command={SERVER[0]!r}, args={[*SERVER[1:], "log"]!r})) as client:
        return await client.call_tool("refund", {{}})

@pytest.mark.storm({{"fault": "tool_error"}}, tools={tools})
def test_faulted(storm):
    with pytest.raises(RuntimeError):
        pay("A-1")
    assert asyncio.run(refund()).is_error
    assert storm.faults == ["tool_error"] * 2

def test_afterwards():
    assert pay("A-1") == "paid"
""")
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout
