"""A recording of many users is sorted into conversations."""

import random

import pytest

from stormproxy.core.errors import UserError
from stormproxy.dialects.transcripts import transcript
from stormproxy.history.grouping import GroupBy
from stormproxy.history.traffic import Traffic
from tests.support.histories import get, mcp, post, refund
from tests.support.traffic import Wire, traced


def job(wire, order, headers=None):
    """Yields after each call, so that jobs can be interleaved."""
    user = wire.user("Hello", headers)
    yield user.says("Hi. Which order?").writes(f"Refund {order}.")
    yield user.asks(("lookup", {"id": order}), ("stock", {"item": f"kettle {order}"}))
    yield user.calls(mcp("stock", {"item": f"kettle {order}"}))
    yield user.calls(get(f"/orders/{order.lower()}")).hears("shipped", "3")
    yield user.asks(("give_back", {"order": f"#{order}", "amount": 20}))
    yield user.calls(post("/refunds", {"order": order, "amount": 2000}, fault="overloaded"))
    yield user.calls(post("/refunds", {"order": order, "amount": 2000})).hears("done")
    yield user.fails()
    yield user.says("Refunded.")


@pytest.mark.parametrize("unique_ids", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_any_interleaving_is_sorted_without_headers(tmp_path, seed, unique_ids):
    wire, users = Wire(unique_ids=unique_ids), {}
    jobs = [job(wire, f"A-{n}") for n in range(12)] * 9
    for each in random.Random(seed).sample(jobs, len(jobs)):
        users[each] = next(each)
    *found, unplaced = wire.grouped(tmp_path)
    # The greetings are all alike, so only what follows them can be told apart.
    assert (sorted(each[1:] for each in found), unplaced) == (
        sorted(each.ids[1:] for each in users.values()),
        [],
    )


def test_a_call_that_fits_no_request_or_two_is_not_placed(tmp_path):
    wire = Wire()
    ann, bob = (wire.user(name).asks(("get_policy", {})) for name in ("Ann here", "Bob here"))
    wire.add(get("/health"))
    wire.add(refund("Z-9"))
    for user in (ann, bob):
        user.calls(get("/policy"))
    for user in (ann, bob):
        user.hears("Thirty days.").says("Thirty days.")
    assert wire.grouped(tmp_path) == [[1, 7], [2, 8], [3, 4, 5, 6]]


def test_equal_calls_are_told_apart_by_their_results_or_by_their_times(tmp_path):
    wire = Wire()
    ann, bob = (
        wire.user(name).asks(("get_policy", {}), ("open_ticket", {})) for name in ("Ann here", "Bob here")
    )
    bob.calls(post("/tickets", gives={"id": "T-2"}))
    ann.calls(post("/tickets", gives={"id": "T-1"}), get("/policy")).hears(
        "Thirty days.", "Opened T-1."
    ).says("Done.")
    bob.calls(get("/policy")).hears("Thirty days.", "Opened T-2.").says("Done.")
    assert wire.grouped(tmp_path) == [ann.ids, bob.ids, []]


def test_a_tools_later_call_is_known_by_an_id_from_its_earlier_one(tmp_path):
    wire = Wire()
    users = [wire.user(order).asks(("refund", {"order": order})) for order in ("A-1", "B-2")]
    for user, order in zip(users, ("A-1", "B-2"), strict=True):
        user.calls(get(f"/orders/{order}", {"payment": f"pay_{order}"}))
    users[1].calls(post("/payments/pay_B-2/reverse"))
    users[0].calls(post("/payments/pay_A-1/reverse"))
    assert wire.grouped(tmp_path) == [[1, 3, 6], [2, 4, 5], []]


@pytest.mark.parametrize(("asked", "sent"), [("A-{}", "{}"), ("{}", "ord_{}")])
def test_a_tool_may_strip_or_add_the_prefix_of_an_id(tmp_path, asked, sent):
    wire = Wire()
    users = {n: wire.user(f"Order {n}").asks(("find", {"order": asked.format(n)})) for n in (1007, 1008)}
    for number, user in users.items():
        user.calls(get(f"/orders/{sent.format(number)}"))
    assert wire.grouped(tmp_path) == [[1, 3], [2, 4], []]


def test_a_number_alone_does_not_make_two_ids_the_same(tmp_path):
    wire = Wire()
    wire.user("Mine").asks(("get_order", {"order": "A-1007"}), ("get_order", {"order": "A-7"}))
    for path in ("/customers/C-1007", "/customers/7", "/orders/7"):
        wire.add(get(path))
    assert wire.grouped(tmp_path) == [[1, 4], [2, 3]]


def test_a_call_is_known_by_an_id_that_an_earlier_tool_of_its_conversation_gave(tmp_path):
    wire = Wire()
    users = {n: wire.user(f"Refund A-{n}").asks(("find", {"order": f"A-{n}"})) for n in (1, 2)}
    for n, user in users.items():
        user.calls(get(f"/orders/A-{n}", {"payment": f"pay_x{n}", "plan": "plan_9"})).hears("Shipped.")
        user.asks(("refund", {"order": f"A-{n}"}))
    for n, user in users.items():
        user.calls(post("/refunds", {"payment": f"pay_x{n}"}, status=503))
    batch = wire.add(post("/refunds", {"payment": "pay_x3", "plan": "plan_9"}))
    assert wire.grouped(tmp_path) == [users[1].ids, users[2].ids, [batch]]


def test_a_tools_later_call_is_known_by_the_coordinates_from_its_earlier_one(tmp_path):
    wire, cities = Wire(), {"Oslo": 59.9139, "Lima": -12.0464}
    users = {city: wire.user(city).asks(("weather", {"city": city})) for city in cities}
    for city, user in users.items():
        user.calls(get(f"/geocode?q={city}", {"lat": cities[city]}))
    for city, user in users.items():
        user.calls(get(f"/forecast?lat={cities[city]}"))
    assert wire.grouped(tmp_path) == [[1, 3, 5], [2, 4, 6], []]


@pytest.mark.parametrize("opening", ["Hi", "Is the X200 in stock?"])
def test_a_newcomer_with_the_same_opening_does_not_take_the_place_of_a_retry(tmp_path, opening):
    wire = Wire()
    first = wire.user(opening).says("Yes.")
    ann = wire.user(opening).says("Hello.").writes("Where is A-1?").fails()
    bob = wire.user(opening).says("Welcome.")
    ann.says("Sent.")
    assert wire.grouped(tmp_path) == [first.ids, ann.ids, bob.ids, []]


def test_a_retry_is_not_taken_for_the_next_turn_of_a_user_who_was_greeted_alike(tmp_path):
    wire = Wire()
    ann, bob = (wire.user("Hi").says("Hello.") for _ in range(2))
    ann.writes("Where is A-1?").fails().says("Sent.")
    assert wire.grouped(tmp_path) == [ann.ids, bob.ids, []]


def test_the_traces_of_two_turns_are_joined_though_each_begins_with_a_router(tmp_path):
    wire = Wire()
    user = wire.user("Where is A-1?", traced(1)).says("Sent.")
    wire.user("Thanks", traced(2), system="You route.").says("chat")
    user.headers = traced(2)
    user.writes("Thanks").says("Bye.").calls(get("/log"))
    assert wire.grouped(tmp_path) == [[1, 2, 3, 4], []]


def test_the_trace_of_a_background_job_is_a_conversation_only_if_something_may_be_amiss(tmp_path):
    wire = Wire()
    wire.user("Hi", traced(1)).says("Hello.").calls(get("/log"))
    jobs = [(get("/queue"), refund("A-1")), (get("/queue"), refund("A-2", status=503)), [refund("A-3")] * 2]
    for number, steps in enumerate(jobs, 2):
        for step in steps:
            wire.add(step, traced(number))
    assert wire.grouped(tmp_path) == [[1, 2], [5, 6], [7, 8], [3, 4]]


def test_a_shared_value_does_not_outweigh_a_different_id(tmp_path):
    wire = Wire()
    wire.user("Refund A-1").asks(("refund", {"order": "A-1", "customer": "C-7"}))
    wire.add(post("/refunds", {"order": "B-2", "customer": "C-7"}))
    assert wire.grouped(tmp_path) == [[1], [2]]


def test_a_history_that_is_trimmed_and_loses_its_tool_messages_still_carries_on(tmp_path):
    wire = Wire()
    user = (
        wire.user("Hi")
        .says("Hello.")
        .writes("Where is A-1?")
        .asks(("find", {"id": "A-1"}))
        .hears("x")
        .says("Sent.")
    )
    wire.user("Other").says("Sent.")
    user.messages[:] = [{"role": "system", "content": "New."}, user.messages[3], user.messages[-1]]
    user.writes("Thanks").says("Bye.")
    assert wire.grouped(tmp_path) == [[1, 2, 3, 5], [4], []]


def test_a_model_that_writes_its_request_as_json_gets_its_call(tmp_path):
    wire = Wire()
    users = [
        wire.user(order).says(f'Action: refund\nInput: {{"order": "{order}"}}') for order in ("A-1", "B-2")
    ]
    for user, order in zip(users, ("A-1", "B-2"), strict=True):
        user.calls(refund(order)).writes("Observation: ok").says("Refunded.")
    assert wire.grouped(tmp_path) == [users[0].ids, users[1].ids, []]
    traffic = Traffic([tmp_path / "s.jsonl"])
    assert [each.text for each in traffic.read(traffic.conversations[0], {}).turns] == ["Refunded."]


def test_users_who_send_the_same_words_in_an_outage_are_not_one_who_retries(tmp_path):
    wire = Wire()
    for _ in range(3):
        wire.user("What are your hours?").fails()
    wire.user("Where is A-1?").fails().fails().says("Sent.")
    wire.user("Hello").fails().fails(headers={"x-stainless-retry-count": "1"})
    assert wire.grouped(tmp_path) == [[1], [2], [3], [4, 5, 6], [7, 8], []]


def test_a_trace_holds_its_calls_together_and_the_traces_of_two_turns_are_joined(tmp_path):
    wire = Wire()
    ann = wire.user("Refund it", traced(1)).asks(("refund", {}))
    wire.user("Is this rude? Refund it", traced(1), system="You judge.").says("no")
    bob = wire.user("Refund it", traced(2)).asks(("refund", {}))
    ann.calls(get("/settings"), refund()).hears("ok").says("Done, Ann.")
    bob.calls(refund()).hears("ok").says("Done, Bob.")
    ann.headers = traced(3)
    ann.writes("Thanks").says("Bye.")
    assert wire.grouped(tmp_path) == [[1, 2, 4, 5, 6, 9], bob.ids, []]
    assert wire.grouped(tmp_path, "traceparent") == [[1, 2, 4, 5, 6], bob.ids, [9], []]


@pytest.mark.parametrize(
    "trace_of", [lambda call: call, lambda _: 1], ids=["one for each call", "one for all"]
)
def test_traces_that_do_not_follow_users_are_ignored(tmp_path, trace_of):
    wire = Wire()
    add = wire.add
    wire.add = lambda step, _: add(step, traced(trace_of(len(wire.exchanges) + 1)))
    users = [wire.user(f"Refund A-{n}").asks(("refund", {"order": f"A-{n}"})) for n in range(12)]
    for n, user in enumerate(users):
        user.calls(refund(f"A-{n}")).hears("ok").says("Refunded.")
    assert wire.grouped(tmp_path) == [*(each.ids for each in users), []]


def test_a_named_header_groups_calls_that_nothing_else_would(tmp_path):
    wire = Wire()
    for name in "abab":
        wire.user("Hi", {"X-Chat": name}).says("Hello.").calls(get("/log"))
    wire.add(get("/health"))
    assert wire.grouped(tmp_path, "Header: x-chat") == [[1, 2, 5, 6], [3, 4, 7, 8], [9]]


def test_a_conversation_is_read_across_files_and_proxies_and_a_copy_counts_once(tmp_path):
    wire = Wire()
    wire.user("Refund A-1").asks(("refund", {"order": "A-1"})).calls(refund("A-1")).hears("ok").says(
        "Refunded."
    )
    first, call, last = wire.exchanges
    wire.save(tmp_path / "1.jsonl", [first, last.model_copy(update={"id": 2})], replica="one")
    for name in ("2.jsonl", "copy.jsonl"):
        wire.save(tmp_path / name, [call.model_copy(update={"id": 1, "at": 0})], replica="two")
    traffic = Traffic([tmp_path])
    (conversation,) = traffic.conversations
    history = traffic.read(conversation, {}).history
    assert [(call.name, call.start) for call in history.calls] == [
        ("POST /chat", 0),
        ("refund", 0.1),
        ("POST /chat", 0.2),
    ]


def test_a_request_that_names_the_providers_last_reply_carries_on_from_it(tmp_path):
    wire = Wire()
    for name, body in (("resp_a", "{}"), ("resp_b", "{}"), ("resp_c", '{"previous_response_id": "resp_a"}')):
        step = post("/v1/responses", gives={"id": name}, backend="llm", dialect="openai_responses")
        step["request"]["body"] = '{"input": "Hi"' + body[1:].replace('"p', ', "p', 1)
        wire.add(step)
    assert wire.grouped(tmp_path) == [[1, 3], [2], []]


@pytest.mark.parametrize(
    "body",
    [
        {"messages": [
            {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "1"}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1"}]},
        ]},
        {"messages": [
            {"role": "user", "content": [{"text": "Hi"}]},
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": "1"}}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "1"}}]},
        ]},
        {"contents": [
            {"parts": [{"text": "Hi"}]},
            {"role": "model", "parts": [{"functionCall": {"name": "f"}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "f"}}]},
        ]},
        {"input": [
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": "Hi"},
            {"type": "function_call"},
            {"type": "function_call_output"},
        ]},
    ],
    ids=["Anthropic", "Bedrock", "Gemini", "Responses"],
)  # fmt: skip
def test_each_providers_messages_have_the_same_roles(body):
    assert [each[:2] for each in transcript(body)] == [("user", "Hi"), ("model", ""), ("tool", "")]


def test_an_unknown_way_of_grouping_is_refused():
    with pytest.raises(UserError, match="header:NAME"):
        GroupBy.parse("x-chat")
