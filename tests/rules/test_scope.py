"""Who a scope lets be faulted."""

import json
from hashlib import md5

import pytest

from stormproxy.core.errors import UserError
from stormproxy.dialects.reply import ToolCall
from stormproxy.rules.loading import read_profile_file
from stormproxy.rules.profile import Profile
from stormproxy.rules.schedule import Schedule
from tests.support import chat
from tests.support.backend import stream, whole
from tests.support.offline import call_to
from tests.support.providers import FORMATS, request

HALF = {"sample": "50%"}


def scoped(scope, seed=1):
    return Schedule(
        [Profile.model_validate({"name": "p", "scope": scope, "rules": [{"fault": "latency"}]})], seed, 0
    )


def asking(*turns, headers=(), **fields):
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(turns)]
    return call_to("/v1/chat/completions", {"model": "m", "messages": messages} | fields, headers=headers)


def traced(number):
    return [("traceparent", f"00-{md5(b'%d' % number).hexdigest()}-{number + 1:016x}-01")]


def opening(*, is_in):
    return next(text for n in range(50) if bool(scoped(HALF).fire(asking(text := f"Hi {n}"), 0)) is is_in)


def model_asks(rules, name, arguments, *, is_in):
    call = asking(opening(is_in=is_in))
    asked = [ToolCall("call_1", name, json.dumps(arguments))]
    rules.conversations.note_reply(call, rules.place(call).conversation, asked, "")


@pytest.mark.parametrize(
    ("by", "call_of"),
    [
        ("Header: X-User", lambda n, turn: call_to(f"/{turn}", headers=[("x-user", f"u{n}")])),
        ("conversation", lambda n, turn: call_to(f"/{turn}", headers=traced(n))),
        ("conversation", lambda n, turn: asking(f"I am user {n}", *["Go on", "More"] * turn)),
        ("conversation", lambda n, turn: asking("Hello", *["Go on", "More"] * turn, user=f"u{n}")),
        (
            "conversation",
            lambda n, turn: call_to(
                "/v1/responses", {"model": "m", "input": str(turn), "conversation": f"c{n}"}
            ),
        ),
    ],
)
def test_a_sample_is_its_share_and_the_same_on_every_turn_and_replica(by, call_of):
    def sampled(turn, replica, **changes):
        rules = scoped({"sample": "20%", "by": by} | changes, seed=replica)
        return {n for n in range(400) if rules.fire(call_of(n, turn), 0)}

    first = sampled(0, replica=1)
    assert 55 < len(first) < 105
    assert sampled(2, replica=2) == first
    assert sampled(0, 1, sample="50%") > first
    assert sampled(0, 1, seed=7) != first


@pytest.mark.parametrize("dialect", FORMATS)
def test_a_conversation_keeps_its_name_in_every_dialect(dialect):
    rules = scoped(HALF)
    names = {rules.place(call_to(*request(dialect, results=each))).conversation for each in ((), [("a", 1)])}
    assert len(names) == 1
    assert all(names)


@pytest.mark.parametrize("by", ["conversation", "header:x-user"])
def test_a_call_that_cannot_be_placed_is_out_even_of_a_whole_sample(by):
    rules = scoped({"sample": "100%", "by": by})
    follows_unknown = call_to(
        "/v1/responses", {"model": "m", "input": "Hi", "previous_response_id": "resp_9"}
    )
    for call in (call_to("/orders/A-1"), asking(), follows_unknown):
        assert (rules.place(call).in_scope, rules.fire(call, 0)) == (False, [])
    assert "its scope left out 3 matching requests" in rules.rule_stats["p#1"].shortfall()


def test_an_opening_that_all_users_share_does_not_put_them_all_in_scope():
    rules, example = scoped(HALF), opening(is_in=True)
    faulted = [n for n in range(50) if rules.fire(asking(example, "An example", f"Question {n}"), 0)]
    assert faulted[:4] == [0, 1, 2, 3]
    assert 15 < len(faulted) < 35
    later = [
        n
        for n in range(4, 50)
        if rules.fire(asking(example, "An example", f"Question {n}", "Yes", "More"), 0)
    ]
    assert later == faulted[4:]
    assert not rules.fire(asking(example), 0)


def test_a_match_and_a_sample_must_both_hold():
    tenant = {"match": {"header": {"x-tenant": "acme"}}}
    calls = [
        asking(opening(is_in=is_in), headers=[("x-tenant", name)])
        for name in ("acme", "other")
        for is_in in (True, False)
    ]
    assert [scoped(tenant).place(call).in_scope for call in calls] == [True, True, False, False]
    assert [scoped(tenant | HALF).place(call).in_scope for call in calls] == [True, False, False, False]


def mcp(name, **arguments):
    body = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": name, "arguments": arguments},
    }
    return call_to("/mcp", body)


REFUND = ("refund", {"order": "A-1001", "amount": 20.0})


