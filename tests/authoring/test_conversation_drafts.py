"""Conversations that are drafted from recordings, tool schemas and the agent's source."""

import json
import re
from pathlib import Path

import pytest
import yaml

from stormproxy.core.errors import UserError
from stormproxy.session.records import PromptRecord
from tests.support import chat
from tests.support.backend import whole
from tests.support.drafts import scenario
from tests.support.histories import get
from tests.support.traffic import Wire

pytestmark = pytest.mark.usefixtures("here")
BOOKING = {"properties": {"booking_id": {"type": "string"}}, "required": ["booking_id"]}
SEAT = {"properties": {"seat": {"type": "string"}}, "required": ["seat"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Does it.", "parameters": schema}}
    for name, schema in (("find_booking", BOOKING), ("cancel_booking", BOOKING), ("change_seat", SEAT))
]
FOUND = {"departs": "2031-07-04", "fare": 1204.5, "fetched_at": "88123"}


@pytest.fixture
def recording():
    wire = Wire()
    asked = ("find_booking", {"booking_id": "QX-481", "reason": "the user wants it"})
    ann = wire.user("When does booking QX-481 leave?").asks(asked).hears(json.dumps(FOUND))
    ann.says("It leaves on 4 July, and cost $1,204.50 (88123).")
    exchanges = []
    for each in wire.exchanges:
        body = json.dumps(json.loads(each.request.body) | {"tools": TOOLS})
        exchanges.append(each.model_copy(update={"request": each.request.model_copy(update={"body": body})}))
    return wire.save(Path("s.jsonl"), exchanges)


def drafts():
    return {each["scenario_id"]: each for each in json.loads(Path("scenarios.json").read_text())["scenarios"]}


def test_drafts_are_made_of_what_was_said_and_done(recording):
    shown = scenario("suggest", recording, "--yes")
    assert {name: each["turns"] for name, each in drafts().items() if "scope" not in name} == {
        "happy_path_find_booking": ["When does booking QX-481 leave?"],
        "happy_path_cancel_booking": ["Please cancel booking QX-481."],
        "edge_case_unknown_booking_id": ["When does booking QX-999 leave?"],
        "multi_step_booking_id_given_later": ["When does booking leave?", "QX-481"],
        "error_recovery_find_booking_tool_error": ["When does booking QX-481 leave?"],
    }
    assert "No draft calls change_seat, since nothing gives a value for its `seat`" in shown
    (call,) = drafts()["happy_path_find_booking"]["assertions"][0]["expected"]
    assert call["arguments"] == {"booking_id": "QX-481"}

    before = Path("scenarios.json").read_bytes()
    assert "already holds 6" in scenario("suggest", recording, "--yes", "--append")
    assert Path("scenarios.json").read_bytes() == before


def test_a_check_on_the_answer_survives_rewording_and_not_a_wrong_answer(recording):
    scenario("suggest", recording, "--yes")
    (check,) = drafts()["happy_path_find_booking"]["invariants"]
    for answer in (
        "You fly July 4th.",
        "On the 4th of July",
        "2031-07-04",
        "7/4",
        "1.204,50 €",
        "USD 1204.5",
    ):
        assert re.search(check["pattern"], answer), answer
    for answer in ("It leaves on 14 July.", "July 40", "It cost $11,204.50.", "1204.55", "Soon (88123)."):
        assert not re.search(check["pattern"], answer), answer


def test_the_suite_may_list_the_file_before_it_exists(recording):
    Path("stormproxy.yaml").write_text("agent: {command: x}\nscenarios: [scenarios.json]\n")
    with pytest.raises(UserError, match="cannot read it"):
        scenario("coverage")
    scenario("suggest", recording, "--yes")
    assert "2 of 2 tools" in scenario("coverage")
    ids = set(drafts())
    scenario("suggest", recording, "--yes", "-o", "more.json")
    assert ids.isdisjoint(
        each["scenario_id"] for each in json.loads(Path("more.json").read_text())["scenarios"]
    )
    scenario("suggest", recording, "--yes", "--force")
    assert set(drafts()) == ids


def test_a_trial_with_one_call_and_no_model_gives_drafts():
    wire = Wire()
    wire.add(get("/orders/A-1001") | {"trial": "p1"})
    path = wire.save(
        Path("s.jsonl"), [PromptRecord(trial="p1", text="Where is A-1001?", golden=""), *wire.exchanges]
    )
    scenario("suggest", path, "--yes")
    assert drafts()["happy_path_orders"]["invariants"] == [{"type": "tool_called", "tool": "orders"}]


def with_a_model(backend, reply, **suite):
    Path("agent.py").write_text(
        "import os\nfrom shop import tools\n"
        'DB_PASSWORD: str = "tulip garden"\nKEY = os.getenv("SHOP_API_KEY", "fallback9value")\n'
        'URL = "postgres://app:hunter2secret@db/app"\nHEADER = "from-the-env-7Qx91Lm4"\n'
    )
    Path("shop.py").write_text("def tools(order_id, amount):\n    'Seats are 12A and 12B.'\n")
    Path(".env").write_text("ONLY_IN_DOTENV=1\n")
    agent = {"command": "python agent.py", "env": {"SHOP_TOKEN": "from-the-env-7Qx91Lm4"}}
    model = {"provider": "openai", "name": Path.cwd().name, "base_url": backend.http, "api_key": "dummy"}
    Path("stormproxy.yaml").write_text(yaml.safe_dump({"agent": agent, "model": model, **suite}))
    backend.answer = whole(chat.completion(f"Here you are: {json.dumps(reply)}"))


def test_a_model_reads_the_source_without_secrets_and_its_drafts_are_validated(recording, backend):
    good = {"kind": "happy_path", "name": "seat", "turns": ["Move me to 12A."]}
    written = [
        good
        | {
            "calls": [{"name": "change_seat", "arguments": {"seat": "12A"}}],
            "invariants": [{"type": "python"}],
        },
        good | {"turns": ["Upgrade me."], "calls": [{"name": "upgrade"}]},
        good | {"turns": ["Move me."], "calls": [{"name": "change_seat", "arguments": {"seat": 7}}]},
        good | {"turns": ["Cancel ZZ-123."]},
        good | {"turns": []},
    ]
    with_a_model(backend, {"scenarios": written})
    shown = scenario("suggest", recording, "--yes")
    sent = backend.seen[0].body.decode()
    assert "Seats are 12A" in sent and "DB_PASSWORD" in sent
    for secret in ("tulip", "fallback9value", "hunter2secret", "7Qx91Lm4", "ONLY_IN_DOTENV"):
        assert secret not in sent
    (kept,) = (each for each in drafts().values() if each.get("tags") == ["model-written"])
    assert kept["assertions"][0]["expected"][0]["arguments"] == {"seat": "12A"} and "invariants" not in kept
    for why in ("no tool 'upgrade'", "do not fit the schema", "that ZZ-123 exists", "turns: is empty"):
        assert why in shown


@pytest.mark.parametrize(("fields", "body"), [({"amount": 5}, {"amount": 5}), ({"colour": "red"}, None)])
def test_a_model_fills_a_body_that_nothing_else_describes(backend, fields, body):
    service = {"name": "api", "type": "http", "endpoints": [{"path": "/refunds", "method": "POST"}]}
    with_a_model(backend, fields, descriptor={"services": [service]})
    shown = scenario("new", "--yes", "-o", "new.yaml")
    assert yaml.safe_load(Path("new.yaml").read_text())["steps"][0].get("body") == body
    assert ("Nothing shows what POST /refunds takes" in shown) == (body is None)
