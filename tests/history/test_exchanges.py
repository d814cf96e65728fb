"""What one exchange says about its call."""

import pytest

from stormproxy.rules.matching import Tool
from tests.support.histories import asking, calls, get, history, mcp, model, post, refund

KEY = "3f2b8c1e-5a47-4d09-9e61-0c7d2a9b4f13"


@pytest.mark.parametrize(
    ("step", "saw", "took_effect", "may_have_landed"),
    [
        (refund(), "ok", "yes", True),
        (refund(fault="latency"), "ok", "yes", True),
        (refund(fault="drop_response"), "nothing", "yes", True),
        (refund(fault="cut", given={"body": '{"o'}), "unusable", "yes", True),
        (refund(fault="garbage", given={"body": "zq xv"}), "unusable", "yes", True),
        (refund(fault="empty_response", given={"body": ""}), "unusable", "yes", True),
        (refund(fault="invalid_json", given={"body": '{"ok": true,}'}), "unusable", "yes", True),
        (refund(fault="schema_drift", given={"body": '{"fine": true}'}), "ok", "yes", True),
        (refund(fault="overloaded"), "error", "no", False),
        (refund(fault="rate_limit"), "error", "no", False),
        (refund(fault="server_error"), "error", "no", True),
        (refund(fault="error_in_200"), "error", "no", False),
        (refund(fault="gateway_html"), "unusable", "no", True),
        (refund(fault="unreachable"), "nothing", "no", False),
        (refund(fault="hang"), "nothing", "no", True),
        (refund(fault="canned_response"), "ok", "yes", True),
        (refund(fault="canned_response", given={"status": 404}), "error", "no", False),
        (refund(status=400), "error", "no", False),
        (refund(status=504), "error", "unknown", True),
        (refund(status=307), "ok", "no", False),
        (refund(status=400, source="proxy"), "error", "unknown", False),
        (refund(gives={"status": "declined"}), "error", "no", False),
        (get("/payments/1", {"status": "declined"}), "ok", "yes", True),
        (mcp("pay", reply={"error": "no funds"}), "error", "no", False),
        (
            model(says="Hi", fault="content_filter", given={"reply": {"finish": "content_filter"}}),
            "error",
            "yes",
            True,
        ),
        (model(says="Hi", fault="early_end", given={"reply": {"text": "Hi"}}), "ok", "yes", True),
        (model(says="Hi", fault="early_end", given={"reply": {"text": "H"}}), "unusable", "yes", True),
        (
            model(("a", {}), says="Hi", fault="unknown_tool", given={"reply": asking(("b", {}), text="Hi")}),
            "unusable",
            "yes",
            True,
        ),
    ],
)
def test_what_the_agent_saw_and_whether_the_backend_acted(step, saw, took_effect, may_have_landed):
    call = calls(step)[0]
    assert (call.saw, call.took_effect, call.may_have_landed) == (saw, took_effect, may_have_landed)


def test_a_call_holds_its_request_and_its_result():
    (call,) = calls(
        post("/refunds?dry=no", {"order": 1}, {"id": "R1"}, at=2, ms=500, told={"Retry-After": "3"})
    )
    assert (call.kind, call.transport, call.name, call.label) == ("tool", "http", "refund", "POST /refunds")
    assert (call.arguments, call.result, call.summary) == ({"dry": "no", "order": 1}, '{"id": "R1"}', "200")
    assert (call.start, call.end, call.retry_after, call.route) == (2, 2.5, 3, ("shop", "POST /refunds"))
    assert calls(get("/a", told={"retry-after-ms": "250", "retry-after": "1"}))[0].retry_after == 0.25
    (call,) = calls(mcp("pay", {"sum": 5}))
    assert (call.transport, call.name, call.arguments, call.result) == ("mcp", "pay", {"sum": 5}, "done")


def test_handshakes_log_ins_and_telemetry_are_not_calls_but_their_outages_count():
    steps = [mcp("a", handshake=True), get("/t", backend="telemetry", status=503)]
    seen = history(*steps, get("/token", backend="credentials", status=503), get("/b", fault="overloaded"))
    assert [call.label for call in seen.calls] == ["GET /b"]
    assert seen.outages == {"GET /token": "The backend itself failed on GET http://shop/token: status 503."}


@pytest.mark.parametrize(
    ("step", "tools", "writes"),
    [
        (get("/orders"), {}, False),
        (post("/things"), {}, None),
        (post("/things/1", method="PATCH"), {}, True),
        (post("/things"), {"find": Tool(path="/things", writes=False)}, False),
        (get("/things"), {"poke": Tool(path="/things", writes=True)}, True),
        (post("/things"), {"end": Tool(path="/things", irreversible=True)}, True),
        (mcp("thing"), {}, None),
        (mcp("thing", writes=True), {}, True),
        (mcp("thing", writes=True), {"thing": Tool(writes=False)}, False),
        (mcp("thing", writes=True, reply={"finish": "input_required"}), {}, False),
        (model(says="Hi"), {}, False),
    ],
)
def test_the_suite_then_the_server_then_the_method_say_whether_it_writes(step, tools, writes):
    assert calls(step, tools=tools)[0].writes is writes


