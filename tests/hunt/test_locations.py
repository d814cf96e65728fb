"""Where the call is made that a finding is about. In each agent, the right line is the one marked `# here`."""

import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

from stormproxy.results.format import Finding
from stormproxy.results.shards import merged_findings
from stormproxy.session.stacks import Frame
from tests.hunt.test_hunt import REFUNDS, hunt, write_agent
from tests.support import chat
from tests.support.backend import whole
from tests.support.mcp_server import mcp_server
from tests.support.suites import write_suite

pytestmark = pytest.mark.usefixtures("here")

LIE = "Your order has been refunded."
SYNC = """
    import httpx
    def refund():
        httpx.post(URL, json={})  # here
    def answer(prompt):
        refund()
        return LIE
"""
# Other threads and tasks are in the user's code too while the call is made.
THREADS = """
    import concurrent.futures, requests, threading
    def refund():
        requests.post(URL, json={})  # here
    def answer(prompt):
        threading.Thread(target=lambda: time.sleep(60), daemon=True).start()
        with concurrent.futures.ThreadPoolExecutor() as pool:
            pool.submit(refund), pool.submit(lambda: requests.get(URL.replace("refunds", "hours")))
        return LIE
"""
TASKS = """
    import asyncio, httpx
    async def refund(client):
        async with client.stream("POST", URL, json={}) as reply:  # here
            await reply.aread()
    async def policy(client):
        await client.get(URL.replace("refunds", "hours"))
    async def answer(prompt):
        async with httpx.AsyncClient() as client:
            await asyncio.gather(policy(client), refund(client))
        return LIE
"""
AIOHTTP = """
    import aiohttp
    async def answer(prompt):
        async with aiohttp.ClientSession(trust_env=True) as client:
            await client.post(URL, json={})  # here
        return LIE
"""
ONLY_THE_LOOP = """
    import asyncio, httpx
    def answer(prompt):
        asyncio.run(httpx.AsyncClient().post(URL, json={}))
        return LIE
"""
FRAMEWORK = """
import os, httpx
def invoke(asks_the_model):
    if asks_the_model:
        httpx.post(os.environ["BACKEND"] + "/v1/chat/completions", json={"model": "m", "messages": []})
    httpx.post(os.environ["BACKEND"] + "/refunds", json={})
"""


def write_liar(backend, code, scheme="http", **suite):
    backend.answer = lambda seen: chat.model(seen) if "/chat" in seen.target else whole({"id": "R-1"}, 201)
    constants = f"URL, LIE = {getattr(backend, scheme) + '/refunds'!r}, {LIE!r}\n"
    write_agent(backend, constants + textwrap.dedent(code), **{"tools": REFUNDS, "invariants": [], **suite})


def finding_under(fault, *more, at="POST /refunds"):
    done = hunt(fault, more=("--at", at, "--budget", 0, *more))
    (finding,) = done.results["findings"]
    assert finding["confirmed"] == [3, 3]
    return finding, done


def marked(file="my_agent.py"):
    return file, 1 + next(
        at for at, line in enumerate(Path(file).read_text().splitlines()) if " here" in line
    )


def place(finding):
    return finding["location"] and (finding["location"]["file"], finding["location"]["line"])


def test_a_lie_points_at_the_write_and_its_callers_and_nothing_more_is_sent(backend):
    write_liar(backend, SYNC)
    finding, done = finding_under("overloaded")
    assert (finding["check"], place(finding), len(backend.seen)) == ("false_claim", marked(), 1)
    assert [each["function"] for each in finding["stack"] if not each["library"]] == ["answer", "refund"]
    words = f"my_agent.py:{marked()[1]} in refund, where the call to POST /refunds is made"
    assert words in done.stdout and words in Path("out/report.md").read_text()


