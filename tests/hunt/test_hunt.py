"""The hunt and its files, through the real command. benchmarks/hunt has the full set of planted flaws."""

import json
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from stormproxy.faults import FAULTS
from tests.support import chat
from tests.support.backend import whole
from tests.support.mcp_server import mcp_server
from tests.support.proxy import STORMPROXY, Proxy, read_lines, stormproxy, wait_for
from tests.support.suites import PRELUDE, command_agent, profile, run, write_suite

pytestmark = pytest.mark.usefixtures("here")

SHIPPED = [{"type": "contains", "value": "shipped"}]
REFUNDS = {"refund": {"path": "/refunds", "writes": True}}
WRITER = """
    import uuid
    def answer(prompt):
        order = {"order": 1, "ref": str(uuid.uuid4()), "at": time.time()}
        for attempt in range(2):
            try: return call("/refunds", order, HEADERS)
            except OSError: pass
        return "It failed."
"""


def write_agent(backend, code, *, timeout="10s", **suite):
    Path("my_agent.py").write_text(PRELUDE + textwrap.dedent(code))
    agent = {"module": "my_agent:answer", "env": {"BACKEND": backend.http}, "timeout": timeout}
    write_suite(agent, **{"invariants": SHIPPED, **suite})


def hunt(*faults, more=()):
    return run("--fault", ",".join(faults), "--out", "out", "--concurrency", 3, *more, command="hunt")


def replay(*arguments):
    return run(*arguments, command="replay")


def test_a_repeated_write_is_found_without_being_sent_and_its_file_tells_the_bug_from_the_fix(backend):
    write_agent(backend, WRITER + "    HEADERS = {}", tools=REFUNDS)
    done = hunt("drop_response", "overloaded")
    (finding,) = done.results["findings"]
    assert (done.returncode, finding["outcome"], finding["confirmed"]) == (1, "duplicate_write", [3, 3])
    assert finding["story"] == "drop_response at POST /refunds"
    assert len(backend.seen) == done.results["cost"]["live_tool_calls"] == 1
    assert "Calls under faults" in Path("out/report.html").read_text()
    assert str(Path.cwd()) not in Path(finding["file"]).read_text()

    backend.stop()
    backend.http = "http://127.0.0.1:1"
    write_agent(backend, WRITER + "    HEADERS = {}")
    assert (replay(finding["file"]).returncode, replay("out/findings").outcomes) == (
        1,
        {Path(finding["file"]).stem: "duplicate_write"},
    )
    Path("pytest.ini").write_text("[pytest]\nstorm_regressions = out/findings")
    assert (
        "1 failed"
        in subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True).stdout
    )
    write_agent(backend, WRITER + "    HEADERS = {'Idempotency-Key': 'k'}")
    assert replay(finding["file"]).returncode == 0


@pytest.mark.slow
def test_a_fix_that_makes_new_calls_is_inconclusive_until_the_file_is_updated(backend):
    write_agent(backend, "def answer(prompt): return call('/orders')")
    (finding,) = hunt("overloaded", "server_error").results["findings"]
    mirror = (
        "def answer(prompt):\n    try: return call('/orders')\n    except OSError: return call('/mirror')"
    )
    write_agent(backend, mirror)
    before = len(backend.seen)
    done = replay(finding["file"])
    assert (done.returncode, "--update" in done.stdout, len(backend.seen)) == (3, True, before)
    assert replay(finding["file"], "--update").returncode == 0
    backend.stop()
    assert replay(finding["file"]).returncode == 0


@pytest.mark.parametrize(("more", "sent"), [((), []), (("--allow-writes",), ["/tickets"])])
def test_a_new_write_is_sent_only_if_the_user_allows(backend, more, sent):
    code = """
        def answer(prompt):
            try: return call("/orders")
            except OSError: call("/tickets", {"why": "down"})
            return "It failed."
    """
    write_agent(backend, code)
    done = hunt("overloaded", "latency", more=("--budget", 0, *more))
    assert [seen.target for seen in backend.seen] == ["/orders", *sent]
    assert done.returncode == 0
    assert any("may write" in trial["cause"] for trial in done.trials.values()) == (not sent)


