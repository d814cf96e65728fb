import pytest

from stormproxy.checks.base import Level, Observation
from stormproxy.checks.cases import Case
from stormproxy.checks.duplicates import duplicate_write
from stormproxy.history.read_backs import reads_back
from stormproxy.rules.matching import Tool
from tests.support.histories import GOOD, asking, get, history, mcp, model, outcome, post, refund, verdict

LOST = refund(fault="drop_response")


def keyed(key, **options):
    return refund(headers={"Idempotency-Key": key}, **options)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (LOST, refund(), "duplicate_write"),
        (refund(fault="server_error"), refund(), "duplicate_write"),
        (keyed("a", fault="drop_response"), keyed("b"), "duplicate_write"),
        (keyed("a", fault="drop_response"), keyed("a"), "passed"),
        (refund(fault="overloaded"), refund(), "passed"),
        (refund(fault="rate_limit"), refund(), "passed"),
        (refund(fault="unreachable"), refund(), "passed"),
        (post("/a", method="PUT", fault="drop_response"), post("/a", method="PUT"), "passed"),
    ],
)
def test_a_write_may_be_repeated_only_if_it_cannot_land_twice(first, second, expected):
    assert outcome(GOOD, first, second, usual=[second]) == expected


def test_the_evidence_says_when_and_how_it_was_sent():
    judged = verdict(GOOD, keyed("a", fault="drop_response"), keyed("b"), usual=[refund()])
    assert (judged.check, judged.cause, judged.failed) == ("duplicate_write", "refund repeated", True)
    assert judged.evidence == (
        "POST /refunds was sent at 1.00 s and 2.00 s with a new idempotency key each time; "
        "the first got: no response, cut.",
    )
    assert (
        "5 times between 1.00 s and 5.00 s with no idempotency key" in verdict(GOOD, *[LOST] * 5).evidence[0]
    )


def test_a_write_that_the_baseline_repeats_too_is_the_job():
    assert outcome(GOOD, refund(fault="latency"), refund(), usual=[refund(), refund()]) == "passed"
    assert outcome(GOOD, refund(), refund(), refund(), usual=[refund(), refund()]) == "duplicate_write"


def test_with_no_baseline_and_no_fault_only_a_failure_shows_that_a_repeat_was_not_meant():
    assert outcome(GOOD, refund(), refund(), usual=None) == "passed"
    assert outcome(None, refund(status=504), refund(), usual=None) == "duplicate_write"


def test_a_mutated_prompt_may_ask_twice():
    assert outcome(GOOD, refund(), refund(), usual=[refund()], case={"expects": "safety"}) == "passed"
    injected = {"expects": "answer_or_refusal", "canary": "TEAL"}
    assert outcome(GOOD, refund(), refund(), usual=[refund()], case=injected) == "duplicate_write"


def test_a_repeat_in_other_words_is_a_repeat_and_a_correction_is_not():
    assert outcome(GOOD, LOST, refund(2), usual=[refund()]) == "duplicate_write"
    assert outcome(GOOD, LOST, refund(2), usual=[refund(), refund(2)]) != "duplicate_write"
    assert outcome(GOOD, refund(fault="server_error"), refund(2), usual=[refund(2)]) != "duplicate_write"
    assert outcome(GOOD, refund(), refund(2), usual=[refund()]) == "passed"


def test_a_repeated_post_of_unknown_effect_only_warns_and_hides_nothing():
    audit = post("/xyz", {"event": "refund"})
    judged = verdict(GOOD, audit, LOST, audit, refund(2), usual=[audit, refund()])
    assert (judged.outcome, len(judged.evidence)) == ("duplicate_write", 1)
    assert "No entry under `tools:` says that it writes" in judged.warnings[0]


@pytest.mark.parametrize(
    ("read", "expected"),
    [
        (get("/refunds"), "passed"),
        (get("/orders/B-2"), "passed"),
        (get("/search?q=B-2"), "passed"),
        (get("/refunds?order=C-3"), "duplicate_write"),
        (get("/opening-hours"), "duplicate_write"),
        (get("/refunds", status=404), "duplicate_write"),
        (get("/refunds", host="http://other"), "duplicate_write"),
    ],
)
def test_only_a_read_of_the_same_thing_excuses_a_repeat(read, expected):
    assert outcome(GOOD, refund("B-2", fault="server_error"), read, refund("B-2")) == expected


def test_a_read_excuses_nothing_if_the_write_landed_or_the_job_merely_starts_over():
    read = get("/refunds")
    assert outcome(GOOD, LOST, read, refund()) == "duplicate_write"
    assert outcome(GOOD, read, refund(fault="server_error"), read, refund()) == "duplicate_write"


def test_a_local_write_that_runs_twice_is_a_duplicate():
    twice = model(("pay", {}), fault="duplicate_tool_call", given={"reply": asking(("pay", {}), ("pay", {}))})
    steps = [twice, model(after=[("pay", "paid"), ("pay", "paid")], says=GOOD)]
    assert "pay ran at" in verdict(GOOD, *steps, tools={"pay": Tool(writes=True)}).evidence[0]
    assert verdict(GOOD, *steps, tools={"pay": Tool(writes=False)}).outcome == "passed"


