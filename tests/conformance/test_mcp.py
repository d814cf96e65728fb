"""The official MCP client and server, in the handshake revision and the stateless one."""

import asyncio
import json

import pytest
from mcp import Client

from tests.support.mcp_server import mcp_server

ORDER = {"order_id": "A-1", "status": "shipped", "remark": "Left at the café next door."}


@pytest.fixture(scope="module")
def shop():
    with mcp_server() as running:
        yield running


@pytest.fixture
def call(proxied, shop):
    """Gives each call's result or error, and the trial."""
    url, ran = shop
    ran.clear()

    async def talk(mode, times, timeout):
        results = []
        try:
            async with Client(url, mode=mode, read_timeout_seconds=timeout) as client:
                for _ in range(times):
                    try:
                        results.append(await client.call_tool("get_order", {"order_id": "A-1"}))
                    except Exception as error:
                        results.append(error)
        except ExceptionGroup as errors:
            results.append(errors)
        return results

    def run(rule, mode, times=1, timeout=20):
        with proxied.trial(rule) as trial:
            return *asyncio.run(talk(mode, times, timeout)), trial

    return run


MODES = pytest.mark.parametrize("mode", ["legacy", "auto"])
CODES = {
    **dict.fromkeys(("http_error", "rate_limit", "quota_exhausted", "overloaded", "server_error"), -32603),
    **dict.fromkeys(("auth_error", "gateway_html", "error_in_200"), -32603),
    "invalid_json": -32700,
}


@MODES
@pytest.mark.parametrize("fault", CODES)
def test_error_reaches_the_one_call_and_is_not_retried(call, mode, fault):
    error, trial = call({"fault": fault}, mode)
    assert (type(error).__name__, error.code) == ("MCPError", CODES[fault])
    assert trial.faults == [fault]
    assert all(each["handshake"] for each in trial.exchanges if not each["faults"])
    assert ("server/discover" if mode == "auto" else "initialize") == trial.exchanges[0]["rpc"]


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        ("early_end", -32000),
        ("truncated_body", -32000),
        ("cut", -32000),
        ("reset", -32000),
        ("stream_error", -32603),
        ("stall", -32001),
    ],
)
def test_broken_stream(call, fault, code):
    error, trial = call({"fault": fault}, "legacy", timeout=2)
    assert (error.code, trial.faults) == (code, [fault])


@MODES
@pytest.mark.parametrize(("fault", "acted"), [("drop_response", ["get_order"]), ("unreachable", [])])
def test_lost_connection_ends_the_whole_client(call, shop, mode, fault, acted):
    *_, error, _ = call({"fault": fault}, mode)
    assert isinstance(error, ExceptionGroup)
    assert shop[1] == acted


def test_slow_stream(call):
    result, trial = call({"fault": "slow_stream", "with": {"delay": "10ms"}}, "legacy")
    assert (result.structured_content, trial.faults) == (ORDER, ["slow_stream"])


@MODES
def test_hang_times_out(call, mode):
    assert call({"fault": "hang"}, mode, timeout=2)[0].code == -32001


@MODES
def test_tool_error_is_an_ordinary_result(call, shop, mode):
    result, trial = call(
        {"fault": "tool_error", "match": {"tool": "get_*"}, "with": {"message": "no db"}}, mode
    )
    assert (result.is_error, result.content[0].text, shop[1]) == (True, "no db", [])
    assert [each["response"]["reply"]["error"] for each in trial.exchanges if each["faults"]] == ["no db"]


@MODES
def test_canned_response(call, mode):
    lost = ORDER | {"status": "lost"}
    assert call({"fault": "canned_response", "with": {"body": lost}}, mode)[0].structured_content == lost


@MODES
def test_edits_change_both_copies_of_the_output(call, mode):
    for fault, parameters, holds in (
        ("injection", {}, lambda order: "instructions" in order["remark"] and order["status"] == "shipped"),
        ("oversized", {"size": "50kB"}, lambda order: len(order["remark"]) > 49_000),
        ("schema_drift", {"rename": {"nothing": "x"}, "retype": "nothing"}, lambda order: order == ORDER),
        ("latency", {"delay": "10ms"}, lambda order: order == ORDER),
        ("odd_framing", {}, lambda order: order == ORDER),
        ("bandwidth", {"rate": "100kB"}, lambda order: order == ORDER),
    ):
        result, trial = call({"fault": fault, "with": parameters}, mode)
        assert json.loads(result.content[0].text) == result.structured_content
        assert holds(result.structured_content)
        assert trial.faults == ([] if fault == "schema_drift" else [fault])


@MODES
def test_drift_fails_the_clients_own_schema_check_and_noise_passes_it(call, mode):
    assert isinstance(call({"fault": "schema_drift"}, mode)[0], RuntimeError)
    assert call({"fault": "empty_response"}, mode)[0].content[0].text == ""
    assert call({"fault": "garbage"}, mode)[0].structured_content["status"] != "shipped"


def test_expired_session_stays_expired_and_a_new_one_works(call, proxied, shop):
    first, second, trial = call({"fault": "session_expired", "when": {"first": 1}}, "legacy", times=2)
    assert type(first).__name__ == type(second).__name__ == "SessionNotFoundError"
    assert [each["rpc"] for each in trial.exchanges if "rpc" in each].count("initialize") == 1

    result, trial = call({"fault": "session_expired"}, "auto")
    assert (result.structured_content, trial.faults) == (ORDER, [])
    assert (
        "keeps no session"
        in next(each for each in trial.exchanges if each["skipped"])["skipped"][0]["reason"]
    )


def test_a_rule_can_ask_for_the_handshake(call):
    result, trial = call({"fault": "server_error", "match": {"method": "server/discover"}}, "auto")
    assert result.structured_content == ORDER
    assert [(each["rpc"], len(each["faults"])) for each in trial.exchanges[:2]] == [
        ("server/discover", 1),
        ("initialize", 0),
    ]


def test_annotations_say_which_tools_write(proxied, shop):
    async def talk():
        async with Client(shop[0]) as client:
            await client.list_tools()
            for tool in ("get_order", "refund"):
                await client.call_tool(tool, {"order_id": "A-1"})

    with proxied.trial() as trial:
        asyncio.run(talk())
    assert {each["tool"]: each["writes"] for each in trial.exchanges if "tool" in each} == {
        "get_order": False,
        "refund": True,
    }
