"""Each kind of agent, driven by the real command."""

import json
import textwrap
from pathlib import Path

import psutil
import pytest

from tests.support import chat
from tests.support.backend import whole
from tests.support.suites import PRELUDE, profile, run_suite

pytestmark = pytest.mark.usefixtures("here")

SHIPPED = [{"type": "contains", "value": "shipped"}]


def python_agent(backend, code, **settings):
    Path("my_agent.py").write_text(PRELUDE + textwrap.dedent(code))
    return {"env": {"BACKEND": backend.http}, **settings}


def test_python_agent_is_imported_once_with_the_proxy_set_and_is_reset(backend):
    code = """
        import asyncio, httpx
        client, state = httpx.AsyncClient(), []
        def reset(): state.clear()
        async def answer(prompt):
            print("noise on standard output")
            state.append(prompt)
            reply = (await client.get(os.environ["BACKEND"])).raise_for_status().json()
            return {"pid": os.getpid(), "asked": len(state), **reply}
    """
    agent = python_agent(
        backend, code, type="python", endpoint="my_agent:answer", reset_function="my_agent:reset"
    )
    done = run_suite(
        agent,
        "--concurrency",
        1,
        invariants=SHIPPED,
        profiles=["api_outage"],
        mutations={"count": 2, "types": ["noise"]},
    )
    answers = [json.loads(trial["answer"]) for trial in done.trials.values() if trial["outcome"] == "passed"]
    assert (len(answers), len({each["pid"] for each in answers}), {each["asked"] for each in answers}) == (
        3,
        1,
        {1},
    )
    assert done.outcomes["p1-under-api_outage"] == "crashed"
    assert "httpx.HTTPStatusError" in done.trials["p1-under-api_outage"]["evidence"][0]
    assert not psutil.pid_exists(answers[0]["pid"])


def test_python_agent_that_hangs_or_exits_is_replaced(backend):
    code = """
        import subprocess
        def answer(prompt):
            if prompt == "hang":
                open("child", "w").write(str(subprocess.Popen(["sleep", "100"]).pid))
                time.sleep(100)
            return os._exit(7) if prompt == "exit" else "fine"
    """
    agent = python_agent(backend, code, module="my_agent.py:answer", timeout="2s")
    done = run_suite(agent, "--concurrency", 1, golden_prompts=["hang", "exit", "hello"])
    assert list(done.outcomes.values()) == ["hung", "crashed", "passed"]
    child = int(Path("child").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("package", ["flakestorm", "stormproxy"])
def test_the_decorator_marks_the_agent(backend, package):
    code = f"""
        from {package} import test_agent
        @test_agent
        async def my_agent(input: str) -> str:
            return call("/orders")
    """
    assert run_suite(python_agent(backend, code, module="my_agent"), invariants=SHIPPED).returncode == 0


def test_langchain_runnable(backend):
    code = """
        from langchain_core.messages import AIMessage
        from langchain_core.runnables import RunnableLambda
        chain = RunnableLambda(lambda given: AIMessage(given["input"] + " It has shipped."))
    """
    done = run_suite(python_agent(backend, code, type="langchain", module="my_agent:chain"))
    assert done.trials["p1-baseline"]["answer"] == "Where is my order A-1001? It has shipped."


def test_agent_that_cannot_be_imported_is_bad_usage(backend):
    done = run_suite(python_agent(backend, "import no_such_thing", module="my_agent:answer"))
    assert (done.returncode, "No module named 'no_such_thing'" in done.stderr) == (2, True)


@pytest.mark.parametrize("stream", [False, True])
def test_openai_agent(backend, stream):
    agent = {
        "type": "openai",
        "endpoint": f"{backend.http}/v1",
        "stream": stream,
        "api_key": "dummy-key-12345",
    }
    done = run_suite(
        agent, "--listen", "127.0.0.1:0", "--control", "127.0.0.1:1", golden_prompts=['Say "hi"\n']
    )
    assert done.trials["p1-baseline"]["answer"] == chat.TEXT
    (seen,) = backend.seen
    assert (seen.target, seen.header("authorization")) == ("/v1/chat/completions", "Bearer dummy-key-12345")
    assert seen.json["messages"] == [{"role": "user", "content": 'Say "hi"\n'}]


def test_reset_endpoint_comes_before_each_trial_and_its_failure_is_not_the_agents(backend):
    backend.answer = lambda seen: whole({"output": "ok"}, 500 if len(backend.seen) > 2 else 200)
    agent = {"endpoint": f"{backend.http}/invoke", "reset_endpoint": f"{backend.http}/reset"}
    done = run_suite(agent, "--listen", "127.0.0.1:0", "--control", "127.0.0.1:1", golden_prompts=["a", "b"])
    assert [seen.target for seen in backend.seen] == ["/reset", "/invoke", "/reset"]
    assert list(done.outcomes.values()) == ["passed", "inconclusive"]


def test_crash_with_a_very_long_message_is_still_a_crash(backend):
    Path("agent.py").write_text("raise ValueError('word ' * 50_000)")
    done = run_suite({"command": "python agent.py"}, profiles=[profile("p", {"fault": "cut"})])
    assert (done.outcomes["p1-baseline"], "ValueError: word" in done.stdout) == ("crashed", True)
