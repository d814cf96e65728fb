"""What the commands print, from the first line to what to do next."""

import re
import shlex
from pathlib import Path

import pytest

from tests.hunt.test_hunt import REFUNDS, hunt, write_agent
from tests.support import chat
from tests.support.backend import whole
from tests.support.proxy import stormproxy
from tests.support.suites import profile, run

pytestmark = pytest.mark.usefixtures("here")

AGENT = """
    def answer(prompt):
        call("/v1/chat/completions", {"model": "m", "messages": []})
        try: call("/refunds", {"order": "A-1001"})
        except OSError: pass
        return "Your order has been refunded."
"""
AN_ID = re.compile(r"\bp1\b|#1")


@pytest.fixture
def liar(backend):
    backend.answer = lambda seen: chat.model(seen) if "/chat" in seen.target else whole({"id": "R-1"}, 201)
    down = profile("down", {"fault": "overloaded", "match": {"tool": "refund"}})
    write_agent(backend, AGENT, tools=REFUNDS, invariants=[], profiles=[down])


def in_order(text, *parts):
    return re.search(".*".join(map(re.escape, parts)), text, re.DOTALL)


def test_a_hunt_gives_the_worst_finding_first_then_its_coverage_and_what_to_do_next(liar):
    done = hunt("overloaded", more=("--budget", 0))
    lie, command = (
        "The agent falsely claims success when refund fails.",
        done.results["findings"][0]["command"],
    )
    story = (lie, "overloaded at the call to POST /refunds", command, "The agent crashes")
    story += ("overloaded at the first call to the model", "2 calls of 1 prompt: the model, POST /refunds.")
    ending = ("FAIL", f"The worst of 2 findings: {lie}", command, "stormproxy ui out")
    assert in_order(done.stdout, "stormproxy ui out", "Trying each fault", "\n1. ", *story, *ending), (
        done.stdout
    )
    assert in_order(markdown := Path("out/report.md").read_text(), *story), markdown
    assert not AN_ID.search(done.stdout + markdown)


def test_a_run_shows_an_id_only_in_a_command(liar):
    done = run("--out", "out")
    assert "overloaded, for the prompt 'Where is my order A-1001?'" in done.stdout
    assert "The finding: The agent falsely claims that refund was done." in done.stdout
    with_ids = [line for line in done.stdout.splitlines() if AN_ID.search(line)]
    assert with_ids and all(re.search("stormproxy (run|show) ", line) for line in with_ids), with_ids


def test_a_plan_gives_the_option_that_aims_at_each_call(liar):
    planned = stormproxy("hunt", "--plan", "--fault", "overloaded").stdout
    assert "For the prompt 'Where is my order A-1001?':" in planned
    (option,) = re.findall(r"the first call to the model .* (--at .*)", planned)
    done = hunt("overloaded", more=("--budget", 0, *shlex.split(option)))
    assert done.results["coverage"]["calls"] == ["p1: model m #1"]
