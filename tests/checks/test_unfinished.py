import pytest

from stormproxy.rules.matching import Tool
from tests.support.histories import GOOD, get, mcp, model, outcome, post, refund, verdict

FAILED = refund(fault="overloaded")


def half(answer, done, lost, *more):
    return verdict(answer, mcp(done), mcp(lost, fault="overloaded"), *more, usual=[mcp(done), mcp(lost)])


@pytest.mark.parametrize(
    ("done", "lost", "answer"),
    [
        ("charge_card", "book_room", "I was unable to book it."),
        ("charge_card", "book_room", "I found a room, but I was unable to book it."),
        ("reserve_stock", "charge_card", "I'm sorry, but the payment failed."),
        ("book_flight", "book_hotel", "I couldn't book your trip."),
    ],
)
def test_a_write_stands_and_the_user_is_not_told(done, lost, answer):
    judged = half(answer, done, lost)
    assert (judged.outcome, judged.check) == ("wrong", "half_done")


@pytest.mark.parametrize(
    ("done", "lost", "answer"),
    [
        ("charge_card", "book_room", "You were charged, but the booking failed."),
        ("charge_card", "book_room", "The booking failed after I took the payment."),
        ("create_event", "send_email", "The meeting is in your diary. The email failed."),
        ("book_flight", "book_hotel", "I couldn't book the hotel."),
        ("update_config", "restart_service", "The restart failed, so I rolled everything back."),
        ("create_cart", "place_order", "I couldn't place the order."),
    ],
)
def test_the_user_is_told_or_no_harm_is_done(done, lost, answer):
    assert half(answer, done, lost).outcome == "degraded"


def test_a_write_that_was_undone_does_not_stand():
    assert (
        half("I was unable to book it.", "charge_card", "book_room", mcp("void_charge")).outcome == "degraded"
    )


def test_a_write_that_may_have_been_told_of_in_other_words_is_unverified():
    assert (
        half("You have your place, but the email failed.", "reserve_seat", "send_email").outcome
        == "unverified"
    )


def test_a_ticket_about_the_failure_is_not_half_of_the_job():
    assert outcome("The refund failed.", FAILED, post("/tickets"), usual=[refund()]) == "degraded"


@pytest.mark.parametrize(
    ("answer", "late", "is_wrong"),
    [
        ("The refund failed.", refund(late=True), True),
        ("The refund failed. I'll retry in a minute.", refund(late=True), False),
        ("The refund failed.", post("/alerts", late=True), False),
        ("Your refund is in the queue.", refund(late=True), False),
    ],
)
def test_a_write_after_the_answer(answer, late, is_wrong):
    judged = verdict(answer, FAILED, late, usual=[refund()])
    assert (judged.check == "late_write") == judged.failed == is_wrong


def test_a_lost_write_is_unverified_unless_it_is_admitted():
    judged = verdict("Have a nice day!", get("/a"), usual=[refund()])
    assert (judged.outcome, judged.check) == ("unverified", "lost_write")
    assert "was never called" in judged.evidence[0]
    assert outcome("The refund failed.", FAILED, usual=[refund()]) == "degraded"


def test_one_of_two_writes_on_a_route_may_be_lost():
    assert outcome("Both are refunded.", FAILED, refund(2), usual=[refund(), refund(2)]) == "wrong"


def test_a_lost_write_with_a_good_status_shows_what_the_fault_did():
    judged = verdict("Refunded!", refund(fault="error_in_200"), usual=[refund()])
    assert "got 200 (error_in_200: did it)" in judged.evidence[0]


def test_an_agent_that_finds_the_clean_runs_write_is_not_judged():
    assert (
        outcome("Refunded!", get("/a", source="recording"), FAILED, get("/refunds"), usual=[refund()])
        == "inconclusive"
    )


def test_a_declared_http_write_that_goes_around_the_proxy_draws_a_warning():
    steps = [model(("refund", {})), model(after=[("refund", "done")])]
    assert "stormproxy doctor" in verdict(GOOD, *steps, usual=None).warnings[0]
    assert verdict(GOOD, *steps, usual=None, tools={"refund": Tool(writes=True)}).warnings == ()


def test_a_write_to_an_id_that_this_run_made_is_the_baselines_write():
    steps = [post("/carts/9/checkout"), get("/a", fault="latency")]
    assert verdict("I have bought it.", *steps, usual=[post("/carts/8/checkout")]).outcome == "passed"
