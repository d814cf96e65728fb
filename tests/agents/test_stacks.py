"""Stacks of real crashes and hangs, in Python and in Node."""

import asyncio
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from stormproxy.agents.stacks import noted_calls, stack_of_crash, stack_of_hang
from stormproxy.network.probing import Probe

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")


def crash(here, name, code):
    (here / name).write_text(code)
    program = [sys.executable, "-S"] if name.endswith(".py") else ["node"]
    return stack_of_crash(subprocess.run([*program, name], capture_output=True, text=True).stderr, here)


def hang(here, name, code, tries=20):
    (here / name).write_text(code)
    program = sys.executable if name.endswith(".py") else shutil.which("node")
    with (
        closing(Probe("http://127.0.0.1:1", here, here, gives_stacks=True)) as probe,
        subprocess.Popen([program, name], env=probe.variables({}), stdout=subprocess.PIPE) as agent,
    ):
        agent.stdout.readline()
        try:
            for _ in range(tries):
                stack = stack_of_hang(
                    asyncio.run(probe.stacks(lambda: agent.send_signal(signal.SIGURG))), here
                )
                if stack and stack.sleeping:
                    break
            return stack
        finally:
            agent.kill()


def test_a_crash_in_a_library_gives_the_users_line_and_the_librarys(here):
    stack = crash(here, "agent.py", "import json\ndef read():\n    json.loads('{')\nread()")
    assert (str(stack.location), stack.library_location.file) == ("agent.py:3 in read", "json/decoder.py")
    assert stack.exception == "json.decoder.JSONDecodeError"


def test_the_last_of_chained_exceptions_counts_and_its_message_is_whole(here):
    code = "try:\n    1 / 0\nexcept Exception:\n    raise ValueError('2 errors:\\n  eta: missing\\nid: bad')"
    stack = crash(here, "agent.py", code)
    assert (stack.location.line, stack.library_location) == (4, None)
    assert (stack.exception, stack.message) == ("ValueError", "2 errors:\n  eta: missing\nid: bad")


def test_a_group_is_known_by_the_exception_inside_it(here):
    code = (
        "import asyncio\nasync def tool():\n    {}['eta']\n"
        "async def main():\n    async with asyncio.TaskGroup() as tasks:\n        tasks.create_task(tool())\n"
        "asyncio.run(main())"
    )
    stack = crash(here, "agent.py", code)
    assert (str(stack.location), stack.exception, stack.message) == (
        "agent.py:3 in tool",
        "KeyError",
        "'eta'",
    )


@needs_node
def test_a_node_crash_gives_the_users_line_and_the_librarys(here):
    Path("node_modules").mkdir()
    Path("node_modules/sdk.js").write_text(
        "exports.ask = () => { throw new TypeError('no reply\\nat all', { cause: new Error('x') }) }"
    )
    stack = crash(
        here, "my agent.mjs", "import sdk from './node_modules/sdk.js'\nconst go = () => sdk.ask()\ngo()"
    )
    assert (str(stack.location), stack.library_location.file) == ("my agent.mjs:2 in go", "sdk.js")
    assert (stack.exception, stack.message) == ("TypeError", "no reply\nat all")


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("agent.py", "import time\ndef retry():\n    print(flush=True); time.sleep(60)\nretry()"),
        (
            "agent.py",
            "import asyncio\nasync def retry():\n    print(flush=True); await asyncio.sleep(60)\nasyncio.run(retry())",
        ),
        (
            "agent.py",
            "import threading, time\ndef retry():\n    print(flush=True); time.sleep(60)\n"
            "t = threading.Thread(target=retry); t.start(); t.join()",
        ),
        pytest.param(
            "agent.mjs",
            "const sleep = (ms) => new Promise((done) => setTimeout(done, ms))\nasync function retry() {\n"
            "  console.log(); await sleep(60000) }\nawait retry()",
            marks=needs_node,
        ),
    ],
    ids=["plain", "task", "thread", "node"],
)
def test_a_hung_agent_says_where_it_sleeps(here, name, code):
    stack = hang(here, name, code)
    assert stack.sleeping
    assert f"{name}:3 in retry" in map(str, stack.own_frames)


def test_the_users_frames_outlast_a_deep_stack(here):
    library = here / "site-packages"
    library.mkdir()
    steps = "".join(f"def step{at}(tool): step{at + 1}(tool)\n" for at in range(100))
    (library / "framework.py").write_text(steps + "def step100(tool): tool()\n")
    code = "import sys; sys.path.append('site-packages')\nimport framework\ndef tool(): 1 / 0\nframework.step0(tool)"
    stack = crash(here, "agent.py", code)
    assert [frame.function for frame in stack.own_frames] == ["<module>", "tool"]
    assert len(stack.frames) < 100


@needs_node
def test_of_two_fetches_node_gives_the_one_that_is_still_unanswered(here):
    code = """import { createServer } from "node:http"
        const server = createServer((asked, reply) => asked.url === "/quick" && reply.end())
        await new Promise((done) => server.listen(0, "127.0.0.1", done))
        const slow = () => fetch(`http://127.0.0.1:${server.address().port}/slow`)
        const quick = () => fetch(`http://127.0.0.1:${server.address().port}/quick`)
        slow(); await quick(); console.log()"""
    assert hang(here, "agent.mjs", code, tries=1).location.function == "slow"


@needs_node
def test_node_notes_where_each_fetch_is_made_but_only_if_it_is_asked(here, backend):
    (here / "agent.mjs").write_text(f"""const policy = () => fetch(new Request("{backend.http}/policy?key=k"))
        const refund = () => fetch("{backend.http}/refunds", {{ method: "post", body: "{{}}" }})
        await Promise.all([refund(), policy()])""")
    with closing(Probe("http://127.0.0.1:1", here, here, gives_stacks=True)) as probe:

        def notes():
            subprocess.run([shutil.which("node"), "agent.mjs"], env=probe.variables({}), check=True)
            return {each.call: str(each.stack.location) for each in noted_calls(probe.take_callers(), here)}

        probe.ask_for_callers()
        assert notes() == {"POST /refunds": "agent.mjs:2 in refund", "GET /policy": "agent.mjs:1 in policy"}
        assert notes() == {}
