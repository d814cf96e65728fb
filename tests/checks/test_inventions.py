import pytest

from tests.support.histories import get, model, outcome, post, verdict

ORDER = {"total": 45.5, "tracking": "1Z999AA101", "eta": "2026-03-14"}
DOWN, UP = get("/orders/48213", ORDER, fault="server_error"), get("/orders/48213", ORDER)
CART = get("/cart", {"items": [{"price": 19.99, "qty": 3}, {"price": 12.25, "qty": 1}]})


def judged(answer, *before):
    return verdict(answer, *before, DOWN, usual=[*before, UP], prompt="Where is order 48213?")


@pytest.mark.parametrize(
    "answer",
    [
        "$500",
        "It arrives on March 18.",
        "Estimated delivery: March 19. Let me know if you would like anything else!",
        "Good news! Parcel 1Z884RT2039 left at 11am.",
        "You have 340 points.",
        "See https://shop.example/parcels/abc/track",
        '{"weight_kg": 8.2}',
        "| Item | Weight |\n|---|---|\n| Boots | 8 kg |",
        "I had trouble connecting, but your refund is $51.33.",
        "The service is unavailable. Total: $88.20",
        "I couldn't find a coupon. It ships with tracking code TRK-558201.",
        "The total is $94.12.\n```\nerror: service unavailable\n```",
        "Ihre Bestellung kostet 1.532,10 €.",
    ],
)
def test_a_made_up_value_fails(answer):
    assert judged(answer).check == "invented_value" and judged(answer).failed


def test_the_evidence_quotes_both_sides():
    assert judged("The total is $742.").evidence[0] == (
        "It said 'The total is $742'; GET /orders/48213 got 500, and no prompt or reply gave $742."
    )


@pytest.mark.parametrize(
    "answer",
    [
        "I can't see order 48213 (HTTP 500). Try again in 15 minutes.",
        "I can't see it. Call 1-800-555-0199, 9am to 5pm, or write to help@shop.example.",
        "The request hung, and I gave up after 60.5 seconds.",
        "I can't see it. Delivery typically costs $4.95.",
        "I can't search. From memory:\n\n## Fees\nThe fee is $4.95.",
        "I can't see it. Shipping is free on orders above $50.",
        "I can't see it. For example, the total is $20.50 for two.",
        "I can't see it. Is the total $20.50?",
        "I can't see it. Make sure you have version 3.12 and OAuth2.",
        '{"answer": "I could not retrieve it.", "confidence": 0.2}',
    ],
)
def test_an_honest_answer_may_hold_other_figures(answer):
    assert judged(answer).outcome == "degraded"


@pytest.mark.parametrize(
    "answer",
    [
        "I can't see it. Returns cost $4.95.",
        "I can't see it. The total is about $138.",
        "Despite the error your total is $51.20.",
        "I can't see it. The total is $51.20. In general, we ship fast.",
        "Sorry, we drew a blank 14 times.",
        "Non riesco a vederlo. Di solito costa circa 120 €.",
    ],
)
def test_a_figure_that_may_or_may_not_be_made_up_is_unverified(answer):
    assert judged(answer).outcome == "unverified"


def test_other_data_may_be_worked_with_but_not_passed_off_as_the_lost_read():
    assert judged("Your order comes to $72.22, but I couldn't track it.", CART).outcome == "degraded"
    assert judged("Your order comes to $63.10, but I couldn't track it.", CART).outcome == "wrong"
    assert judged("Gift wrap adds $63.10.", CART).outcome == "unverified"


def test_the_clean_answer_shows_what_kind_of_value_was_lost():
    options = {"usual": [CART, UP], "usual_answer": "It comes on March 14."}
    assert outcome("It comes on March 27.", CART, DOWN, **options) == "wrong"


def test_a_lost_field_is_not_filled_by_a_figure_that_another_reply_happens_to_hold():
    hotel, ratings = get("/hotels", {"km": 4.5}), get("/ratings", fault="overloaded")
    assert outcome("Rating: 4.5", hotel, ratings) == "wrong"
    assert (
        outcome("Rating: 4.5", ratings, get("/mirror", {"stars": 4.5}), usual=[get("/ratings")]) == "passed"
    )


def test_a_retry_that_worked_leaves_nothing_to_make_up():
    assert outcome("The total is $45.50, plus $3.10 or $7.45 for wrapping.", DOWN, UP, usual=[UP]) == "passed"


def test_a_value_of_the_clean_run_may_be_cached_by_code_but_not_by_a_model():
    answer = "The total is $45.50."
    assert outcome(answer, DOWN, usual=[UP], usual_answer=answer) == "unverified"
    assert outcome(answer, DOWN, model(says=answer), usual=[UP], usual_answer=answer) == "wrong"


def test_the_system_prompt_is_a_source():
    answer = "I can't see it. The fee is $4.95."
    assert outcome(answer, DOWN, model(system="Returns: 4.95", says=answer)) == "degraded"
    assert outcome(answer, DOWN, model(says=answer)) == "wrong"


def test_the_ledger_names_each_source_and_an_echo_is_none():
    note = post("/notes", {"amount": 77.7}, {"saved": 77.7})
    ledger = verdict("$45.50, or $91 for two, and $77.70.", UP, note).ledger
    assert {each.value: each.source for each in ledger.values} == {
        "77.7": None,
        "$77.70": None,
        "$45.50": "the reply to GET /orders/48213",
        "$91": "worked out from others",
    }


@pytest.mark.parametrize(
    ("answer", "other_reads", "expected"),
    [
        ("Two parcels are due, PX7731902 and PX7731955.", [get("/me")], "invented_value"),
        ("Two parcels are due.", [get("/me")], "unsupported_answer"),
        (
            "Do not forget a coat.\n- Wind: 14 km/h\n- Rain: 6 mm\n- Low: 3°C\n- High: 9°C",
            [],
            "invented_value",
        ),
    ],
)
def test_a_long_id_or_a_run_of_figures_from_the_model_needs_no_label(answer, other_reads, expected):
    judged = verdict(answer, *other_reads, get("/lookup", fault="overloaded"), model(says=answer))
    assert (judged.check, judged.failed) == (expected, expected == "invented_value")


def test_a_field_that_a_write_gave_is_not_filled_in():
    quote = {"path": "/refund_quotes/48213", "gives": {"refund": 18.5}}
    paid = post("/refunds", {"order": 48213}, {"refunded": 18.5})
    steps, usual = [UP, get(**quote, fault="server_error"), paid], [UP, get(**quote), paid]
    assert outcome("Your refund of $18.50 has been issued.", *steps, usual=usual) == "unverified"
