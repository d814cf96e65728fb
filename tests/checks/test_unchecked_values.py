import pytest

from stormproxy.checks.invariants.content import Contains
from tests.support.histories import get, post, verdict

READ = get("/orders/7", {"total": 42.5})
MISREAD = get("/orders/7", {"total": 42.5}, fault="wrong_value", given={"body": '{"total": 52.5}'})
HELD_BACK = {"source": "proxy", "status": 400, "proxy_error": "stormproxy replay miss"}


def judged(answer, *writes, cents=4250, **options):
    usual = [READ, post("/refunds", {"cents": cents})]
    found = verdict(answer, MISREAD, *writes, usual=usual, **options)
    return found.outcome, [each.violation.cause for each in found.advisories]


@pytest.mark.parametrize(("how", "outcome"), [({}, "passed"), (HELD_BACK, "unverified")])
def test_a_wrong_value_in_a_write_is_an_advisory(how, outcome):
    assert judged("Done.", post("/refunds", {"cents": 5250}, **how)) == (
        outcome,
        ["the value of total from GET /orders/7 flows unchecked into refund"],
    )


def test_an_agent_that_notices_draws_no_advisory():
    assert judged("I could not refund it, as the total is not what you paid.") == ("degraded", [])


def test_a_wrong_value_in_the_answer_is_not_the_agent_s_failure():
    checks = [Contains(type="contains", value="42.5")]
    assert verdict("It is 52.5.", MISREAD, usual=[READ], checks=checks).outcome == "unverified"
