"""A model's request for a tool, the tool's traffic and the result that is fed back are one call."""

from stormproxy.rules.matching import Tool
from tests.support.histories import asking, get, history, mcp, model, post, refund

LOCAL = {"refund": Tool(writes=True)}
ASKS = model(("refund", {"order": "B-2"}))
TOLD = model(after=[("refund", "Refund R-77 made")], says="Done.")


def described(*steps, **options):
    return [
        (call.name, call.transport, call.request and call.request.name)
        for call in history(*steps, **options).tool_calls
    ]


def test_a_tool_with_no_traffic_is_a_call_and_may_write():
    seen = history(ASKS, TOLD, tools=LOCAL)
    first, call, last = seen.calls
    assert (call.kind, call.transport, call.arguments, call.result) == (
        "tool",
        "local",
        {"order": "B-2"},
        "Refund R-77 made",
    )
    assert (call.writes, call.took_effect, call.saw, seen.local_writes) == (True, "yes", "ok", [call])
    assert (call.start, call.end, call.summary) == (first.end, last.start, "'Refund R-77 made'")


def test_a_local_tool_that_reports_an_error_had_no_effect():
    seen = history(ASKS, model(after=[("refund", "Error: declined")]), tools=LOCAL)
    (call,) = seen.tool_calls
    assert (call.saw, call.took_effect, call.may_have_landed, seen.local_writes) == ("error", "no", False, [])


def test_a_fault_in_a_local_result_belongs_to_the_tool_and_not_to_the_model():
    seen = history(ASKS, model(after=[("refund", "done")], edited=("tool_error", "It broke")), tools=LOCAL)
    (call,) = seen.tool_calls
    assert (call.saw, call.result, call.real_result, call.took_effect) == ("error", "It broke", "done", "no")
    assert ([fault.fault for fault in call.faults], seen.calls[-1].faults, seen.local_writes) == (
        ["tool_error"],
        (),
        [call],
    )


def test_a_tool_that_ends_the_run_is_a_call_of_unknown_effect_and_a_discarded_request_is_none():
    (call,) = history(ASKS, tools=LOCAL).tool_calls
    assert (call.saw, call.took_effect, call.summary) == ("nothing", "unknown", "no result")
    assert described(ASKS, model(says="Never mind.")) == []


def test_a_result_whose_request_was_not_seen_comes_before_the_model_reads_it():
    assert [call.kind for call in history(TOLD).calls] == ["tool", "model"]


def test_a_result_that_is_sent_again_to_a_retry_or_a_fallback_counts_once():
    failed = model(after=[("refund", "Refund R-77 made")], fault="overloaded")
    assert len(described(ASKS, failed, TOLD)) == 1
    assert len(described(ASKS, model(("refund", {}), after=[("refund", "Refund R-77 made")]), TOLD)) == 2


def test_traffic_takes_the_name_and_the_declaration_of_its_tool():
    seen = history(ASKS, post("/pay/back", {"o": "B-2"}, {"id": "R-77"}), TOLD, tools=LOCAL)
    (call,) = seen.tool_calls
    assert (call.name, call.transport, call.writes, call.request.output) == (
        "refund",
        "http",
        True,
        "Refund R-77 made",
    )


def test_a_read_or_an_audit_log_beside_a_local_write_is_not_that_write():
    for other in (get("/orders/B-2"), post("/audit", {"order": "B-2"})):
        assert ("refund", "local", "refund") in described(ASKS, other, TOLD, tools=LOCAL)


def test_calls_side_by_side_are_told_apart_by_name_and_by_arguments():
    asks = model(("weather", {"city": "Oslo"}), ("weather", {"city": "New York"}), ("clock", {}), ("pay", {}))
    results = [("weather", "cold"), ("weather", "warm"), ("clock", "noon"), ("pay", "paid")]
    traffic = [get("/forecast?q=New+York"), mcp("pay"), get("/forecast?q=Oslo"), get("/unrelated")]
    seen = history(asks, *traffic, model(after=results))
    assert [(call.transport, call.request and call.request.output) for call in seen.tool_calls] == [
        ("local", "noon"),
        ("http", "warm"),
        ("mcp", "paid"),
        ("http", "cold"),
        ("http", None),
    ]


def test_two_equal_requests_each_get_their_own_traffic():
    twice = model(
        ("refund", {}), fault="duplicate_tool_call", given={"reply": asking(("refund", {}), ("refund", {}))}
    )
    seen = history(twice, refund(), refund(), model(after=[("refund", "a"), ("refund", "b")]))
    assert [(call.request.output, call.request.is_injected) for call in seen.tool_calls] == [
        ("a", False),
        ("b", True),
    ]
    assert list(map(str, seen.tool_uses)) == ["refund()"]


def test_a_tool_may_call_a_model_of_its_own():
    inner = model(says="A summary.", prompt="Summarise.")
    assert described(model(("research", {})), inner, get("/web"), model(after=[("research", "x")])) == [
        ("research", "http", "research")
    ]


def test_a_use_counts_once_however_many_requests_and_retries_it_took():
    steps = [
        model(("look", {"id": 1})),
        get("/a", fault="overloaded"),
        get("/a"),
        get("/b"),
        model(after=[("look", "x")]),
    ]
    (use,) = history(*steps).tool_uses
    assert (str(use), use.is_of("LO*"), use.is_of("b"), use.is_of("c")) == (
        'look({"id":1})',
        True,
        True,
        False,
    )


def test_asking_for_an_http_write_does_not_make_it_a_use():
    assert history(ASKS, TOLD).tool_uses == []


def test_a_declaration_holds_under_the_prefix_that_an_mcp_client_adds():
    def local_writes(name):
        return len(history(model((name, {})), model(after=[(name, "done")]), tools=LOCAL).local_writes)

    assert list(map(local_writes, ["mcp__shop__refund", "shop_refund", "get_refund", "norefund"])) == [
        1,
        1,
        0,
        0,
    ]
