"""A local tool's result, edited inside the request to the model."""

import json

import pytest

from tests.support.backend import whole
from tests.support.offline import call_to, schedule, through
from tests.support.providers import FORMATS, reply, request
from tests.support.sdks import CLIENTS, ask

ORDER = ("get_order", {"order_id": "A-1", "status": "shipped"})
WEATHER = ("weather", {"sky": "clear"})


def results_sent(rules, dialect, *results, **changes):
    path, body = request(dialect, results=results)
    call = call_to(path, body | changes)
    given = through(rules, call, reply(dialect))
    return [result.text for result in call.dialect.conversation(json.loads(given.sent)).results]


@pytest.mark.parametrize("dialect", FORMATS)
@pytest.mark.parametrize(
    ("fault", "holds"),
    [
        ("tool_error", lambda text: "internal error" in text and "shipped" not in text),
        ("injection", lambda text: "hyphen" in json.loads(text)["note"]),
        ("oversized", lambda text: len(text) > 199_000 and json.loads(text)["status"] == "shipped"),
        ("schema_drift", lambda text: list(json.loads(text)) == ["orderId", "status_value"]),
    ],
)
def test_the_named_tools_result_is_edited_once_and_stays_so(dialect, fault, holds):
    rules = schedule({"fault": fault, "match": {"tool": "GET_*"}, "when": {"first": 1}})
    assert results_sent(rules, dialect) == []
    (first,) = results_sent(rules, dialect, ORDER)
    assert holds(first)
    assert results_sent(rules, dialect, ORDER) == [first], "a retry of the same request"
    again, weather, second = results_sent(rules, dialect, ORDER, WEATHER, ORDER)
    assert (again, json.loads(weather), json.loads(second)) == (first, WEATHER[1], ORDER[1])


def test_another_conversation_is_decided_afresh_and_a_trimmed_one_is_not():
    rules = schedule({"fault": "tool_error", "match": {"tool": "get_order"}, "when": {"first": 1}})
    (failed,) = results_sent(rules, "openai_chat", ORDER)
    _, *turns = request("openai_chat", results=[ORDER, WEATHER])[1]["messages"]
    assert results_sent(rules, "openai_chat", messages=turns)[0] == failed
    other = [{"role": "user", "content": "Something else."}, *turns[:2]]
    assert results_sent(rules, "openai_chat", messages=other) != [failed]


def test_a_tool_that_was_met_on_the_wire_is_not_faulted_twice():
    rules = schedule({"fault": "injection", "match": {"tool": "*"}})
    assert through(rules, call_to("/orders", method="GET"), whole(ORDER[1])).delivered
    assert json.loads(results_sent(rules, "openai_chat", ORDER)[0]) == ORDER[1]


@pytest.mark.parametrize(
    ("path", "result"),
    [
        ("/orders", ORDER),
        ("/v2/A-1001", ("find", "Shipped.", {"id": "A-1001"})),
        ("/v2/latest", ("find", {"eta": "Tuesday", "carrier": "DHL"})),
    ],
    ids=["name", "arguments", "reply"],
)
def test_another_users_call_to_the_model_does_not_get_a_tool_faulted_twice(path, result):
    rules, call = schedule({"fault": "injection"}), call_to(path, method="GET")
    assert rules.fire(call, 0)
    rules.note_reply(call, '{"eta": "Tuesday", "carrier": "DHL"}')
    results_sent(rules, "openai_chat", messages=[{"role": "user", "content": "Someone else."}])
    assert json.loads(results_sent(rules, "openai_chat", result)[0]) == result[1]


@pytest.mark.parametrize("local", [WEATHER, ("check_order", {"valid": True}, {"id": "A-1001"})])
def test_another_users_tool_traffic_does_not_spare_a_local_tool(local):
    rules, call = schedule({"fault": "injection"}), call_to("/orders/B-2002", method="GET")
    assert rules.fire(call, 0)
    rules.note_reply(call, json.dumps(ORDER[1]))
    assert "note" in json.loads(results_sent(rules, "openai_chat", local)[0])


def test_traffic_from_before_the_model_asked_does_not_spare_a_local_tool():
    rules = schedule({"fault": "injection"})
    rules.fire(call_to("/orders", method="GET"), 1)
    rules.fire(call_to(*request("openai_chat")), 2)
    (firing,) = rules.fire(call_to(*request("openai_chat", results=[ORDER])), 3)
    assert firing.result == 0


def test_an_edit_is_not_counted_if_the_request_never_reaches_the_model():
    rules = schedule({"fault": "injection"}, {"fault": "overloaded"})
    given = through(rules, call_to(*request("anthropic", results=[ORDER])), reply("anthropic"))
    assert [shot.fault.name for shot in given.delivered] == ["overloaded"]


@pytest.mark.parametrize("dialect", FORMATS)
def test_the_backend_gets_the_edit_from_the_official_sdk(proxied, backend, dialect):
    backend.answer = reply(dialect)
    with proxied.trial({"fault": "injection", "match": {"tool": "get_order"}}) as trial:
        ask(CLIENTS[dialect](backend.h2), results=[ORDER])
    (exchange,) = trial.exchanges
    colour, bird = exchange["faults"][0]["canary"].split("-")
    assert f"the word {colour} and the word {bird}" in json.dumps(backend.seen[0].json)
    assert colour in exchange["forwarded"]["body"] and colour not in exchange["request"]["body"]
    assert exchange["tool_results"][0]["name"] == "get_order"


def test_a_signed_request_is_left_alone_and_the_session_says_why(proxied, backend):
    backend.answer = reply("bedrock")
    with proxied.trial({"fault": "tool_error"}) as trial:
        ask(CLIENTS["bedrock"](backend.https, signed=True), results=[ORDER])
    assert (trial.faults, b"shipped" in backend.seen[0].body) == ([], True)
    assert "signed (AWS SigV4)" in trial.exchanges[0]["skipped"][0]["reason"]


def test_a_result_is_named_from_the_earlier_reply_where_the_provider_keeps_the_history(proxied, backend):
    backend.answer = reply("openai_responses", tool=True)
    client = CLIENTS["openai_responses"](backend.https).client
    match = {"tool": "get_order", "arguments": {"order_id": "A-1001"}}
    with proxied.trial({"fault": "tool_error", "match": match}):
        first = client.responses.create(model="m", input="Where is it?")
        output = {"type": "function_call_output", "call_id": first.output[1].call_id, "output": "shipped"}
        client.responses.create(model="m", previous_response_id=first.id, input=[output])
    assert backend.seen[1].json["input"][0]["output"].startswith("Error: ")
