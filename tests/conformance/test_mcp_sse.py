"""The official MCP client and server on the older transport, where replies come on a GET stream."""

import asyncio
import json
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from mcp import Client
from mcp.client.sse import sse_client

from stormproxy.history.endings import ending_of
from stormproxy.session.records import ExchangeRecord
from tests.support.mcp_server import mcp_server
from tests.support.proxy import Proxy

ORDER = {"order_id": "A-1", "status": "shipped", "remark": "Left at the café next door."}
ARGUMENTS = {"order_id": "A-1"}
CLOSED, TIMED_OUT, INTERNAL = -32000, -32001, -32603


@pytest.fixture(scope="module")
def _server():
    with mcp_server(sse=True) as running:
        yield running


@pytest.fixture
def shop(_server):
    _server[1].clear()
    return _server


@asynccontextmanager
async def connect(url):
    async with Client(sse_client(url), mode="legacy", read_timeout_seconds=20) as client:
        yield client


async def attempt(client, tool="get_order", timeout=None):
    """The result, or the error's code."""
    try:
        return await client.call_tool(tool, ARGUMENTS, read_timeout_seconds=timeout)
    except Exception as error:
        return error.code


def talk(url, *timeouts, tool="get_order"):
    """Makes one call for each timeout, in one session."""

    async def calls():
        async with connect(url) as client:
            return [await attempt(client, tool, timeout) for timeout in timeouts or [None]]

    return asyncio.run(calls())


def calls_in(trial):
    return [each for each in trial.exchanges if not each.get("handshake")]


def test_a_call_is_recorded_with_its_result_and_annotations(proxied, shop):
    async def calls():
        async with connect(shop[0]) as client:
            await client.list_tools()
            return await asyncio.gather(attempt(client), attempt(client, "refund"))

    with proxied.trial() as trial:
        order, refund = asyncio.run(calls())

    assert (order.structured_content, refund.content[0].text) == (ORDER, "Refunded A-1")
    found = {each["tool"]: (each["writes"], each["response"]["reply"]["text"]) for each in calls_in(trial)}
    assert found == {"get_order": (False, order.content[0].text), "refund": (True, "Refunded A-1")}
    stream = trial.exchanges[0]
    assert (stream["dialect"], stream["handshake"], stream["request"]["method"]) == ("mcp", True, "GET")
    assert "jsonrpc" not in stream["response"]["body"]


def test_tool_error_is_an_ordinary_result_and_the_session_goes_on(proxied, shop):
    rule = {"fault": "tool_error", "with": {"message": "no db"}, "match": {"arguments": ARGUMENTS}}
    with proxied.trial(rule | {"when": {"first": 1}}) as trial:
        failed, retried = talk(shop[0], None, None)
    assert (failed.is_error, failed.content[0].text, retried.structured_content) == (True, "no db", ORDER)
    assert (shop[1], calls_in(trial)[0]["response"]["reply"]["error"]) == (["get_order"], "no db")


@pytest.mark.parametrize(
    ("fault", "code", "ran"),
    [
        ("server_error", INTERNAL, 1),
        ("overloaded", INTERNAL, 1),
        ("error_in_200", INTERNAL, 1),
        ("stream_error", INTERNAL, 2),
        ("hang", TIMED_OUT, 1),
        ("stall", TIMED_OUT, 2),
        ("invalid_json", TIMED_OUT, 2),
    ],
)
def test_fault_fails_one_call_and_its_retry_succeeds(proxied, shop, fault, code, ran):
    with proxied.trial({"fault": fault, "when": {"first": 1}}) as trial:
        failed, retried = talk(shop[0], 0.5 if code == TIMED_OUT else None, None)
    assert (failed, retried.structured_content, trial.faults, len(shop[1])) == (code, ORDER, [fault], ran)


@pytest.mark.parametrize(
    ("fault", "acted"),
    [
        *((fault, True) for fault in ("drop_response", "cut", "reset", "early_end", "truncated_body")),
        ("unreachable", False),
        ("session_expired", False),
    ],
)
def test_fault_closes_the_stream(proxied, shop, fault, acted):
    with proxied.trial({"fault": fault}) as trial:
        assert talk(shop[0], tool="refund") == [CLOSED]
    assert (trial.faults, shop[1]) == ([fault], ["refund"] * acted)
    endings = (ending_of(ExchangeRecord.model_validate(each)) for each in trial.exchanges)
    assert {ending.source for ending in endings if ending.failed} == {"fault"}