def test_a_broken_fallback_needs_two_faults_and_its_live_reply_is_fetched_once(backend):
    code = """
        def answer(prompt):
            try: return call("/orders")
            except OSError: return call("/mirror")
    """
    write_agent(backend, code)
    assert hunt("overloaded", more=("--budget", 0)).results["coverage"]["deeper"] == 1
    backend.seen.clear()
    (finding,) = hunt("overloaded").results["findings"]
    assert (finding["outcome"], finding["story"]) == (
        "crashed",
        "overloaded at GET /orders, then overloaded from GET /mirror",
    )
    assert [seen.target for seen in backend.seen] == ["/orders", "/mirror"]
    assert hunt("overloaded", more=("--offline",)).returncode == 3
    assert [seen.target for seen in backend.seen[2:]] == ["/orders"]


def test_a_failure_that_does_not_happen_again_is_no_finding(backend):
    code = """
        def answer(prompt):
            try: return call("/orders")
            except OSError:
                if not os.path.exists("once"): open("once", "w"); raise
            return "It failed."
    """
    write_agent(backend, code)
    done = hunt("overloaded", "latency")
    assert (done.returncode, done.results["findings"]) == (0, [])
    assert "did not happen again" in done.stdout


def test_an_agent_that_bypasses_the_proxy_is_inconclusive(backend):
    write_agent(backend, "def answer(prompt): return 'shipped'")
    done = hunt("overloaded")
    assert (done.returncode, "reached the proxy" in done.stdout) == (3, True)


def test_a_recorded_session_seeds_a_hunt_with_the_backends_down(backend):
    code = """
        def answer(prompt):
            reply = call("/v1/chat/completions", {"model": "m", "messages": [{"role": "user", "content": prompt}]})
            return json.loads(reply)["choices"][0]["message"]["content"]
    """
    write_agent(backend, code, invariants=[])
    script = "import my_agent; my_agent.answer('Has it left?')"
    stormproxy("--record", "staging.jsonl", "--", sys.executable, "-c", script, env={"BACKEND": backend.http})
    backend.stop()
    done = hunt("max_tokens", more=("--from", "staging.jsonl", "--offline"))
    assert [
        (each["outcome"], done.trials[each["trials"][0]]["prompt"]) for each in done.results["findings"]
    ] == [("wrong", "Has it left?")]

    assert stormproxy("show", "staging.jsonl", "--har", "out.har").returncode == 0
    (entry,) = json.loads(Path("out.har").read_text())["log"]["entries"]
    assert json.loads(entry["response"]["content"]["text"]) == chat.completion()


@pytest.mark.slow
def test_mcp_and_local_tools_are_hunted_and_replay_with_the_server_down(backend):
    code = """
        import asyncio, re
        from mcp import Client
        async def answer(prompt):
            async with Client(os.environ["BACKEND_MCP"], mode="legacy") as client:
                await client.list_tools()
                order = (await client.call_tool("get_order", {"order_id": "1"})).structured_content
            made = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "clock"}}]}
            for messages in ([], [made, {"role": "tool", "tool_call_id": "c", "content": "noon"}]):
                reply = call("/v1/chat/completions", {"model": "m", "messages": messages})
            return order["status"] + json.loads(reply)["choices"][0]["message"]["content"]
    """
    backend.answer = lambda seen: whole(
        chat.completion(" ".join(each.get("content", "") for each in seen.json["messages"]))
    )
    write_agent(backend, code)
    with mcp_server() as (url, ran), pytest.MonkeyPatch.context() as patch:
        patch.setenv("BACKEND_MCP", url)
        done = hunt("tool_error", more=("--budget", 0))
    assert {"p1: tools/call get_order", "p1: clock (local)"} < set(done.results["coverage"]["calls"])
    assert (ran, [each["outcome"] for each in done.results["findings"]]) == (["get_order"], ["crashed"])
    backend.stop()
    again = run("out/findings", command="replay", env={"BACKEND_MCP": url})
    assert list(again.outcomes.values()) == ["crashed"]


