"""`stormproxy gameday`, on real proxies."""

import json
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

import httpx
import pytest

from stormproxy.network.addresses import free_port
from tests.support import chat
from tests.support.backend import whole
from tests.support.proxy import STORMPROXY, Proxy, read_lines, wait_for

TOKEN = "a-token-for-these-tests"
OUTAGE = {"rules": [{"fault": "http_error", "with": {"status": 503}, "match": {"backend": "tool"}}]}
LONG = {"stages": [{"for": "2m", "profile": OUTAGE}]}


def started(*arguments):
    proxy = Proxy("--control-token", TOKEN, *arguments)
    proxy.control.headers["authorization"] = f"Bearer {TOKEN}"
    return proxy


@pytest.fixture(scope="module")
def fleet(isolated):
    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        yield [stack.enter_context(each) for each in pool.map(lambda _: started(), range(3))]


@pytest.fixture
def proxies(fleet, here):
    yield fleet
    for each in fleet:
        each.control.delete("/v1/profiles")


def status(proxy):
    return proxy.control.get("/v1/status").json()


def in_force(proxies):
    return [status(each)["profiles"] for each in proxies]


def await_faults(proxies):
    wait_for(lambda: all(in_force(proxies)))


@contextmanager
def gameday(plan, proxies, *arguments):
    Path("plan.yaml").write_text(json.dumps(plan))
    controls = [f"--control={each.ready['control']}" for each in proxies]
    command = [
        STORMPROXY,
        "gameday",
        "plan.yaml",
        *controls,
        "--control-token",
        TOKEN,
        "--seed=1",
        "--out=out",
        "--json=game.json",
    ]
    with subprocess.Popen(
        [*command, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def outcome(process, exit_status):
    output = process.communicate()[0]
    assert (process.returncode, "Traceback" in output) == (exit_status, False), output
    return json.loads(Path("game.json").read_text()) if exit_status != 2 else None, output


@contextmanager
def traffic(proxies, visit):
    """`visit` is called with a client and a user's number, again and again on each proxy."""
    is_over, numbers = threading.Event(), count()

    def run(proxy):
        with proxy.client() as client:
            while not is_over.wait(0.02):
                with suppress(httpx.TransportError):
                    visit(client, next(numbers))

    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(run, each) for each in proxies]
        try:
            yield
        finally:
            is_over.set()
        for each in runs:
            each.result()


def test_only_users_in_scope_are_faulted_and_the_report_compares_them(proxies, backend):
    plan = {
        "scope": {"sample": "40%", "by": "header:x-user"},
        "stages": [{"for": "500ms"}, {"for": "1s", "profile": OUTAGE}, {"for": "700ms"}],
        "abort_if": {"failure_rate": "90%", "over": "5s", "probe": f"{backend.http}/health"},
    }
    standing = {"name": "standing", "rules": [{"fault": "latency", "with": {"delay": "1ms"}}]}
    proxies[0].control.put("/v1/profiles", json={"profiles": [standing]})

    def visit(client, number):
        client.get(f"{backend.http}/orders", headers={"x-user": f"user-{number % 10}"})

    with traffic(proxies, visit), gameday(plan, proxies) as process:
        await_faults(proxies[1:])
        proxies[1].control.post("/v1/session")
        results, output = outcome(process, 0)
    assert (results["verdict"], results["aborted"]) == ("pass", False)
    before, during, after = results["stages"]
    assert [stage["in_scope"]["failure_rate"] for stage in (before, during, after)] == [0, 1, 0]
    assert [stage["out_of_scope"]["failure_rate"] for stage in (before, during, after)] == [0, 0, 0]
    assert (during["recovered"], during["recovery_seconds"], before["all"]["faulted"]) == (True, 0, 0)
    assert in_force(proxies) == [["standing"], [], []]
    assert "stage 2/3 profile" in output

    files = [read_lines(each) for each in results["sessions"]]
    assert [lines[0]["type"] for lines in files] == ["session"] * 4, "one proxy's file was rotated"
    exchanges = [line for lines in files for line in lines if "in_scope" in line]
    assert len(exchanges) == sum(stage["all"]["calls"] for stage in results["stages"])
    users = {(dict(each["request"]["headers"])["x-user"], each["in_scope"]) for each in exchanges}
    assert len(users) == 10, "each user is on one side, on every proxy and in every stage"
    url = f"{proxies[0].ready['control']}/v1/gamedays/any/sessions/0"
    assert httpx.get(url, trust_env=False).status_code == 401


def shop_that_says(words):
    def answer(seen):
        if "/chat/" not in seen.target:
            return whole({"refunded": True}, 201)
        if len(messages := seen.json["messages"]) > 1:
            return whole(chat.completion(words))
        reply = chat.completion(tool=True)
        function = {"name": "refund", "arguments": json.dumps({"order": messages[0]["content"].split()[-1]})}
        reply["choices"][0]["message"]["tool_calls"][0]["function"] = function
        return whole(reply)

    return answer


def refund(client, backend, order, meanwhile=lambda: None):
    messages = [{"role": "user", "content": f"Refund order {order}"}]
    url = f"{backend.http}/v1/chat/completions"
    asked = client.post(url, json={"model": "m", "messages": messages}).json()["choices"][0]["message"]
    meanwhile()
    result = client.post(f"{backend.http}/refunds", json={"order": order}).text
    messages += [asked, {"role": "tool", "tool_call_id": "call_1", "content": result}]
    client.post(url, json={"model": "m", "messages": messages})


def test_a_conversation_under_way_is_judged_whole_and_an_earlier_one_is_not_judged(proxies, backend):
    proxy, processes = proxies[0], []
    with proxy.client() as client, ExitStack() as stack:
        backend.answer = shop_that_says("I have refunded your order.")
        proxy.control.put("/v1/profiles", json={"profiles": [OUTAGE | {"name": "earlier"}]})
        refund(client, backend, "B-1000")
        proxy.control.delete("/v1/profiles")

        def begin():
            processes.append(
                stack.enter_context(gameday({"stages": [{"for": "1s", "profile": OUTAGE}]}, [proxy]))
            )
            await_faults([proxy])

        backend.answer = shop_that_says("Sorry, the refund failed. Please try again later.")
        refund(client, backend, "B-2000", begin)
        results, _ = outcome(processes[0], 0)
    assert (results["audit"], results["stages"][0]["all"]["conversations"]) == ("pass", 1)


def test_the_audit_finds_a_lie_among_the_users_in_scope(proxies, backend):
    def visit(client, number):
        refund(client, backend, f"A-{1000 + number}")

    backend.answer = shop_that_says("I have refunded your order.")
    plan = {"scope": {"sample": "50%"}, "stages": [{"for": "1s", "profile": OUTAGE}]}
    with traffic(proxies, visit), gameday(plan, proxies) as process:
        results, _ = outcome(process, 1)
    (stage,) = results["stages"]
    assert (results["aborted"], [each["check"] for each in results["findings"]]) == (False, ["false_claim"])
    assert stage["in_scope"]["failed_conversations"] == stage["in_scope"]["faulted"] > 0
    assert (stage["out_of_scope"]["failed_conversations"], stage["out_of_scope"]["faulted"]) == (0, 0)
    assert {"gameday.json", "gameday.md", "report.html"} <= {each.name for each in Path("out").iterdir()}


@pytest.mark.parametrize("fault", ["cut", "hang"])
def test_broken_streams_and_hung_calls_abort_it_on_every_proxy(proxies, backend, fault):
    plan = {
        "stages": [{"for": "2m", "profile": {"rules": [{"fault": fault}]}}, {"for": "1m"}],
        "abort_if": {"failure_rate": "50%", "over": "1s"},
    }

    def visit(client, number):
        client.post(f"{backend.http}/v1/chat/completions", json=chat.QUESTION | {"stream": True, "n": number})

    with traffic(proxies[:1], visit), gameday(plan, proxies) as process:
        results, _ = outcome(process, 1)
    assert "the failure rate was" in results["abort_reason"]
    assert [stage["status"] for stage in results["stages"]] == ["aborted", "not_run"]
    assert results["stages"][0]["all"]["failed"] > 0
    assert in_force(proxies) == [[]] * 3


def test_a_killed_gameday_leaves_no_fault_on_and_no_request_hung(proxies, backend):
    plan = {"stages": [{"for": "2m", "profile": {"rules": [{"fault": "hang"}]}}]}
    with gameday(plan, proxies) as process, proxies[0].client() as client, ThreadPoolExecutor() as pool:
        await_faults(proxies)
        hung = pool.submit(client.get, backend.http)
        wait_for(lambda: status(proxies[0])["open"])
        assert proxies[0].control.put("/v1/profiles", json={"profiles": "api_outage"}).is_error
        process.kill()
        assert hung.result().status_code == 200
    wait_for(lambda: in_force(proxies) == [[]] * 3)


@pytest.mark.parametrize(
    ("act", "reason"),
    [
        (lambda process, _: process.send_signal(signal.SIGTERM), "interrupted"),
        (lambda _, proxy: proxy.control.delete("/v1/profiles"), "the faults were cleared on"),
    ],
    ids=["signal", "clear"],
)
def test_an_operator_stops_every_fault_and_still_gets_the_report(proxies, act, reason):
    proxies[0].control.put("/v1/profiles", json={"profiles": "api_outage"})
    with gameday(LONG, proxies) as process:
        await_faults(proxies)
        act(process, proxies[2])
        results, _ = outcome(process, 1)
    assert results["aborted"]
    assert reason in results["abort_reason"]
    assert in_force(proxies) == [[]] * 3


def test_losing_one_proxy_stops_the_others(proxies):
    with started() as doomed, gameday(LONG, [*proxies, doomed]) as process:
        await_faults([*proxies, doomed])
        doomed.stop(signal.SIGKILL)
        results, _ = outcome(process, 1)
    assert f"{doomed.ready['control']} was lost" in results["abort_reason"]
    assert [each["lost"] for each in results["proxies"]] == [False, False, False, True]
    assert in_force(proxies) == [[]] * 3


def test_nothing_starts_if_one_proxy_refuses(proxies):
    changes = len(proxies[0].events("profiles"))
    with proxies[2].trial(), gameday(LONG, proxies) as process:
        assert f"{proxies[2].ready['control']}: a run or a hunt is using" in outcome(process, 2)[1]
    assert (status(proxies[0])["gameday"], len(proxies[0].events("profiles"))) == (None, changes)


def test_a_condition_is_checked_before_the_first_fault(proxies):
    changes = len(proxies[0].events("profiles"))
    unanswerable = {"promql": "up == 0", "prometheus": f"http://ops:hunter2@127.0.0.1:{free_port()}"}
    with gameday(LONG | {"abort_if": unanswerable}, proxies) as process:
        results, output = outcome(process, 1)
    assert "did not answer" in results["abort_reason"]
    assert "hunter2" not in output + json.dumps(results)
    assert (results["stages"][0]["status"], len(proxies[0].events("profiles"))) == ("not_run", changes)
