"""A hunt of an agent that uses MCP's older transport."""

from pathlib import Path

import pytest

from stormproxy.faults import FAULTS
from tests.support.mcp_server import mcp_server
from tests.support.suites import run, write_suite

AGENT = """
import logging, os
from mcp import Client
from mcp.client.sse import sse_client

logging.disable()

async def answer(prompt):
    for _ in range(2):
        async with Client(sse_client(os.environ["SHOP"]), mode="legacy") as client:
            await client.list_tools()
            try:
                return (await client.call_tool("refund", {"order_id": "A-1"})).content[0].text
            except Exception:
                pass
    return "It failed."
"""


@pytest.mark.slow
def test_a_double_refund_is_found_without_being_made_and_replays_offline(here):
    Path("my_agent.py").write_text(AGENT)
    others = ",".join(name for name in FAULTS if name != "drop_response")
    with mcp_server(sse=True) as (url, ran):
        write_suite({"module": "my_agent:answer", "env": {"SHOP": url}})
        done = run("--skip", others, "--budget", 0, "--concurrency", 1, "--out", "out", command="hunt")

    (finding,) = done.results["findings"]
    assert (finding["outcome"], finding["story"]) == ("duplicate_write", "drop_response at tools/call refund")
    assert ran == ["refund"]

    write_suite({"module": "my_agent:answer", "env": {"SHOP": "http://127.0.0.1:1/sse"}})
    assert list(run("out/findings", command="replay").outcomes.values()) == ["duplicate_write"]