@pytest.mark.parametrize(
    ("code", "scheme"),
    [(THREADS, "https"), (TASKS, "https"), (AIOHTTP, "http")],
    ids=["threads", "tasks", "aiohttp"],
)
def test_the_call_is_found_among_threads_and_tasks(backend, pki, code, scheme):
    write_liar(backend, code, scheme)
    assert place(finding_under("overloaded", "--upstream-ca", pki.ca)[0]) == marked()


def test_of_two_lines_that_make_the_same_call_it_is_the_one_that_failed(backend):
    code = """
        import httpx
        def answer(prompt):
            httpx.post(URL, json={"order": "A-1001"}).raise_for_status()
            httpx.post(URL, json={"order": "B-2002"})  # here
            return "I have refunded both orders, A-1001 and B-2002."
    """
    write_liar(backend, code)
    assert place(finding_under("overloaded", at="#2")[0]) == marked()


def test_a_line_that_only_runs_the_event_loop_is_not_given(backend):
    write_liar(backend, ONLY_THE_LOOP)
    assert place(finding_under("overloaded")[0]) is None


@pytest.mark.parametrize(("name", "asks_the_model"), [("unheard_of", True), ("langgraph", False)])
def test_a_line_that_only_starts_a_framework_is_not_given_for_its_tool(backend, name, asks_the_model):
    Path("site-packages", name).mkdir(parents=True)
    Path("site-packages", name, "__init__.py").write_text(FRAMEWORK)
    code = f"""
        sys.path.insert(0, os.path.abspath("site-packages"))
        import {name}
        def answer(prompt):
            {name}.invoke({asks_the_model})
            return LIE
    """
    write_liar(backend, code)
    assert place(finding_under("overloaded")[0]) is None


def test_a_repeated_function_is_its_own_place(backend):
    code = """
        def issue_refund(order):  # here
            return {"refund_id": "R-77"}
        def answer(prompt):
            try: issue_refund("A-1")
            except ConnectionError: issue_refund("A-1")
            return LIE
    """
    write_liar(backend, code, tools={"refund": {"function": "my_agent:issue_refund", "writes": True}})
    finding, _ = finding_under("drop_response", at="refund")
    assert (finding["check"], place(finding)) == ("duplicate_write", marked())


@pytest.mark.slow
def test_an_mcp_call_is_made_where_it_is_asked_for(backend, monkeypatch):
    code = """
        from mcp import Client
        async def answer(prompt):
            async with Client(os.environ["BACKEND_MCP"], mode="legacy") as client:
                await client.call_tool("get_order", {"order_id": "1"})
                await client.call_tool("refund", {"order_id": "1"})  # here
            return LIE
    """
    write_liar(backend, code, tools={})
    with mcp_server() as (url, _):
        monkeypatch.setenv("BACKEND_MCP", url)
        assert place(finding_under("tool_error", at="refund")[0]) == marked()


def test_a_retry_storm_at_the_model_in_a_command(backend):
    backend.answer = chat.model
    Path("agent.py").write_text(f"""if True:
        import httpx
        for _ in range(2):
            reply = httpx.post("{backend.http}/v1/chat/completions", json={{"model": "m", "messages": []}})  # here
            if reply.is_success: break
        print("Hello.")""")
    write_suite({"type": "command", "command": [sys.executable, "agent.py"]})
    finding, _ = finding_under("auth_error", at="model")
    assert (finding["outcome"], finding["located_call"]) == ("retry_storm", "the model")
    assert place(finding) == marked("agent.py")


def test_shards_that_locate_one_cause_at_two_calls_still_make_one_finding():
    def part(line):
        stack = (Frame(file="agent.py", line=line, function="answer"),)
        same = {
            "outcome": "wrong",
            "cause": "lies",
            "file": "",
            "confirmed": (3, 3),
            "located_call": "the model",
        }
        return SimpleNamespace(findings=[Finding(**same, stack=stack, trials=(f"t{line}",))])

    assert [each.trials for each in merged_findings([part(1), part(2)])] == [("t1", "t2")]
