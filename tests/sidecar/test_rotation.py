"""Each session file stands alone after a rotation."""

import asyncio
import socket
from contextlib import AsyncExitStack, contextmanager
from datetime import datetime
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client

from tests.support.backend import whole
from tests.support.mcp_server import mcp_server
from tests.support.proxy import STORMPROXY, Proxy, read_lines, wait_for
from tests.support.stdio import SERVER


@contextmanager
def proxied_by(*arguments):
    with Proxy(*arguments) as proxy, pytest.MonkeyPatch.context() as patch:
        roots = proxy.env["SSL_CERT_FILE"]
        for name, value in proxy.env.items():
            patch.setenv(name, str(Path(roots).with_name("ca.pem")) if value == roots else value)
        yield proxy


async def connect(stack, proxy, streamable, older):
    """A service's clients, which shake hands once."""
    piped = StdioServerParameters(
        command=STORMPROXY, args=["mcp", "--", *SERVER, "server.log"], env=proxy.env
    )
    clients = [
        Client(streamable, read_timeout_seconds=20),
        Client(streamable, mode="legacy", read_timeout_seconds=20),
        Client(sse_client(older), mode="legacy", read_timeout_seconds=20),
        Client(stdio_client(piped), read_timeout_seconds=20),
    ]
    for client in clients:
        await stack.enter_async_context(client)
        assert (await client.list_tools()).tools[0].annotations.read_only_hint
    return clients


async def look_up(clients, order):
    return [(await each.call_tool("get_order", {"order_id": order})).content[0].text for each in clients]


def assert_own_clock(header, exchanges):
    for exchange in exchanges:
        elapsed = datetime.fromisoformat(exchange["time"]) - datetime.fromisoformat(header["time"])
        assert exchange["at"] == pytest.approx(elapsed.total_seconds(), abs=0.25)


def test_a_service_starts_and_works_in_the_replay_of_any_file(here):
    async def live(proxy):
        async with AsyncExitStack() as stack:
            clients = await connect(stack, proxy, streamable, older)
            for order in ("A-1", "A-2"):
                said[order] = await look_up(clients, order)
                await asyncio.sleep(0.5)
                files.append(proxy.control.post("/v1/session").json()["session"])

    async def again(proxy, order):
        async with AsyncExitStack() as stack:
            # A second worker needs the same handshakes.
            await connect(stack, proxy, streamable, older)
            return await look_up(await connect(stack, proxy, streamable, older), order)

    said = {}
    with mcp_server() as (streamable, _), mcp_server(sse=True) as (older, _), proxied_by() as proxy:
        files = [proxy.ready["session"]]
        asyncio.run(live(proxy))

    for path in files:
        header, *exchanges = read_lines(path)
        assert header["replica"] == f"{socket.gethostname()}:{proxy.url.rpartition(':')[2]}"
        assert_own_clock(header, exchanges)
    first, second = (read_lines(path)[1:] for path in files[:2])
    # The streams were still open, so the first file holds only copies of them.
    assert {each["request"]["method"] for each in first if each.get("carried")} == {"GET"}
    assert [each["rpc"] for each in second if not each.get("carried")] == ["tools/call"] * 4

    with proxied_by("--replay", files[1]) as proxy:
        assert asyncio.run(again(proxy, "A-2")) == said["A-2"]
    assert [each["writes"] for each in proxy.exchanges() if each.get("tool")] == [False] * 4


def test_a_budget_bounds_what_is_carried_and_keeps_the_last_good_answer(here, backend):
    def rpc(method, answer, **params):
        backend.answer = answer
        client.post(
            f"{backend.http}/mcp", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        )

    options = ("--state-dir", "state", "--disk-budget", "100kB", "--replica", "blue")
    with Proxy(*options) as proxy, proxy.client() as client:
        for version in ("old", "new"):
            rpc("initialize", whole({"id": 1, "result": {"version": version}}))
        rpc("initialize", whole({}, 503))
        rpc("prompts/list", whole({"id": 1, "result": {"prompts": "many " * 1500}}))
        for number in range(40):
            rpc("tools/call", whole({"id": 1, "result": {"text": "word " * 600}}), name=f"tool{number}")
        wait_for(lambda: len(proxy.events("exchange")) == 44)
        status = proxy.control.get("/v1/status").json()

    header, *exchanges = read_lines(status["session"])
    assert header["replica"] == status["replica"] == "blue"
    assert_own_clock(header, exchanges)
    (carried,) = (each for each in exchanges if each.get("carried"))
    assert carried["id"] == 2 and "new" in carried["response"]["body"]
    assert sum(each.stat().st_size for each in Path("state/sessions").iterdir()) <= 100_000
    (warning,) = proxy.events("warning")
    assert "may not replay alone" in warning["message"]
