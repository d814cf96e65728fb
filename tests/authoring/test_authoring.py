"""`validate` on each format, and `stormproxy scenario`."""

import json
from pathlib import Path

import pytest
import yaml

from stormproxy.core.errors import UserError
from stormproxy.suites.scenario_files import Scenarios
from tests.support import chat
from tests.support.backend import whole
from tests.support.corpus import corpus
from tests.support.drafts import scenario
from tests.support.proxy import stormproxy
from tests.support.suites import command_agent, profile, run, run_suite, write_suite

pytestmark = pytest.mark.usefixtures("here")
ENDPOINTS = [{"path": "/orders/{id}"}, {"path": "/refunds", "method": "post"}]
DESCRIPTOR = {
    "services": [
        {"name": "api", "type": "http", "endpoints": ENDPOINTS},
        {"name": "t", "type": "mcp", "tools": [{"name": "find"}]},
    ],
    "scenario_dirs": ["scenarios"],
}
LOOK = {
    "id": "look",
    "category": "orders",
    "steps": [{"id": "a", "transport": "http", "endpoint": "/orders/7?full=1"}],
}

PAY = {"id": "a", "transport": "http", "method": "POST", "endpoint": "/refunds"}


@pytest.fixture
def project():
    Path("scenarios").mkdir()
    Path("scenarios/look.yaml").write_text(yaml.safe_dump(LOOK))
    Path("services.yaml").write_text(yaml.safe_dump(DESCRIPTOR))
    return ("--descriptor", "services.yaml")


def loaded(path):
    scenarios = Scenarios()
    scenarios.read_path(Path(path))
    return scenarios.found


def test_every_corpus_scenario_loads():
    conversations, steps = (
        list(corpus("arksim").rglob("scenarios.json")),
        list(corpus("gen-eval").rglob("scenarios/*/*.yaml")),
    )
    for path in conversations:
        assert [each.id for each in loaded(path)] == [
            each["scenario_id"] for each in json.loads(path.read_text())["scenarios"]
        ]
    written = [yaml.safe_load(path.read_text()) for path in steps]
    counts = {
        each["id"]: len(each["steps"])
        for file in written
        for each in (file if isinstance(file, list) else [file])
    }
    (descriptor,) = corpus("gen-eval").rglob("descriptors/*.yaml")
    assert {each.id: len(each.steps) for each in loaded(descriptor)} == counts
    done = stormproxy("validate", *conversations, *steps, descriptor)
    assert (done.returncode, done.stdout.count(": a valid ")) == (0, len(conversations + steps) + 1)


def test_validate_goes_by_content_and_names_the_place(project):
    Path("x.txt").write_text(
        json.dumps({"schema_version": "v1", "scenarios": [{"scenario_id": "a", "goal": "Hi"}]})
    )
    Path("bad.yaml").write_text("id: a\nsteps:\n  - id: b\n    transport: htp\n")
    done = stormproxy("validate", "x.txt", "services.yaml", "scenarios/look.yaml", "bad.yaml")
    kinds = [line.split(" valid ")[1].partition(",")[0] for line in done.stdout.splitlines()]
    assert kinds == ["file of conversations", "descriptor", "file of step scenarios"]
    assert (
        done.returncode == 2 and "bad.yaml:4: steps[0].transport" in done.stderr and "'http'" in done.stderr
    )


def test_coverage_gives_a_share_for_each_category(project):
    Path("scenarios/pay.yaml").write_text(
        yaml.safe_dump(LOOK | {"id": "pay", "category": "pay", "steps": [PAY]})
    )
    endpoints = [*ENDPOINTS, {"path": "/refunds/{id}"}]
    services = [DESCRIPTOR["services"][0] | {"endpoints": endpoints}, DESCRIPTOR["services"][1]]
    Path("services.yaml").write_text(yaml.safe_dump(DESCRIPTOR | {"services": services}))
    shown = scenario("coverage", *project)
    rows = [line.split() for line in shown.splitlines()[1:3]]
    assert rows == [["orders", "1", "1", "100%", "25%"], ["pay", "1", "1", "50%", "25%"]]
    assert shown.endswith("No scenario touches:\n  GET /refunds/{id}\n  mcp:find\n")


def test_coverage_of_conversations_counts_tools():
    talk = {"id": "a", "turns": ["Hi"], "invariants": [{"type": "tool_called", "tool": "get_*"}]}
    write_suite({"command": "true"}, scenarios=[talk], tools={"get_order": {}, "refund": {"writes": True}})
    shown = scenario("coverage")
    assert shown.splitlines()[1].split() == ["conversations", "1", "1", "50%", "50%"]
    assert shown.endswith("No scenario touches:\n  refund\n")


def test_new_asks_suggests_and_never_overwrites(project):
    command = ("new", *project, "--category", "refunds", "-o", "new.yaml")
    assert "endpoint: /refunds" in scenario(*command, typed="failure\n\n\n") and not Path("new.yaml").exists()
    scenario(*command, typed="failure\n\ny\n")
    (draft,) = loaded("new.yaml")
    assert (draft.steps[0].method, 404 in draft.steps[0].expect.status_one_of) == ("POST", True)
    with pytest.raises(UserError, match="exists"):
        scenario(*command, "--yes")
    assert loaded("new.yaml") == [draft]
    scenario(*command, "--yes", "--force", "--type", "cross-interface")
    assert {step.transport for step in loaded("new.yaml")[0].steps} == {"http", "mcp"}


def test_suggest_and_from_failure(backend):
    backend.answer = lambda seen: whole(chat.completion(tool=True))
    tool = {"type": "function", "function": {"name": "get_order", "description": "Look an order up."}}
    body = {"model": "m", "messages": [{"role": "system", "content": "You run a shop."}], "tools": [tool]}
    agent = command_agent(backend, f"call('/v1/chat/completions', {body}); print('Found it')")
    checks = [{"type": "contains", "value": "found"}]
    done = run_suite(agent, invariants=checks, profiles=[profile("down", {"fault": "overloaded"})])
    scenario("suggest", done.trials["p1-baseline"]["session"], "--yes")
    drafts = loaded("scenarios.json")
    assert [each.id[:5] for each in drafts] == ["happy", "edge_", "out_o", "multi", "error"]
    assert "You run a shop." in drafts[0].agent_context and "A-1001" in drafts[0].knowledge[0]

    scenario("from-failure", done.results["findings"][0]["file"], "--yes", "-o", "cases.yaml")
    Path("stormproxy.yaml").write_text(json.dumps({"agent": agent, "scenarios": "cases.yaml"}))
    assert list(run().outcomes.values()) == ["crashed", "crashed", "crashed", "passed"]