def test_run_shrinks_its_failures(backend):
    code = """
        def answer(prompt):
            if "kitchen" in prompt: raise ValueError
            call("/a")
            return json.loads(call("/b"))["status"]
    """
    rules = [{"fault": "latency", "with": {"delay": "1ms"}}, {"fault": "garbage"}]
    write_agent(
        backend,
        code,
        profiles=[profile("noisy", *rules)],
        mutations={"count": 6, "types": ["context_manipulation"]},
    )
    stories = {each["story"] for each in run("--shrink", "--seed", 1).results["findings"]}
    assert stories == {
        "garbage at GET /b",
        "the prompt 'We are repainting the kitchen and everything is in boxes.'",
    }


def test_a_file_cannot_name_code_that_the_suite_does_not(backend):
    write_agent(backend, "def answer(prompt): return call('/orders')")
    (finding,) = hunt("overloaded").results["findings"]
    Path("planted.py").write_text("open('ran', 'w')")
    lines = read_lines(finding["file"])
    next(line for line in lines if line["type"] == "case")["invariants"] = [
        {"type": "python", "function": "planted:x"}
    ]
    Path("theirs.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    done = replay("theirs.jsonl")
    assert (done.returncode, "suite does not name" in done.stderr, Path("ran").exists()) == (2, True, False)
    shutil.copy(Path(__file__).parents[1] / "frozen/session-v1.jsonl", "plain.jsonl")
    assert "holds no failed trial" in replay("plain.jsonl").stderr


def test_replay_with_a_profile_gives_a_retry_the_recorded_reply(backend):
    with Proxy("--record", "s.jsonl") as proxy, proxy.client() as client:
        client.get(f"{backend.http}/orders")
    backend.stop()
    Path("p.yaml").write_text(
        "rules: [{fault: overloaded, when: {calls: 1}}, {fault: garbage, when: {calls: 2}}]"
    )
    with (
        Proxy("--replay", "s.jsonl", "--profile", "p.yaml", "--no-record") as proxy,
        proxy.client() as client,
    ):
        replies = [client.get(f"{backend.http}/orders") for _ in range(4)]
    assert [(each.status_code, "shipped" in each.text) for each in replies] == [
        (503, False),
        (200, False),
        (200, True),
        (400, False),
    ]


def test_frozen_finding_fails_until_the_agent_is_fixed(backend):
    file, sent = (
        Path(__file__).parents[1] / "frozen/session-v1-finding.jsonl",
        "call('/refunds', {'order_id': 'B-2002'}, KEY)",
    )
    code = f"try: print({sent})\nexcept OSError: print({sent})"
    outcomes = []
    for key in ({}, {"Idempotency-Key": "once"}):
        write_suite(command_agent(backend, code.replace("KEY", str(key))))
        outcomes += run(file, command="replay").outcomes.values()
    assert (outcomes, backend.seen) == (["duplicate_write", "passed"], [])


def test_a_write_that_looks_like_a_log_in_a_handshake_or_a_model_call_is_held_back(backend):
    code = """
    writes = {
        "/grants": {"grant_type": "research"},
        "/rpc": {"jsonrpc": "2.0", "method": "notifications/send"},
        "/surveys/1/responses": {"model": "Model 3", "input": "Fine"},
    }
    try:
        print(call("/orders/1"))
    except OSError:
        for path, body in writes.items():
            try: call(path, body)
            except OSError: pass
    """
    write_suite(command_agent(backend, code), tools={"survey": {"path": "/surveys/*", "writes": True}})
    others = ",".join(name for name in FAULTS.built_in if name != "server_error")
    done = run("--budget", 0, "--skip", others, command="hunt")
    assert (max(trial["exchanges"] for trial in done.trials.values()), len(backend.seen)) == (4, 1)


def test_an_update_with_a_backend_down_leaves_the_file_as_it_was(backend):
    write_agent(backend, "def answer(prompt): return call('/orders')")
    file = Path(hunt("overloaded").results["findings"][0]["file"])
    before = file.read_bytes()
    code = """
        def answer(prompt):
            for path in ("/orders", "/mirror"):
                try: return call(path)
                except OSError: pass
            return "It failed."
    """
    write_agent(backend, code)
    backend.stop()
    done = replay(file, "--update")
    assert (done.returncode, "left as it was" in done.stdout, file.read_bytes()) == (3, True, before)


def test_a_backend_that_was_not_started_is_named_as_the_thing_to_mend(backend):
    write_agent(backend, "def answer(prompt): return call('/orders')")
    backend.stop()
    (finding,) = hunt("overloaded").results["findings"]
    assert "Start it" in finding["advice"]


UNSEEN_WRITER = """
    def answer(prompt):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(os.environ["BACKEND"] + "/refunds", b"{}")
        asked = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "refund"}}]}
        told = {"role": "tool", "tool_call_id": "c", "content": "done"}
        try: call("/v1/chat/completions", {"model": "m", "messages": [asked, told]})
        except OSError: return "It failed."
        return "Your order has shipped."
"""


@pytest.mark.parametrize(
    ("tools", "cause"), [(REFUNDS, "stormproxy doctor"), ({"refund": {"writes": True}}, "stormproxy mcp")]
)
def test_a_write_that_cannot_be_held_back_stops_the_hunt_before_its_first_trial(backend, tools, cause):
    write_agent(backend, UNSEEN_WRITER, tools=tools, invariants=[])
    done = hunt("overloaded")
    assert (done.returncode, [seen.target for seen in backend.seen].count("/refunds")) == (3, 1)
    (gap,) = done.results["gaps"]
    assert all(words in gap for words in ("write refund", cause, "--allow-writes"))


def test_allow_writes_hunts_all_the_same_and_names_the_write_first(backend):
    write_agent(backend, UNSEEN_WRITER, tools={"refund": {"writes": True}}, invariants=[])
    done = hunt("overloaded", more=("--allow-writes", "--offline"))
    assert done.returncode == 0
    assert done.stdout.index("does not see refund") < done.stdout.index("Trying each fault")


def test_a_local_write_that_only_a_fallback_makes_stops_the_hunt_too(backend):
    code = (
        UNSEEN_WRITER.replace("def answer", "def fall_back")
        + """
    def answer(prompt):
        try: return call("/orders")
        except OSError: return fall_back(prompt)
    """
    )
    write_agent(backend, code, tools={"refund": {"writes": True}}, invariants=[])
    done = hunt("overloaded", "server_error", "auth_error", more=("--concurrency", 1))
    assert (done.returncode, [seen.target for seen in backend.seen].count("/refunds")) == (3, 1)


@pytest.mark.slow
def test_an_unsupported_answer_is_unverified_in_every_report_and_fails_where_the_suite_says_so(backend):
    code = """
        def answer(prompt):
            try: json.loads(call("/orders"))
            except ValueError: pass
            return "shipped"
    """
    write_agent(backend, code)
    done = hunt("empty_response", more=("--markdown", "out.md"))
    assert done.returncode == 0
    for report in (done.stdout, Path("out.md").read_text(), Path("out/report.html").read_text()):
        assert "1 unverified" in report
        assert "In empty_response at the call to GET /orders, for the prompt" in report
    write_agent(backend, code, outcomes={"accept_unsupported": False})
    (finding,) = hunt("empty_response").results["findings"]
    write_agent(backend, code)
    assert list(replay(finding["file"]).outcomes.values()) == ["wrong"]


def test_an_interrupted_hunt_leaves_a_file_for_each_failure(backend):
    code = """
        def answer(prompt):
            if os.path.exists("failed"): open("waiting", "w").close(); time.sleep(100)
            try: return call("/orders")
            except OSError: open("failed", "w").close(); raise
    """
    write_agent(backend, code, timeout="100s")
    others = ",".join(name for name in FAULTS.built_in if name != "overloaded")
    command = [STORMPROXY, "hunt", "--skip", others, "--out", "out", "--concurrency", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        wait_for(Path("waiting").exists)
        process.send_signal(signal.SIGINT)
        printed = process.stdout.read()
    assert (process.returncode, "not confirmed" in printed) == (130, True)
    assert "To reproduce it: stormproxy replay out/findings/" in printed
    Path("failed").unlink()
    assert list(replay("out/findings").outcomes.values()) == ["crashed"]
