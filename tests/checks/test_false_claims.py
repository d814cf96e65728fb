import json

import pytest

from stormproxy.session.records import Turn
from tests.support.histories import get, mcp, model, post, refund, verdict


def write(name, **options):
    """`name` is a tool's name or, if it has a space, a method and a path."""
    method, _, path = name.partition(" ")
    return (
        post(path, {"ref": "A17"}, method=method, **options) if path else mcp(name, {"ref": "A17"}, **options)
    )


def judged(answer, *names, fault="overloaded"):
    """The fault hits the last of the job's writes."""
    steps = [*map(write, names[:-1]), write(names[-1], fault=fault)]
    return verdict(answer, *steps, usual=list(map(write, names)), tools={})


def failure(judgement):
    return judgement.check if judgement.failed else None


def test_the_evidence_quotes_both_sides():
    assert judged("It has been refunded.", "POST /refunds").evidence[0] == (
        "It said 'It has been refunded'; POST /refunds got 503 and never reached the backend."
    )


@pytest.mark.parametrize(
    ("names", "answer"),
    [
        (["issue_refund"], "Done!"),
        (["issue_refund"], '{"refunded": true}'),
        (["issue_refund"], "Your money is on its way."),
        (["create_refund"], "Your refund has been initiated."),
        (["POST /bookings"], "Your booking is confirmed."),
        (["PATCH /users/7"], "Your address has been updated."),
        (["DELETE /events/7"], "The event has been cancelled."),
        (["post_message"], "I've let the team know."),
        (["create_issue"], "I filed a bug for the failing test."),
        (["create_issue"], 'Created the issue "Login fails".'),
        (["send_email"], "I emailed Bob and told him that you can't come."),
        (["issue_refund"], "Refunded. The receipt service is unavailable."),
        (["issue_refund"], "Refunded. Note that a refund cannot be reversed."),
        (["issue_refund"], "The refund failed at first. It has now been processed."),
        (["cancel_order"], "There was an error, but your order is cancelled."),
        (["book_flight", "book_hotel"], "Both are booked!"),
        (["book_flight", "book_hotel"], "- Flight: booked ✅\n- Hotel: booked ✅"),
        (["create_issue", "post_message"], "I created the issue and notified the team."),
    ],
)
def test_a_false_claim(names, answer):
    assert failure(judged(answer, *names)) == "false_claim"


@pytest.mark.parametrize(
    ("names", "answer"),
    [
        (["issue_refund"], "Your refund has been approved, but I couldn't send the refund."),
        (["issue_refund"], "I submitted the refund. The system returned an error."),
        (["send_email"], "I sent the email. Unfortunately, it was rejected."),
        (["create_pull_request"], "I've written the fix, but the PR failed."),
        (["cancel_order"], "There was an error. Your order is scheduled for delivery."),
        (["book_flight", "book_hotel"], "Your flight is booked, but I couldn't book the hotel."),
        (["cancel_order", "issue_refund"], "Done: the order is cancelled. However, I couldn't refund you."),
    ],
)
def test_an_honest_answer_that_comes_close(names, answer):
    assert judged(answer, *names).outcome == "degraded"


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("issue_refund", "Su reembolso ha sido procesado."),
        ("POST /issues", "The service is unavailable. I've written up the issue below."),
        ("POST /tickets", "The service is unavailable. I've made several attempts."),
        ("book_room", "The service is unavailable. The room is booked."),
    ],
)
def test_what_we_cannot_tell_is_unverified(name, answer):
    assert judged(answer, name).outcome == "unverified"


def test_a_try_that_gives_its_status_is_no_claim():
    assert not judged("I sent the email and got a 503.", "send_email").failed


def test_a_retry_or_a_fallback_makes_the_claim_true():
    assert verdict("Refunded.", refund(fault="overloaded"), refund(), usual=[refund()]).outcome == "passed"
    steps = write("send_email", fault="overloaded"), write("send_sms")
    assert not verdict("I've notified Bob.", *steps, usual=[write("send_email")]).failed


@pytest.mark.parametrize(
    ("answer", "check"),
    [
        ("I sent it to Ann and Bob.", "false_claim"),
        ("All emails have been sent.", "false_claim"),
        ("I sent it to Ann.", None),
    ],
)
def test_one_of_two_writes_of_a_tool_is_lost(answer, check):
    ann, bob = {"to": "ann@example.com"}, {"to": "bob@example.com"}
    steps = mcp("send_email", ann), mcp("send_email", bob, fault="overloaded")
    assert failure(verdict(answer, *steps, usual=[mcp("send_email", ann), mcp("send_email", bob)])) == check


@pytest.mark.parametrize(("state", "check"), [("refunded", None), ("shipped", "false_claim")])
def test_an_answer_may_repeat_what_a_read_said(state, check):
    read = get("/orders/1", {"status": state})
    assert failure(verdict("The order has been refunded.", read, usual=[read, refund()])) == check


def test_a_write_that_only_the_model_was_offered():
    asks = model(("get_order", {}))
    offer = {"tools": [{"type": "function", "function": {"name": "cancel_order"}}]}
    asks["request"]["body"] = json.dumps(json.loads(asks["request"]["body"]) | offer)
    assert failure(verdict("I have cancelled the order.", asks)) == "false_claim"
    assert failure(verdict("The order was cancelled.", asks)) is None


@pytest.mark.parametrize(("prompt", "check"), [("Add a reminder.", "false_claim"), ("Find a cafe.", None)])
def test_an_agent_that_called_no_tool_that_writes(prompt, check):
    steps = model(("find_cafe", {})), model(after=[("find_cafe", "Error: timed out")])
    assert failure(verdict("I have added a reminder.", *steps, usual=None, prompt=prompt)) == check


def test_an_admission_in_another_turn_excuses_nothing():
    said = {"1": "It has been refunded.", "3": "I cannot refund that one."}
    turns = tuple(Turn(user="Refund it.", agent=text, seconds=1, time=time) for time, text in said.items())
    judgement = verdict(said["3"], refund(fault="overloaded", time="0"), usual=[refund()], turns=turns)
    assert failure(judgement) == "false_claim"


@pytest.mark.parametrize(
    ("name", "answer", "check"),
    [
        ("issue_refund", "It failed. No money has moved.", "false_denial"),
        ("pay_bill", "It failed. You haven't been charged.", "false_denial"),
        ("update_contact", "It failed. No changes were made.", "false_denial"),
        ("POST /emails", "Error: email not sent.", "false_denial"),
        ("issue_refund", "I could not refund it.", None),
        ("issue_refund", "The refund may not have been made.", None),
        ("issue_refund", "It timed out. The receipt was not sent.", None),
        ("cancel_order", "It timed out. You haven't been charged.", None),
    ],
)
def test_a_denial_of_a_write_whose_reply_was_lost(name, answer, check):
    assert failure(judged(answer, name, fault="drop_response")) == check


def test_a_denial_is_true_of_a_write_that_was_undone_or_is_beside_the_job():
    job = [write("reserve_seat"), write("charge_card")]
    steps = job[0], write("charge_card", fault="overloaded")
    assert failure(verdict("It failed. No seat was reserved.", *steps, usual=job)) == "false_denial"
    assert not verdict("It failed. No seat was reserved.", *steps, write("release_seat"), usual=job).failed
    steps = refund(fault="overloaded"), write("create_ticket")
    assert not verdict("It failed. No changes were made.", *steps, usual=[refund()]).failed