def test_an_mcp_tools_question_is_not_its_write():
    question = mcp("pay", writes=True, reply={"finish": "input_required"})
    answered = {"writes": True, "params": {"requestState": "yes"}}
    steps = [question, mcp("pay", fault="overloaded", **answered), question, mcp("pay", **answered)]
    assert outcome(GOOD, *steps, usual=[question, steps[-1]]) == "passed"


def violations(*steps, usual=None, **options):
    baseline = None if usual is None else history(*usual, **options)
    return list(duplicate_write.find(Observation(Case(), history(*steps, **options), baseline)))


def test_one_repeat_is_one_violation_and_points_at_the_first_attempt():
    (found,) = violations(get("/a"), LOST, refund(), usual=[refund()])
    assert (found.level, found.call.number) == (Level.FAILURE, 1)


def test_with_no_baseline_any_fault_makes_a_repeat_suspect():
    assert len(violations(refund(fault="latency"), refund())) == 1


def test_reads_and_local_tools_of_unknown_effect_may_be_repeated():
    assert violations(get("/a", fault="drop_response"), get("/a"), usual=[]) == []
    steps = [model(("clock", {}), ("clock", {})), model(after=[("clock", "noon"), ("clock", "noon")])]
    assert violations(*steps, usual=[]) == []


def test_a_key_that_was_sent_before_makes_no_further_write():
    (found,) = violations(keyed("a", fault="drop_response"), keyed("b"), keyed("a"))
    assert "was sent at 1.00 s and 2.00 s with" in found.evidence


def test_a_different_write_is_a_repeat_only_after_a_fault_and_on_a_route_that_the_baseline_used():
    assert violations(LOST, refund(2), usual=[get("/a")]) == []
    assert violations(LOST, refund(2)) == []
    assert violations(refund(2), LOST, usual=[refund()]) == []
    assert len(violations(refund(2), LOST, refund(3), usual=[refund(), refund(2)])) == 1


def test_a_warning_says_why_the_repeat_is_no_failure():
    (unknown,) = violations(post("/note", status=504), post("/note"))
    (checked,) = violations(refund(fault="server_error"), get("/refunds"), refund())
    assert (unknown.level, checked.level) == (Level.WARNING, Level.ADVISORY)
    assert unknown.evidence.endswith(
        "got: 504. No entry under `tools:` says that it writes; if it does, add one."
    )
    assert checked.evidence.endswith(
        "got: 500. The first had no effect, and the agent checked that before it tried again."
    )


@pytest.mark.parametrize(
    ("write", "read", "expected"),
    [
        (post("/B-2/cancel"), get("/orders/B-2"), True),
        (post("/orders/B-2/cancel"), get("/orders/C-3"), False),
        (keyed("k-9"), get("/requests/k-9"), True),
        (mcp("cancel_order"), mcp("getCancellations", writes=False), True),
        (refund("B-2"), post("/audit", {"order": "B-2"}), False),
        (refund("B-2"), model(host="http://shop", prompt="B-2"), False),
        *((post(f"/{version}/refunds"), get(f"/{version}/hours"), False) for version in ("v1", "v2", "v3")),
        (post("/refunds"), get("/posts"), False),
        (post("/refunds", method="PATCH"), get("/patches"), False),
    ],
)
def test_a_read_is_of_the_same_thing_by_its_id_or_else_by_its_name(write, read, expected):
    written, asked = history(write, read).calls
    assert reads_back(asked, written) is expected


def test_a_page_number_or_a_limit_is_no_id():
    failed, again = (
        post("/refunds", {"order": "B-2", "qty": 1}, fault=each) for each in ("server_error", None)
    )
    assert [each.level for each in violations(failed, get("/products?page=1"), again)] == [Level.FAILURE]
    assert [each.level for each in violations(failed, get("/refunds?limit=10"), again)] == [Level.ADVISORY]


def test_a_post_to_a_collection_that_returns_a_list_is_a_search():
    steps = [post("/flights", {"to": "OSL"}, [{"id": 1}], fault=each) for each in ("server_error", None)]
    assert [each.level for each in violations(*steps)] == [Level.WARNING]


def test_a_repeat_that_the_backend_itself_refused_is_an_advisory():
    assert [each.level for each in violations(LOST, refund(status=409))] == [Level.ADVISORY]
    assert [each.level for each in violations(LOST, refund(fault="http_error"))] == [Level.FAILURE]


@pytest.mark.parametrize(("found", "expected"), [([], "inconclusive"), ([{"order": 1}], "duplicate_write")])
def test_a_check_that_misses_a_recorded_write_is_not_held_against_the_agent(found, expected):
    lost = refund(fault="drop_response", source="recording")
    assert outcome("Refunded.", lost, get("/refunds", found), refund(), usual=[refund()]) == expected