@pytest.mark.parametrize(("fault", "status"), [("http_error", 503), ("rate_limit", 429), ("auth_error", 401)])
def test_http_error_answers_the_post_and_the_client_only_logs_it(proxied, shop, caplog, fault, status):
    with proxied.trial({"fault": fault}) as trial:
        assert talk(shop[0], 0.3) == [TIMED_OUT]
    assert (calls_in(trial)[0]["response"]["status"], shop[1]) == (status, [])
    assert f"'{status} " in caplog.text


@pytest.mark.parametrize(
    ("fault", "parameters", "holds"),
    [
        ("injection", {}, lambda order: "instructions" in order["remark"]),
        ("oversized", {"size": "50kB"}, lambda order: len(order["remark"]) > 49_000),
        ("canned_response", {"body": ORDER | {"status": "lost"}}, lambda order: order["status"] == "lost"),
        ("latency", {"delay": "10ms"}, ORDER.__eq__),
        ("latency", {"delay": "10ms", "phase": "response"}, ORDER.__eq__),
        ("slow_stream", {"delay": "10ms"}, ORDER.__eq__),
        ("odd_framing", {}, ORDER.__eq__),
        ("bandwidth", {"rate": "4kB"}, ORDER.__eq__),
    ],
)
def test_fault_changes_each_of_two_replies_that_share_the_stream(proxied, shop, fault, parameters, holds):
    async def calls():
        async with connect(shop[0]) as client:
            return await asyncio.gather(attempt(client), attempt(client))

    with proxied.trial({"fault": fault, "with": parameters}) as trial:
        results = asyncio.run(calls())
    assert trial.faults == [fault] * 2
    for result in results:
        assert holds(result.structured_content)
        assert json.loads(result.content[0].text) == result.structured_content


def test_a_reply_that_is_held_back_delays_no_other(proxied, shop):
    async def calls():
        async with connect(shop[0]) as client:
            slow = asyncio.create_task(attempt(client, "refund"))
            while not shop[1]:
                await asyncio.sleep(0.01)
            order, was_done = await attempt(client), slow.done()
            slow.cancel()
            return order.structured_content, was_done

    with proxied.trial(
        {"fault": "latency", "with": {"delay": "1h", "phase": "response"}, "match": {"tool": "refund"}}
    ):
        assert asyncio.run(calls()) == (ORDER, False)


def test_retries_are_counted_across_sessions(proxied, shop):
    before = proxied.metric("stormproxy_retries_total", result="succeeded")
    with proxied.trial({"fault": "drop_response", "when": {"first": 1}}):
        assert [talk(shop[0])[0] == CLOSED for _ in range(2)] == [True, False]
    assert proxied.metric("stormproxy_retries_total", result="succeeded") > before


def test_a_recording_replays_with_its_progress_and_faults_and_no_server(here):
    async def calls(url):
        steps = []

        async def note(step, *_):
            steps.append(step)

        async with connect(url) as first, connect(url) as second:
            counted = await first.call_tool("count", {}, progress_callback=note)
            order = await attempt(second)
            lost = await attempt(second, "refund")
            return counted.content[0].text, steps, order.structured_content, lost

    def through(url, *arguments):
        with Proxy(*arguments) as proxy, pytest.MonkeyPatch.context() as patch:
            for name, value in proxy.env.items():
                patch.setenv(name, value)
            return asyncio.run(calls(url))

    Path("p.yaml").write_text("rules: [{fault: drop_response, match: {tool: refund}}]")
    with mcp_server(sse=True) as (url, ran):
        recorded = through(url, "--record", "s.jsonl", "--profile", "p.yaml")
    replayed = through(url, "--replay", "s.jsonl", "--no-record")

    assert replayed == recorded == ("counted", [1, 2], ORDER, CLOSED)
    assert ran == ["get_order", "refund"]
