"""The relay and the proxy together, as a client sees them on the pipe."""

import json
import socket
from contextlib import closing
from pathlib import Path

import pytest

from stormproxy.history.endings import ending_of
from stormproxy.network.probing import Probe
from stormproxy.session.records import ExchangeRecord
from tests.support.proxy import STORMPROXY, Proxy, wait_for
from tests.support.stdio import SERVER, Pipe, logged


def relayed(probe, *more):
    variables = probe.variables({})
    return Pipe(
        [*json.loads(variables["STORMPROXY_PROBE"])["relay"], *SERVER, "server.log", *more], variables
    )


def rule(fault, tool="refund", **parameters):
    return {"fault": fault, "with": parameters, "match": {"tool": tool}, "when": {"first": 1}}


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


def test_lines_pass_unchanged_and_calls_are_recorded(proxy, probe):
    def talk(pipe):
        with pipe:
            pipe.send(id="a", method="tools/list")
            lines = [pipe.line()]
            pipe.call(2, "get_order", "é-1")
            return [*lines, pipe.line(), pipe.close(), pipe.process.returncode]

    with proxy.trial() as trial:
        assert talk(relayed(probe)) == talk(Pipe([*SERVER, "server.log"]))
    listing, call = trial.exchanges
    assert listing["handshake"]
    assert (call["request"]["url"], call["tool"], call["writes"]) == (
        "stdio://stdio_server/",
        "get_order",
        False,
    )
    assert call["response"]["reply"]["text"] == "Order é-1 has shipped"


def test_progress_and_concurrent_calls_pass(proxy, probe):
    with proxy.trial() as trial, relayed(probe) as pipe:
        pipe.call(1, "wait", _meta={"progressToken": "p"})
        assert pipe.read()["params"] == {"progressToken": "p", "progress": 1}
        pipe.call(2, "get_order")
        assert {pipe.read()["id"], pipe.read()["id"]} == {1, 2}
    assert [each["tool"] for each in trial.exchanges] == ["wait", "get_order"]


def test_a_cancellation_reaches_the_server(proxy, probe):
    with proxy.trial() as trial, relayed(probe) as pipe:
        pipe.call(1, "wait")
        pipe.read()
        pipe.send(method="notifications/cancelled", params={"requestId": 1})
        assert pipe.read()["id"] == 1
    assert "cancelled" in logged()
    assert trial.exchanges[0]["response"]["end"] == "abandoned"


@pytest.mark.parametrize(("fault", "runs"), [("hang", 0), ("drop_response", 1)])
def test_a_lost_reply_leaves_other_calls_alone(proxy, probe, fault, runs):
    with proxy.trial(rule(fault)) as trial, relayed(probe) as pipe:
        pipe.call(1, "refund")
        wait_for(lambda: logged().count("refund") == runs)
        assert pipe.text_of(2, "get_order") == "Order A-1 has shipped"
        assert pipe.close() == ""
    assert (trial.faults, logged().count("refund")) == ([fault], runs)


def test_an_error_result_and_a_protocol_error_do_not_run_the_tool(proxy, probe):
    with proxy.trial(rule("tool_error"), rule("server_error", "get_order")), relayed(probe) as pipe:
        pipe.call(1, "refund")
        assert pipe.read()["result"]["isError"] is True
        pipe.call(2, "get_order")
        assert pipe.read()["error"]["code"] == -32603
    assert logged() == ["started"]


@pytest.mark.parametrize("fault", ["invalid_json", "truncated_body"])
def test_a_broken_line_ends_before_the_next_reply(proxy, probe, fault):
    with proxy.trial(rule(fault)), relayed(probe) as pipe:
        pipe.call(1, "refund")
        with pytest.raises(json.JSONDecodeError):
            pipe.read()
        assert pipe.text_of(2, "get_order") == "Order A-1 has shipped"


def test_a_stray_log_line_comes_before_the_reply(proxy, probe):
    with proxy.trial(rule("odd_framing")), relayed(probe) as pipe:
        pipe.call(1, "refund")
        assert pipe.line().startswith(b"INFO ")
        assert pipe.read()["id"] == 1


@pytest.mark.parametrize(("phase", "runs"), [("request", 0), ("response", 1)])
def test_server_exit_closes_the_pipe(proxy, probe, phase, runs):
    with proxy.trial(rule("server_exit", phase=phase)), relayed(probe) as pipe:
        pipe.call(1, "refund")
        assert (pipe.line(), pipe.process.wait()) == (b"", 1)
    assert (logged().count("refund"), probe.problems()) == (runs, [])