@pytest.mark.parametrize(
    ("inside", "outside", "call", "expected"),
    [
        (REFUND, ("refund", {"order": "B-2", "amount": 20}), call_to("/v2/A-1001?amount=20"), True),
        (REFUND, None, mcp("refund", order="A-1001", amount=20), True),
        (REFUND, None, call_to("/refunds", {"order": "C-3003", "amount": 20}), False),
        (REFUND, REFUND, call_to("/refunds", REFUND[1]), False),
        (
            ("refund", {"amount": 20}),
            ("refund", {"order": "B-2", "why": "late"}),
            call_to("/refunds/B-2?amount=20"),
            False,
        ),
        (("search", {"limit": 10}), None, call_to("/orders?limit=10"), False),
        (("list_orders", {}), ("weather", {"city": "Oslo"}), call_to("/orders"), True),
        (("list_orders", {}), ("list_orders", {}), call_to("/orders"), False),
        (("get_time", {}), None, mcp("get_balance"), False),
    ],
)
def test_a_tool_call_is_in_scope_only_if_no_one_else_can_have_made_it(inside, outside, call, expected):
    rules = scoped(HALF)
    model_asks(rules, *inside, is_in=True)
    if outside:
        model_asks(rules, *outside, is_in=False)
    assert bool(rules.fire(call, 0)) is expected


def test_a_traced_tool_goes_with_its_untraced_model():
    rules = scoped(HALF)
    model_asks(rules, *REFUND, is_in=False)
    assert not any(rules.fire(call_to("/refunds", REFUND[1], headers=traced(n)), 0) for n in range(20))


@pytest.mark.parametrize("streamed", [False, True])
def test_the_proxy_follows_a_conversation_to_its_tool_and_forgets_it_when_answered(proxy, backend, streamed):
    reply = stream(chat.events(tool=True)) if streamed else whole(chat.completion(tool=True))
    profile = {"name": "p", "scope": HALF, "rules": [{"fault": "http_error", "match": {"backend": "tool"}}]}
    result = {"role": "tool", "tool_call_id": "call_1", "content": "Done"}
    proxy.control.put(
        "/v1/lanes/main/trial", json={"id": "t", "seed": 1, "profiles": [profile], "lease_seconds": 60}
    )
    statuses = []
    with proxy.client() as client:
        for is_in in (False, True):
            body = asking(opening(is_in=is_in)).body
            backend.answer = reply
            client.post(f"{backend.http}/v1/chat/completions", json=body)
            backend.answer = whole(chat.completion())
            statuses.append(client.get(f"{backend.http}/orders/A-1001").status_code)
            client.post(
                f"{backend.http}/v1/chat/completions", json=body | {"messages": [*body["messages"], result]}
            )
        statuses.append(client.get(f"{backend.http}/orders/A-1001").status_code)
    exchanges = proxy.control.delete("/v1/lanes/main/trial").json()["exchanges"]
    assert [status == 200 for status in statuses] == [True, False, True]
    assert [each["in_scope"] for each in exchanges] == [False] * 3 + [True] * 3 + [False]


def test_a_request_goes_with_the_stored_reply_that_it_follows(proxy, backend):
    profile = {"name": "p", "scope": HALF, "rules": [{"fault": "latency", "with": {"delay": "1ms"}}]}
    proxy.control.put(
        "/v1/lanes/main/trial", json={"id": "t", "seed": 1, "profiles": [profile], "lease_seconds": 60}
    )
    with proxy.client() as client:
        for n in range(8):
            backend.answer = whole(
                {"id": f"resp_{n}", "object": "response", "status": "completed", "output": []}
            )
            client.post(f"{backend.http}/v1/responses", json={"model": "m", "input": f"Hi {n}"})
        backend.answer = whole({"id": "resp_last", "object": "response", "output": []})
        for n in range(8):
            client.post(
                f"{backend.http}/v1/responses",
                json={"model": "m", "input": "Yes", "previous_response_id": f"resp_{n}"},
            )
    placed = [each["in_scope"] for each in proxy.control.delete("/v1/lanes/main/trial").json()["exchanges"]]
    assert placed[:8] == placed[8:]
    assert set(placed) == {True, False}


@pytest.mark.parametrize(
    ("scope", "message"),
    [
        ("{sample: 10}", "for a percentage, write 10%"),
        ("{sample: 120%}", "at most 100%"),
        ("{sample: 10%, by: user}", "write conversation"),
        ("{by: conversation}", "'sample' is missing"),
        ("{}", "'sample' is missing"),
        ("{match: {}}", "would hold for everyone"),
    ],
)
def test_a_scope_that_may_be_a_mistake_is_refused(tmp_path, scope, message):
    (tmp_path / "p.yaml").write_text(f"rules: [{{fault: cut}}]\nscope: {scope}")
    with pytest.raises(UserError, match=f"p.yaml:2: scope.*{message}"):
        read_profile_file(tmp_path / "p.yaml")


def test_a_profile_for_one_tenant_may_rightly_be_idle():
    scopes = ({"match": {"header": {"x-tenant": "test"}}}, {"sample": "10%"})
    profiles = (
        Profile.model_validate({"name": "p", "scope": each, "rules": [{"fault": "cut"}]}) for each in scopes
    )
    assert [each.is_selective for each in profiles] == [True, False]
