"""Functions that are routed through the proxy, in the test's own process."""

import asyncio
import json
import threading
import urllib.request
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from stormproxy.network.probing import Probe
from stormproxy.probe import hooks
from tests.support import shop_functions as shop
from tests.support.proxy import Proxy

NAMES = ("refund", "get_order", "post", "fetch", "connect")


def route(probe):
    file = str(Path(shop.__file__).resolve())
    probe.route({name: {"module": shop.__name__, "file": file, "qualname": name} for name in NAMES})
    hooks.install(probe.variables({}))
    shop.ran.clear()


@pytest.fixture(autouse=True)
def routed(probe):
    route(probe)


def test_with_no_fault_the_caller_gets_what_the_function_gave(proxy, probe):
    with proxy.trial() as trial:
        assert shop.refund("A-1", reason="late") == shop.Receipt("A-1", 18)
        assert asyncio.run(shop.get_order("A-1"))["status"] == "shipped"
        with pytest.raises(shop.NoSuchOrder) as raised:
            shop.refund("none")
    assert raised.traceback[-1].name == "refund"
    first, _, failed = trial.exchanges
    assert first["request"]["url"] == "function://agent/refund"
    assert json.loads(first["request"]["body"]) == {"order_id": "A-1", "amount": 18, "reason": "late"}
    assert failed["response"]["reply"]["error"] == "NoSuchOrder: There is no order none."
    assert probe.problems() == []


@pytest.mark.parametrize(
    ("fault", "exception", "ran"),
    [
        ("tool_error", RuntimeError, []),
        ("auth_error", PermissionError, []),
        ("unreachable", ConnectionError, []),
        ("drop_response", ConnectionError, ["refund", "get_order"]),
    ],
)
def test_a_fault_raises_before_or_after_the_body(proxy, fault, exception, ran):
    with proxy.trial({"fault": fault, "match": {"dialect": "function"}}):
        with pytest.raises(exception):
            shop.refund("A-1")
        with pytest.raises(exception):
            asyncio.run(shop.get_order("A-1"))
    assert shop.ran == ran


def test_a_changed_result_keeps_its_types(proxy):
    rules = {"fault": "injection", "match": {"tool": "refund"}}, {"fault": "schema_drift"}
    with proxy.trial(*rules):
        receipt, order = shop.refund("A-1"), asyncio.run(shop.get_order("A-1"))
    assert (type(receipt), receipt.amount) == (shop.Receipt, 18)
    assert "instructions" in receipt.note
    assert "status" not in order


def test_faults_of_the_wire_do_not_apply(proxy):
    with proxy.trial({"fault": "invalid_json"}, {"fault": "gateway_html"}) as trial:
        assert shop.refund("A-1").amount == 18
    assert len(trial.exchanges[0]["skipped"]) == 2


def test_a_hung_call_holds_up_no_other_task_and_can_be_cancelled(proxy, probe):
    async def both():
        hung = asyncio.create_task(shop.get_order("hangs"))
        await asyncio.wait([hung], timeout=0.2)
        answered = await shop.get_order("A-1")
        return answered["order_id"], hung.cancel()

    with proxy.trial({"fault": "hang", "match": {"arguments": {"order_id": "hangs"}}}) as trial:
        assert asyncio.run(both()) == ("A-1", True)
    assert sorted(each["response"]["end"] for each in trial.exchanges) == ["abandoned", "complete"]
    assert (shop.ran, probe.problems()) == (["get_order"], [])


def test_a_functions_requests_belong_to_it_and_those_beside_it_do_not(proxied, backend):
    def other_tool():
        beside = threading.Thread(target=urllib.request.urlopen, args=(f"{backend.http}/beside",))
        beside.start()
        beside.join()

    async def on_one_connection():
        async with httpx.AsyncClient() as client:
            await client.get(f"{backend.https}/before")
            await shop.fetch(client, f"{backend.https}/inside")
            await client.get(f"{backend.https}/after")

    urllib.request.install_opener(urllib.request.build_opener())
    with proxied.trial() as trial:
        shop.post(f"{backend.https}/refunds", other_tool)
        asyncio.run(on_one_connection())
    urllib.request.install_opener(None)
    names = {each["id"]: each["request"]["url"].rpartition("/")[2] for each in trial.exchanges}
    parents = {names[each["id"]]: names[each["parent"]] for each in trial.exchanges if "parent" in each}
    assert (parents, len(names)) == ({"refunds": "post", "inside": "fetch"}, 7)


def test_a_replay_returns_and_raises_what_was_recorded_and_runs_no_body(here):
    with Proxy("--record", "calls.jsonl") as proxy, closing(Probe(proxy.url, here, here)) as own:
        route(own)
        receipt = shop.refund("A-1", "18.50")
        with pytest.raises(shop.NoSuchOrder):
            shop.refund("none")
        assert list(shop.connect()) == []
    assert "connect: the function's result cannot be recorded, because it returned an object" in proxy.output
    with Proxy("--replay", "calls.jsonl") as proxy, closing(Probe(proxy.url, here, here)) as own:
        route(own)
        assert shop.refund("A-1", "18.50") == receipt
        with pytest.raises(shop.NoSuchOrder, check=lambda error: error.order_id == "none"):
            shop.refund("none")
        with pytest.raises(RuntimeError, match="cannot be recorded"):
            shop.connect()
        assert shop.ran == []
        proxy.stop()
        assert shop.refund("A-1").amount == 18
        assert "could not route a call of refund" in own.problems()[0]
        own.hold_tools()
        with pytest.raises(ConnectionError):
            shop.refund("A-1")
        assert shop.ran == ["refund"]