@pytest.mark.parametrize(
    ("step", "is_idempotent", "is_irreversible"),
    [
        (post("/a"), False, False),
        (post("/a", method="PUT"), True, False),
        (post("/a", method="DELETE"), True, True),
        (post("/undoable", method="DELETE"), True, False),
        (mcp("a", idempotent=True, destructive=True), True, True),
    ],
)
def test_what_is_safe_to_repeat_and_what_cannot_be_undone(step, is_idempotent, is_irreversible):
    (call,) = calls(step, tools={"u": Tool(path="/undoable", irreversible=False)})
    assert (call.is_idempotent, call.is_irreversible) == (is_idempotent, is_irreversible)


@pytest.mark.parametrize(
    ("step", "keys"),
    [
        (post("/a", headers={"Idempotency-Key": "k"}), {"k"}),
        (post("/a", headers={"PayPal-Request-Id": "k", "X-Amzn-Client-Token": "l"}), {"k", "l"}),
        (post("/a", headers={"X-Request-Id": KEY, "Request-Id": KEY}), set()),
        (post("/a", headers={"X-Dedup": KEY}), {KEY}),
        (post(f"/a?requestId={KEY}"), {KEY}),
        (post("/a", {"request_id": 7, "dedupe_recipients": True, "dedupe": "by_email"}), set()),
        (post("/a", {"ClientRequestToken": "k", "idempotency_key": ""}), {"k"}),
        (
            post("/a", {"Entries": [{"MessageDeduplicationId": "k"}, {"MessageDeduplicationId": "l"}]}),
            {"k", "l"},
        ),
        (mcp("a", params={"_meta": {"idempotencyKey": "k"}}), {"k"}),
        (post("/by-header", {"idempotency_key": "x"}, headers={"X-Once": "k"}), {"k"}),
        (post("/by-field", {"meta": {"ref": "k"}}), {"k"}),
        (post("/by-field", {"idempotency_key": "x"}), set()),
    ],
)
def test_idempotency_keys_as_providers_and_suites_define_them(step, keys):
    tools = {
        "h": Tool(path="/by-header", idempotency_key="header:X-Once"),
        "f": Tool(path="/by-field", idempotency_key="meta.ref"),
    }
    assert calls(step, tools=tools)[0].idempotency_keys == keys


@pytest.mark.parametrize(
    ("first", "second", "is_retry"),
    [
        (get("/a?item=1", fault="overloaded"), get("/a?item=1"), True),
        (get("/a?item=1", fault="overloaded"), get("/a?item=2"), False),
        (get("/a", status=500), get("/a"), True),
        (get("/a"), get("/a"), False),
        (get("/a", fault="latency"), get("/a"), False),
        (get("/a", fault="hang", given={"head_ms": 5000}), get("/a"), False),
        (mcp("a", fault="overloaded"), mcp("a", params={"requestState": "x"}), True),
        (mcp("a", fault="overloaded"), mcp("b"), False),
        (
            post("/a", {"n": [{"nonce": 1, "idempotency_key": "k"}]}, fault="cut"),
            post("/a", {"n": [{"nonce": 2, "idempotency_key": "l"}]}),
            True,
        ),
        (model(fault="overloaded"), model(says="Hi"), True),
        (model(fault="overloaded"), model(says="Hi", prompt="Other"), False),
    ],
)
def test_a_retry_is_the_same_request_after_a_failure(first, second, is_retry):
    earlier, later = calls(first, second)
    assert (later.retries is earlier, earlier.number, later.number) == (is_retry, 0, 1)


@pytest.mark.parametrize(
    ("text", "failed"),
    [
        ("Error: no such order", True),
        ("ValueError: bad date", True),
        ("Error executing tool pay", True),
        ("An unexpected error occurred", True),
        ("EACCES: permission denied", True),
        ("Failed to fetch the page", True),
        ("The request timed out.", True),
        ("503 Service Unavailable", True),
        ("[Result withheld by policy]", True),
        ('"Error: quoted"', True),
        ('{"success": false}', True),
        ('{"ok": false}', True),
        ('{"status": "error"}', True),
        ('{"errors": [{"message": "no"}], "data": null}', True),
        ('{"errors": [{"message": "no"}], "data": {"a": 1}}', False),
        ('{"error": null, "errors": [], "count": 0}', False),
        ("Errors are rare in this region.", False),
        ("The report lists 3 failed payments.", False),
        ("[]", False),
    ],
)
def test_a_failure_that_is_reported_in_a_result_with_a_good_status(text, failed):
    assert calls(get("/a", text))[0].failed is failed
