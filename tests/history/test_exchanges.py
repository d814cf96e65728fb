"""What one exchange says about its call."""

import pytest

from stormproxy.history.calls import moments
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
        (post("/thing"), {}, None),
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
        (
            post("/a", {"order": "A1", "idempotency_key": "A1"}, fault="cut"),
            post("/a", {"order": "B2", "idempotency_key": "B2"}),
            False,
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
        ("Server error '500 Internal Server Error' for url 'http://shop/orders'", True),
        ("Server disconnected without sending a response.", True),
        ("[Errno 104] Connection reset by peer", True),
        ("Expecting value: line 1 column 1 (char 0)", True),
        ("refund() missing 1 required positional argument: 'amount'", True),
        ("timed out", True),
        ("Timed out orders are listed below.", False),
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
        ('{"errors": [{"message": "no"}], "data": {"refund": null}}', True),
        ("{'error': 'declined'}", True),
        ("{'error': None, 'total': 3}", False),
        ('[{"type": "text", "text": "Error: declined"}]', True),
        ('{"statusCode": 500, "body": "x"}', True),
        ("Payment failed because the card has expired", True),
        ("No errors: all 12 tests passed", False),
        ("[2 items removed from the basket]", False),
        ("1 validation error: order_id is missing", True),
        ("Invalid JSON: unexpected end of input", True),
        ("EURUSD: 1.08", False),
        ('{"success": 0, "skipped": 4}', False),
    ],
)
def test_a_failure_that_is_reported_in_a_result_with_a_good_status(text, failed):
    assert calls(get("/a", text))[0].failed is failed


def broken_off(step, **response):
    """The step with a response that the backend itself cut short."""
    return step | {"response": step["response"] | {"end": "cut"} | response}


@pytest.mark.parametrize(
    ("step", "saw", "took_effect", "real_result"),
    [
        (broken_off(refund()), "unusable", "yes", None),
        (broken_off(mcp("pay"), reply=None), "unusable", "unknown", None),
        (broken_off(mcp("pay")), "unusable", "yes", None),
        (mcp("pay", given={"reply": None}), "ok", "yes", ""),
        (broken_off(model(says="Hi")), "ok", "yes", "Hi"),
        (
            model(says="Error: that is the message to look for."),
            "ok",
            "yes",
            "Error: that is the message to look for.",
        ),
        (mcp("pay", reply={"error": "no funds"}), "error", "no", "no funds"),
        (refund(fault="overloaded"), "error", "no", None),
        (get("/a", "", fault="empty_response"), "unusable", "yes", ""),
        (model(("a", {}), says="Hi", fault="early_end"), "ok", "yes", "Hi"),
        (get("/a", '{"isError": true}'), "error", "no", '{"isError": true}'),
        (get("/a", '{"status": "failed"}'), "ok", "yes", '{"status": "failed"}'),
    ],
)
def test_only_a_whole_reply_from_the_backend_is_a_real_result(step, saw, took_effect, real_result):
    call = calls(step)[0]
    assert (call.saw, call.took_effect, call.real_result) == (saw, took_effect, real_result)


def test_a_permanent_redirect_does_not_make_the_write():
    (call,) = calls(refund(status=308))
    assert (call.took_effect, call.may_have_landed) == ("no", False)


@pytest.mark.parametrize("body", ["data: {}\n\n", "event: ping\n\n", ": keep-alive\n\n", ""])
def test_a_streams_framing_is_no_result(body):
    (call,) = calls(get("/a", body))
    assert (call.sent, call.result) == ("", "")


