"""`match.arguments` and `match.body`."""

import json

import pytest

from stormproxy.core.errors import UserError
from stormproxy.rules.loading import load_profile
from stormproxy.rules.profile import Profile
from stormproxy.rules.schedule import Schedule
from tests.support.offline import call_to, schedule, through
from tests.support.providers import FORMATS, reply, request

GIVEN = {
    "order_id": "A-1001",
    "amount": 20.0,
    "price": 19.9,
    "zip": "02134",
    "rush": True,
    "note": None,
    "tags": ["gift", "fragile"],
    "customer": {"id": 7},
    "items": [{"sku": "tea"}, {"sku": "cup"}],
}
FORM = [("content-type", "application/x-www-form-urlencoded")]


def over_mcp(arguments):
    params = {"name": "refund", "arguments": arguments}
    return call_to("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})


@pytest.fixture
def load(tmp_path):
    def profile(match):
        (tmp_path / "p.yaml").write_text(f"rules:\n- fault: overloaded\n  match:\n    {match}\n")
        return load_profile("p.yaml", tmp_path)

    return profile


@pytest.mark.parametrize(
    ("fields", "holds"),
    [
        ("{order_id: a-10*}", True),
        ("{order_id: [B-*, A-*]}", True),
        ("{order_id: A-1}", False),
        ("{Order_id: A-1001}", False),
        ("{order_id: A-1001, rush: false}", False),
        ("{amount: 20, price: 19.90, zip: 02134, rush: true, note: null}", True),
        ("{amount: '2*'}", True),
        ("{amount: 2}", False),
        ("{zip: 2134}", False),
        ("{rush: 1}", False),
        ("{tags: fragile}", True),
        ("{customer.id: 7, customer: '*'}", True),
        ("{missing: '*'}", False),
        ("{items.1.sku: cup}", True),
        ("{items.0.sku: cup}", False),
        ("{'items[*].sku': cup, '$..id': 7}", True),
    ],
)
def test_fields_are_matched_alike_in_every_call(load, fields, holds):
    for key, call in (
        ("arguments", over_mcp(GIVEN)),
        ("arguments", call_to("/refunds", GIVEN)),
        ("body", call_to("/refunds", GIVEN)),
        ("body", call_to("/v1/chat/completions", GIVEN)),
    ):
        profile = load(f"{key}: {fields}")
        assert bool(Schedule([profile], 1, 0).fire(call, 0)) is holds
        assert Profile.model_validate(profile.as_written()) == profile


@pytest.mark.parametrize(
    ("match", "call", "holds"),
    [
        ({"arguments": {"city": "São P*"}}, call_to("/weather?city=S%C3%A3o+Paulo", method="GET"), True),
        ({"arguments": {"id": 2, "rush": True}}, call_to("/refunds?id=1&id=2", GIVEN), True),
        ({"arguments": {"meta[order]": "A-*"}}, call_to("/pay", b"meta%5Border%5D=A-1", headers=FORM), True),
        ({"arguments": {"model": "m"}}, call_to(*request("openai_chat")), False),
        ({"arguments": {"method": "*"}}, over_mcp({}), False),
        ({"body": {"params.name": "refund"}}, over_mcp({}), True),
        ({"body": {"city": "*"}}, call_to("/weather?city=Oslo", b"city=Oslo", headers=FORM), False),
        ({"body": {"messages.-1.content": "*my order*"}}, call_to(*request("openai_chat")), True),
    ],
)
def test_where_fields_are_looked_for(match, call, holds):
    assert bool(schedule({"fault": "overloaded", "match": match}).fire(call, 0)) is holds


@pytest.mark.parametrize("dialect", FORMATS)
def test_a_local_tool_has_the_arguments_that_the_model_gave_it(dialect):
    results = [("get_order", {"status": "shipped"}, {"order_id": each}) for each in ("A-1", "B-2")]
    call = call_to(*request(dialect, results=results))
    given = through(
        {"fault": "schema_drift", "match": {"arguments": {"order_id": "B-*"}}}, call, reply(dialect)
    )
    sent = call.dialect.conversation(json.loads(given.sent)).results
    assert [list(json.loads(result.text)) for result in sent] == [["status"], ["status_value"]]

    # Only the last result is new to the model.
    for order, fires in (("A-1", False), ("B-2", True)):
        rules = schedule(
            {"fault": "overloaded", "match": {"backend": "llm", "arguments": {"order_id": order}}}
        )
        assert bool(rules.fire(call, 0)) is fires


@pytest.mark.parametrize(
    ("match", "message"),
    [
        ("arguments: A-1", ":4: rules[0].match.arguments: should map fields to globs"),
        ("body: [a, b]", "match.body: should map fields to globs"),
        ("body:\n      customer:\n        id: 7", ":5: rules[0].match.body.customer: should be a glob; name"),
        ("arguments: {id: }", 'arguments.id: has no glob; give one, or write "*"'),
        ("arguments: {id: []}", "arguments.id: has no glob"),
        ("arguments: {id: [[1]]}", "arguments.id[0]: should be text"),
        ("arguments: {'': 1}", "a field's path is empty"),
        ("arguments: {'items[?': 1}", "'items[?' is not a JSONPath"),
        ("argument: {id: 1}", "did you mean 'arguments'?"),
    ],
)
def test_bad_fields_name_the_place_and_the_cure(load, match, message):
    with pytest.raises(UserError) as raised:
        load(match)
    assert message in str(raised.value)
