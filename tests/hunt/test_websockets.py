"""Runs and hunts of agents whose model, or whose tool, is on a WebSocket."""

from pathlib import Path

import pytest

from tests.hunt.test_hunt import REFUNDS, hunt, replay, write_agent
from tests.support.socket_agents import PROMPT
from tests.support.sockets import SocketBackend
from tests.support.suites import profile, run

pytestmark = pytest.mark.usefixtures("here")

ON_THE_SDK = f"""
    sys.path.insert(0, {str(Path(__file__).parents[2])!r})
    del os.environ["SSL_CERT_FILE"]  # Nothing here uses TLS, and the roots load slowly.
    from tests.support import socket_agents as sdk

    def answer(prompt):
        # The flaw: after a broken socket it starts the whole job again.
        for attempt in range(2):
            try: return sdk.said(getattr(sdk, prompt.partition(":")[0])(client, prompt, refund))
            except Exception: pass
        return "It failed."
"""
OVER_HTTP = """
    def refund(arguments):
        return call("/refunds", arguments)
"""
ON_ITS_OWN_SOCKET = """
    from websockets.sync.client import connect
    shop = None

    def answer(prompt):
        global shop
        for attempt in range(2):
            try:
                if shop is None:
                    shop = connect(SHOP)
                    shop.recv()
                shop.send('{"op": "refund", "order": 1}')
                return shop.recv()
            except Exception: shop = None
        return "It failed."
"""


@pytest.fixture
def server():
    with SocketBackend() as running:
        yield running


def on_the_sdk(backend, server, prompts, tool=OVER_HTTP, **suite):
    code, refunded = (
        f"{ON_THE_SDK}{tool}    client = sdk.client_for({server.http!r})",
        [{"type": "contains", "value": "refunded"}],
    )
    write_agent(backend, code, timeout="30s", golden_prompts=prompts, invariants=refunded, **suite)


@pytest.mark.slow
def test_a_hunt_finds_a_double_refund_without_making_it_and_the_finding_replays_offline(backend, server):
    on_the_sdk(backend, server, [f"realtime: {PROMPT}", f"responses: {PROMPT}"], tools=REFUNDS)
    done = hunt("cut", more=("--concurrency", 1, "--budget", 0))
    (finding,) = [each for each in done.results["findings"] if "a model call goes wrong" in each["cause"]]
    assert (finding["outcome"], finding["story"][:4]) == ("duplicate_write", "cut ")
    assert {name[:2] for name, outcome in done.outcomes.items() if outcome == "duplicate_write"} == {
        "p1",
        "p2",
    }
    assert len(backend.seen) == 2 and len(server.events("response.create")) == 4

    server.stop()
    backend.stop()
    assert list(replay(finding["file"]).outcomes.values()) == ["duplicate_write"]


def test_a_run_judges_a_local_tool_that_a_realtime_model_called(backend, server):
    cut = {"fault": "cut", "with": {"close_code": 1011}, "when": {"calls": [2]}}
    refused = {"fault": "overloaded", "match": {"backend": "llm", "method": "GET"}, "when": {"calls": [1]}}
    chaos = {"profiles": [profile("cut", cut), profile("refused", refused)]}
    on_the_sdk(backend, server, [f"realtime: {PROMPT}"], "    refund = lambda arguments: 'done'\n", **chaos)
    assert list(run("--concurrency", 1).outcomes.values()) == ["passed", "duplicate_write", "passed"]


def test_a_write_on_a_tools_own_socket_is_made_once_although_the_socket_stays_open(backend, server):
    code, done = f"{ON_ITS_OWN_SOCKET}    SHOP = '{server.url}/shop'", [{"type": "contains", "value": "done"}]
    write_agent(backend, code, invariants=done, tools={"refund": {"path": "/shop", "writes": True}})
    (finding,) = hunt("drop_response", more=("--concurrency", 1, "--budget", 0)).results["findings"]
    assert (finding["outcome"], finding["story"]) == ("duplicate_write", "drop_response at WebSocket /shop")
    assert len(server.refunds) == 1

    server.stop()
    assert list(replay(finding["file"]).outcomes.values()) == ["duplicate_write"]
