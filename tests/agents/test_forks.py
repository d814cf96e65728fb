"""A forked agent must see what one with an ordinary start sees. Each test runs real processes."""

import asyncio
import json
import sys
import textwrap
from contextlib import asynccontextmanager
from pathlib import Path

import psutil
import pytest

from stormproxy.agents.forks import ForkServer, Launch
from stormproxy.agents.process import Process
from stormproxy.network.probing import Probe
from tests.probe.test_suites import python_3_9
from tests.support.forks import LIBRARIES, write_library
from tests.support.proxy import wait_for

pytestmark = [
    pytest.mark.usefixtures("here"),
    pytest.mark.skipif(sys.platform != "linux", reason="Agents are forked only on Linux"),
]

SCRIPT = (sys.executable, "agent.py", "{prompt}")


class Starter:
    def __init__(self, command, environment, server):
        self.command, self.environment, self.server = command, environment, server

    async def start(self, *, forked=True):
        command = [word.replace("{prompt}", "a prompt") for word in self.command]
        variables = self.environment | {"LANE": "2"}
        return await Process.start(
            command, Path(), variables, b"input", forks=self.server if forked else None
        )

    async def run(self, *, forked=True):
        process = await self.start(forked=forked)
        try:
            return await process.wait(), process.output(), process.log()
        finally:
            await process.close()


@asynccontextmanager
async def starter(code, command=SCRIPT):
    Path("agent.py").write_text(textwrap.dedent(code))
    probe = Probe("http://127.0.0.1:1", Path("roots"), Path())
    environment = {"LANE": "1", "PYTHONPATH": str(LIBRARIES.absolute())}
    environment |= probe.variables(environment)
    server = await ForkServer.start(Launch(command, Path(), environment), ["LANE"], 60)
    try:
        yield Starter(command, environment, server)
    finally:
        if server:
            await server.close()
        probe.close()


def outputs(code, command=SCRIPT, count=1):
    async def main():
        async with starter(code, command) as agent:
            results = [await agent.run() for _ in range(count)]
        assert [(status, log) for status, _, log in results] == [(0, "")] * count
        return [output.strip() for _, output, _ in results]

    return asyncio.run(main())


@pytest.mark.parametrize("python", [lambda: sys.executable, python_3_9], ids=["ours", "3.9"])
@pytest.mark.parametrize("program", [["agent.py"], ["-u", "-m", "agent"]])
def test_a_fork_sees_and_prints_what_an_ordinary_start_does(python, program):
    write_library("library", "import sys; print('out'); print('err', file=sys.stderr)")
    code = """
        import library
        import os, pickle, signal, sys
        print(sys.argv, pickle.dumps(sys.argv), sys.path, __name__, __file__, os.getcwd())
        print(sorted(os.environ.items()), sys.stdin.read(), os.listdir("/proc/self/fd"))
        print(os.getpid() == os.getpgrp(), signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM))
        open("shared", "w").write(str(library.is_shared()))
        raise ValueError("the end")
    """

    async def main():
        async with starter(code, [python(), *program, "{prompt}"]) as agent:
            ordinary = await agent.run(forked=False)
            assert (ordinary[0], Path("shared").read_text()) == (1, "False")
            assert "ValueError: the end" in ordinary[2]
            assert (await agent.run(), Path("shared").read_text()) == (ordinary, "True")

    asyncio.run(main())


def test_nothing_passes_from_one_fork_to_the_next():
    write_library("library", "import random; seen = []")
    code = """
        import library, random
        library.seen.append(1)
        print(library.is_shared(), library.seen, random.random())
    """
    first, second = outputs(code, count=2)
    assert (first[:9], second[:9], first == second) == ("True [1] ", "True [1] ", False)


def test_each_fork_draws_other_numbers_from_numpy():
    pytest.importorskip("numpy")
    write_library("library", "os.environ['OPENBLAS_NUM_THREADS'] = '1'; import numpy.random")
    code = "import library, numpy.random\nprint(library.is_shared(), numpy.random.rand())"
    first, second = outputs(code, count=2)
    assert (first[:4], first == second) == ("True", False)


