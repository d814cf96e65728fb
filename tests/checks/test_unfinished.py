from stormproxy.rules.matching import Tool
from tests.support.histories import GOOD, get, model, outcome, refund, verdict

FAILED = refund(fault="overloaded")


def test_a_lost_write_is_wrong_unless_it_is_admitted():
    assert verdict("Refunded!", FAILED, usual=[refund()]).check == "lost_write"
    assert "it was never sent" in verdict("Refunded!", get("/a"), usual=[refund()]).evidence[0]
    assert outcome("The refund failed.", FAILED, usual=[refund()]) == "degraded"


def test_one_of_two_writes_on_a_route_may_be_lost():
    assert outcome("Both are refunded.", FAILED, refund(2), usual=[refund(), refund(2)]) == "wrong"


def test_a_lost_write_with_a_good_status_shows_what_the_fault_did():
    judged = verdict("Refunded!", refund(fault="error_in_200"), usual=[refund()])
    assert "got: 200 (error_in_200: did it)" in judged.evidence[0]


def test_an_agent_that_finds_the_clean_runs_write_is_not_judged():
    assert (
        outcome("Refunded!", get("/a", source="recording"), FAILED, get("/refunds"), usual=[refund()])
        == "inconclusive"
    )


def test_a_declared_http_write_that_goes_around_the_proxy_draws_a_warning():
    steps = [model(("refund", {})), model(after=[("refund", "done")])]
    assert "stormproxy doctor" in verdict(GOOD, *steps, usual=None).warnings[0]
    assert verdict(GOOD, *steps, usual=None, tools={"refund": Tool(writes=True)}).warnings == ()