@pytest.mark.parametrize(("tool", "source"), [("refund", "fault"), ("crash", "backend")])
def test_a_call_that_dies_with_the_server_has_the_same_cause(proxy, probe, tool, source):
    with proxy.trial(rule("server_exit", phase="request")) as trial, relayed(probe) as pipe:
        pipe.call(1, "wait")
        assert pipe.read()["method"] == "notifications/progress"
        pipe.call(2, tool)
        pipe.process.wait()
    endings = [ending_of(ExchangeRecord.model_validate(each)) for each in trial.exchanges]
    assert [(ending.failed, ending.source) for ending in endings] == [(True, source)] * 2


def test_a_real_exit_keeps_its_status_and_is_the_backends_failure(proxy, probe):
    with proxy.trial() as trial, relayed(probe) as pipe:
        pipe.call(1, "crash")
        assert (pipe.line(), pipe.process.wait()) == (b"", 7)
    assert trial.exchanges[0]["backend_error"] == "the MCP server exited"


def test_a_servers_requests_belong_to_its_call_and_can_be_faulted(proxy, probe, backend):
    outage = {"fault": "http_error", "match": {"path": "/refunds"}}
    with proxy.trial(outage) as trial, relayed(probe, backend.https) as pipe:
        assert pipe.text_of(1, "get_order") == "Order A-1 has shipped"
        assert "503" in pipe.text_of(2, "refund")
    read, its_request, write, its_other = sorted(trial.exchanges, key=lambda each: each["id"])
    assert (its_request["parent"], its_other["parent"]) == (read["id"], write["id"])


def test_a_replay_starts_no_server(probe, here, backend):
    with Proxy("--record", "calls.jsonl") as proxy, closing(Probe(proxy.url, here, here)) as own:
        with relayed(own, backend.http) as pipe:
            pipe.text_of(1, "refund")
    Path("server.log").unlink()
    with Proxy("--replay", "calls.jsonl") as proxy, closing(Probe(proxy.url, here, here)) as own:
        with relayed(own, backend.http) as pipe:
            assert pipe.text_of(9, "refund") == "Refunded A-1"
            pipe.call(10, "refund", "B-2")
            assert "replay miss" in pipe.read()["error"]["message"]
    assert logged() == []


def test_if_the_proxy_is_lost_the_waiting_call_goes_straight_to_the_server(here):
    with Proxy("--no-record", "--profile", write_profile(rule("hang"))) as proxy:
        with closing(Probe(proxy.url, here, here)) as own, relayed(own) as pipe:
            pipe.call(1, "refund")
            assert pipe.text_of(2, "get_order")
            proxy.process.kill()
            assert pipe.read()["id"] == 1
            assert pipe.text_of(3, "get_order")
            assert "lost its connection" in own.problems()[0]
    assert logged().count("refund") == 1


@pytest.mark.parametrize("is_held", [False, True])
def test_with_no_proxy_the_server_runs_unless_tools_are_held(here, closed_port, is_held):
    with closing(Probe(f"http://{closed_port}", here, here)) as own:
        if is_held:
            own.hold_tools()
        relayed(own).close()
        assert "could not reach the proxy" in own.problems()[0]
    assert logged() == ([] if is_held else ["started"])


def test_the_stand_in_finds_its_proxy_in_an_ancestors_variables(proxy, here):
    host = f'env -i "{STORMPROXY}" mcp --name Shop -- "$@"; exit $?'
    with proxy.trial(rule("tool_error")) as trial:
        with Pipe(["sh", "-c", host, "sh", *SERVER, "server.log"], proxy.env) as pipe:
            assert "internal error" in pipe.text_of(1, "refund")
    assert (trial.exchanges[0]["request"]["url"], pipe.errors) == ("stdio://shop/", "")


def test_the_stand_in_says_when_there_is_no_proxy(here, closed_port):
    with Pipe([STORMPROXY, "mcp", "--listen", closed_port, "--", *SERVER, "server.log"]) as pipe:
        assert pipe.text_of(1, "refund") == "Refunded A-1"
    assert f"No proxy answers at http://{closed_port}" in pipe.errors
    assert "runs untouched" in pipe.errors


def write_profile(*rules):
    Path("profile.yaml").write_text(json.dumps({"name": "test", "rules": rules}))
    return "profile.yaml"


def test_a_late_commit_reaches_the_server_after_the_client_has_its_error(proxy, probe):
    with proxy.trial(rule("late_commit", timeout=0, delay="10ms")) as trial, relayed(probe) as pipe:
        pipe.call(1, "refund")
        assert pipe.read()["error"]["message"] == "Request timed out"
        wait_for(lambda: "refund" in logged())
        assert pipe.text_of(2, "get_order") == "Order A-1 has shipped"
    assert trial.exchanges[0]["upstream"]["reply"]["text"] == "Refunded A-1"
