"""The official Python client, unchanged, with the probe in its process."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters

from stormproxy.probe import hooks
from tests.support.proxy import read_lines, stormproxy
from tests.support.stdio import SERVER, logged

FROZEN = Path(__file__).parents[1] / "frozen"
OFFICIAL_SERVER = """
from mcp.server import MCPServer

server = MCPServer("shop")

@server.tool()
def refund(order_id: str) -> str:
    return f"Refunded {order_id}"

server.run()
"""
AGENT = """
import asyncio, sys
from mcp import Client, StdioServerParameters

async def main():
    async with Client(StdioServerParameters(command=sys.executable, args=["shop.py"])) as client:
        for _ in range(2):
            print((await client.call_tool("refund", {"order_id": "A-1"})).content[0].text)

asyncio.run(main())
"""


def refund(command=(*SERVER, "server.log")):
    async def call():
        async with Client(StdioServerParameters(command=command[0], args=list(command[1:]))) as client:
            try:
                return await client.call_tool("refund", {"order_id": "A-1"})
            except Exception as error:
                return error

    return asyncio.run(call())


def test_an_agent_that_stormproxy_starts_is_faulted_and_replays_without_its_server(here):
    Path("shop.py").write_text(OFFICIAL_SERVER)
    Path("agent.py").write_text(AGENT)
    Path("once.yaml").write_text("{name: once, rules: [{fault: tool_error, when: {first: 1}}]}")
    live = stormproxy("--profile", "once.yaml", "--record", "s.jsonl", "--", sys.executable, "agent.py")
    assert live.stdout == "The tool failed with an internal error.\nRefunded A-1\n", live.stderr
    assert {each["request"]["url"] for each in read_lines("s.jsonl")[1:]} == {"stdio://shop/"}
    Path("shop.py").unlink()
    assert stormproxy("--replay", "s.jsonl", "--", sys.executable, "agent.py").stdout == live.stdout


@pytest.mark.parametrize(
    ("fault", "said"), [("server_exit", "Connection closed"), ("overloaded", "Service Unavailable")]
)
def test_the_client_raises_its_own_exception(proxy, probe, fault, said):
    hooks.install(probe.variables({}))
    with proxy.trial({"fault": fault}):
        error = refund()
    assert type(error).__module__.startswith("mcp.")
    assert said in str(error)
    assert "refund" not in logged()


def test_other_subprocesses_and_missing_commands_are_untouched(proxy, probe):
    hooks.install(probe.variables({}))

    async def parent_of_a_child():
        async with await anyio.open_process(["sh", "-c", "echo $PPID"]) as child:
            return int(await child.stdout.receive())

    assert asyncio.run(parent_of_a_child()) == os.getpid()
    with pytest.raises(FileNotFoundError):
        refund(["no-such-server"])


def test_an_existing_sitecustomize_still_runs(probe, here):
    Path("sitecustomize.py").write_text("print('theirs')")
    code = (
        "import sitecustomize, sys; print(sitecustomize.__file__, '_stormproxy_probe.hooks' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], env=probe.variables({"PYTHONPATH": str(here)}), capture_output=True
    )
    assert (done.stdout.decode().split(), done.stderr) == (
        ["theirs", f"{here}/sitecustomize.py", "True"],
        b"",
    )


@pytest.mark.parametrize("options", [("--no-probe",), ("--replay", FROZEN / "session-v1.jsonl")])
def test_no_probe_is_given_on_request_or_to_replay_a_session_that_had_none(here, options):
    show = ("sh", "-c", 'echo "$PYTHONPATH|$NODE_OPTIONS|$STORMPROXY_PROBE"')
    done = stormproxy(*options, "--", *show, env={"PYTHONPATH": "a", "NODE_OPTIONS": ""})
    assert done.stdout == "a||\n"