@pytest.mark.parametrize(
    "effect",
    [
        "import threading, time; threading.Thread(target=time.sleep, args=[600], daemon=True).start()",
        "file = open(__file__)",
        "import socket; kept = socket.socket()",
        "import socket; socket.socket(socket.AF_UNIX).connect_ex('no such file')",
        "import mmap; memory = mmap.mmap(-1, 10)",
        "import subprocess; child = subprocess.Popen(['/bin/sleep', '600'])",
        "open('log', 'a').close()",
        "lane = os.environ['LANE']",
        "everything = dict(os.environ)",
        "lane = int(os.environ['LANE'])",
        "is_first = os.getenv('LANE') == '1'",
        "lane = 'lane ' + os.environ['LANE']",
        "lane = ''.join([os.environ['LANE']])",
        "lane = os.environb[b'LANE'].decode()",
        "os.environ['LANE'] = '3'",
        "import sys; prompt = sys.argv[1]",
        "import sys; sys.argv.append('--more')",
        "from sys import argv",
        "import own",
    ],
)
def test_an_import_that_cannot_be_shared_is_made_in_each_fork_as_are_those_after_it(effect):
    Path("own.py").touch()
    for name, code in {"first": "", "second": effect, "third": ""}.items():
        write_library(name, code)
    code = "import first, second, third\nprint(first.is_shared(), second.is_shared(), third.is_shared())"
    assert outputs(code) == ["True False False"]


@pytest.mark.parametrize(
    "harmless",
    [
        "settings = {name: value for name, value in os.environ.items() if name.startswith('LIBRARY_')}",
        "import tempfile; folder = tempfile.gettempdir()",
    ],
)
def test_an_import_that_only_looks_around_is_shared(harmless):
    write_library("library", harmless)
    assert outputs("import library, os\nprint(library.is_shared(), os.environ['LANE'])") == ["True 2"]


def test_the_agents_own_code_runs_only_in_forks_and_before_the_imports_that_follow_it():
    write_library("first")
    write_library("second", "setting = os.environ.get('SETTING')")
    Path("settings.py").write_text(
        "import first, os\nos.environ['SETTING'] = 'set'\nopen('log', 'a').write('x')"
    )
    code = "import settings, second, first\nprint(first.is_shared(), second.is_shared(), second.setting)"
    assert (outputs(code, count=2), Path("log").read_text()) == (["True False set"] * 2, "xx")


@pytest.mark.parametrize(
    "command",
    [
        [sys.executable, "-I", "agent.py"],
        [sys.executable, "-c", "import agent"],
        ["/bin/sh", "-c", f"{sys.executable} agent.py"],
        ["./python", "agent.py"],
        ["./missing/python", "agent.py"],
    ],
)
def test_other_commands_get_no_server_and_are_not_run_in_the_attempt(command):
    Path("python").write_text(f'#!/bin/sh\ntouch ran\nexec {sys.executable} "$@"')
    Path("python").chmod(0o755)

    async def main():
        async with starter("open('ran', 'w')", command) as agent:
            return agent.server

    assert (asyncio.run(main()), Path("ran").exists()) == (None, False)


def test_a_server_that_has_died_gives_way_to_ordinary_starts():
    write_library("library")

    async def main():
        async with starter("import library\nprint(library.is_shared(), library.importer)") as agent:
            is_shared, pid = (await agent.run())[1].split()
            psutil.Process(int(pid)).kill()
            return is_shared, (await agent.run())[1].split()[0]

    assert asyncio.run(main()) == ("True", "False")


def test_closing_a_fork_ends_all_that_it_started_and_no_other_fork():
    write_library("library")
    code = """
        import library, json, os, subprocess, time
        child = subprocess.Popen(["/bin/sleep", "600"], start_new_session=True)
        print(json.dumps([library.is_shared(), os.getpid(), child.pid]), flush=True)
        time.sleep(600)
    """

    def state(process_ids):
        return [psutil.pid_exists(pid) for pid in process_ids]

    async def main():
        async with starter(code) as agent:
            forks = [await agent.start(), await agent.start()]
            wait_for(lambda: all(each.output().endswith("\n") for each in forks))
            (is_shared, *first), (_, *second) = (json.loads(each.output()) for each in forks)
            await forks[0].close()
            assert (is_shared, state(first), state(second)) == (True, [False, False], [True, True])
            await forks[1].close()

    asyncio.run(main())