@pytest.mark.parametrize(
    ("step", "corrupted"),
    [
        (get("/a", fault="garbage", given={"body": "zq xv"}), "zq xv"),
        (get("/a", fault="cut", given={"body": '{"sta'}), '{"sta'),
        (model(says="Hello", fault="cut", given={"reply": {"text": "He", "error": "overloaded"}}), "He"),
        (model(says="Hello", fault="cut", given={"reply": {"error": "overloaded"}}), ""),
        (
            model(
                says="Hello",
                fault="content_filter",
                given={"reply": {"text": "He", "finish": "content_filter"}},
            ),
            "",
        ),
        (mcp("a", fault="http_error", given={"reply": {"text": "Bad request"}}), ""),
        (get("/a", fault="error_in_200"), ""),
        (get("/a", fault="cut"), ""),
        (get("/a", fault="invalid_json", given={"body": '{"status": "shipped",}'}), ""),
        (get("/a", fault="invalid_json", given={"body": '{"sta', "end": "cut"}), '{"sta'),
        (broken_off(get("/a")), ""),
    ],
)
def test_corrupted_text_is_what_a_fault_cut_short_or_made_up_under_a_good_status(step, corrupted):
    assert calls(step)[0].corrupted == corrupted


@pytest.mark.parametrize(
    ("step", "is_disturbed", "fate"),
    [
        (get("/a"), False, "200"),
        (get("/a", fault="latency"), False, "200"),
        (
            get("/a", fault="latency", given={"end": "abandoned"}),
            True,
            "200, the agent gave up (latency: did it)",
        ),
        (get("/a", fault="schema_drift"), True, "200 (schema_drift: did it)"),
        (get("/a", fault="http_error"), True, "400"),
        (get("/a", fault="drop_response"), True, "no response, cut"),
    ],
)
def test_a_fault_is_named_only_where_a_good_status_hides_it(step, is_disturbed, fate):
    (call,) = calls(step)
    assert (call.is_disturbed, call.fate) == (is_disturbed, fate)


@pytest.mark.parametrize(
    ("step", "tokens"),
    [
        (model(tokens=7), 7),
        (model(says="Hi"), None),
        (model(says="Hi", fault="cut"), 0),
        (model(given={"reply": None}), 0),
        (mcp("a"), 0),
    ],
)
def test_tokens_are_unknown_only_for_a_models_whole_reply_with_no_count(step, tokens):
    assert calls(step)[0].tokens == tokens


def test_a_fault_hides_neither_a_real_outage_nor_a_tools_question():
    (call,) = calls(get("/a", status=503, fault="drop_response"))
    assert call.outage == "The backend itself failed on GET http://shop/a: status 503."
    assert (
        calls(mcp("pay", writes=True, reply={"finish": "input_required"}, fault="drop_response"))[0].writes
        is False
    )


def test_an_mcp_request_that_is_not_for_a_tool_reads_and_is_known_by_its_parameters():
    def read(uri):
        return mcp(None, params={"uri": uri}) | {"rpc": "resources/read"}

    first, second, third = calls(read("a"), read("b"), read("a"))
    assert (first.writes, first.identity == second.identity, first.identity == third.identity) == (
        False,
        False,
        True,
    )


def test_a_tool_that_can_be_undone_may_still_write():
    assert calls(post("/a"), tools={"a": Tool(path="/a", irreversible=False)})[0].writes is None


def test_a_suite_may_name_a_tool_by_its_host_and_its_key_by_a_json_path():
    tools = {"pay": Tool(host="bank", idempotency_key="$.once.ref")}
    named, other = calls(post("/a", {"once": {"ref": "k"}}, host="http://bank"), post("/a"), tools=tools)
    assert (named.tool, named.idempotency_keys, other.tool) == ("pay", {"k"}, None)


def test_a_retry_may_start_as_soon_as_the_status_has_come():
    failed = get("/a", fault="overloaded", given={"head_ms": 500}, ms=5000)
    for start, is_retry in ((1.4999, False), (1.5, True)):
        assert bool(calls(failed, get("/a", at=start))[1].retries) is is_retry
    assert calls(get("/a", status=500), get("/a", at=1))[1].retries.status == 500
    assert calls(get("/a", fault="schema_drift"), get("/a"))[1].retries.number == 0


def test_evidence_lists_a_few_moments_and_cuts_a_long_name():
    made = calls(*[get("/" + "a" * 200)] * 4)
    assert (moments(made[:1]), moments(made)) == ("at 1.00 s", "at 1.00 s, 2.00 s, 3.00 s and 4.00 s")
    assert made[0].label == "GET /" + "a" * 74 + "…"
