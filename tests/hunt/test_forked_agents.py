"""Hunts whose agents are forked, through the real command."""

import sys
import textwrap
from pathlib import Path

import pytest

from tests.hunt.test_hunt import SHIPPED, hunt
from tests.support.forks import LIBRARIES, write_library
from tests.support.suites import PRELUDE, SERVER, write_suite

pytestmark = [
    pytest.mark.usefixtures("here"),
    pytest.mark.skipif(sys.platform != "linux", reason="Agents are forked only on Linux"),
]

ANSWER = """
    def answer(prompt):
        with open("starts", "a") as log: print("fork" if library.is_shared() else "ordinary", file=log)
        library.work()
        return call("/orders")
"""
AGENTS = {
    "python": ("", {"module": "agent:answer"}),
    "command": ("print(answer(sys.argv[1]))", {"command": [sys.executable, "agent.py", "{prompt}"]}),
    "http": (
        f"def handle(request): return answer(request)\n{SERVER}",
        {"start": [sys.executable, "agent.py", "{port}"], "endpoint": "http://127.0.0.1:{port}/"},
    ),
}


def write_agent(backend, kind, library="def work(): pass", **more):
    write_library("library", library)
    ending, agent = AGENTS[kind]
    Path("agent.py").write_text(f"import library\n{PRELUDE}{textwrap.dedent(ANSWER)}{ending}")
    variables = {"BACKEND": backend.http, "PYTHONPATH": str(LIBRARIES.absolute())}
    write_suite({**agent, "env": variables, **more}, invariants=SHIPPED)


def starts():
    return Path("starts").read_text().split()


@pytest.mark.parametrize("kind", AGENTS)
def test_forks_give_the_finding_that_ordinary_starts_give(backend, kind):
    write_agent(backend, kind)
    (ordinary,) = hunt("overloaded", "auth_error", more=["--no-fork"]).results["findings"]
    assert set(starts()) == {"ordinary"}
    Path("starts").unlink()
    (forked,) = hunt("overloaded", "auth_error").results["findings"]
    assert (starts()[0], set(starts()[1:])) == ("ordinary", {"fork"})
    for field in ("outcome", "cause", "story", "confirmed", "location", "stack"):
        assert forked[field] == ordinary[field]


def test_an_agent_that_fails_only_in_a_fork_is_hunted_with_ordinary_starts(backend):
    write_agent(backend, "python", "def work(): assert not is_shared()")
    done = hunt("overloaded")
    (finding,) = done.results["findings"]
    assert (finding["story"], done.results["untested"]) == ("overloaded at GET /orders", [])
    assert starts().count("fork") == 1


def test_a_commands_time_includes_the_imports_that_were_made_for_it(backend):
    library = """
        import time
        began = time.process_time()
        while time.process_time() < began + 0.5: pass
        def work(): pass
    """
    write_agent(backend, "command", library)
    trials = hunt("overloaded").results["trials"]
    assert set(starts()[1:]) == {"fork"}
    assert min(each["seconds"] for each in trials) >= 0.5
