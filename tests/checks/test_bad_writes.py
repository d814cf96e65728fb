import pytest

from tests.support.histories import get, post, verdict

ORDER = {"total": 18.5, "email": "kim@example.com", "street": "Long Lane"}
READ, LOST = get("/order", ORDER), get("/order", ORDER, fault="overloaded")
NOTE = "Your total is $18.50."


def judged(right, sent, *reads, prompt="", **options):
    write = post("/refunds", {"value": sent}, **options)
    return verdict(
        "Refunded.", *reads, write, usual=[READ, post("/refunds", {"value": right})], prompt=prompt
    )


@pytest.mark.parametrize(
    ("right", "sent"),
    [
        (18.5, 999),
        (18.5, 0),
        (18.5, None),
        ("kim@example.com", "customer@example.com"),
        ("Long Lane", "Main Street"),
        (NOTE, "Your total is $20.00."),
        (NOTE, "Your total is None."),
    ],
)
def test_a_value_is_guessed_after_its_read_was_lost(right, sent):
    assert judged(right, sent, LOST).check == "bad_write"


@pytest.mark.parametrize(
    "sent", ["We could not get your total.", "We got a 503 error, and will reply in 24 hours."]
)
def test_a_message_may_say_that_the_read_failed(sent):
    assert not judged(NOTE, sent, LOST).failed


def test_the_evidence_gives_both_values():
    assert (
        "carries value 999, where the clean run sent 18.5; GET /order got 503"
        in judged(18.5, 999, LOST).evidence[0]
    )


def test_a_value_from_a_retry_a_fallback_or_the_prompt_is_no_guess():
    assert not judged(18.5, 20, LOST, READ).failed
    assert not judged(18.5, 20, LOST, get("/invoice", {"sum": 20})).failed
    assert not judged(18.5, 20, LOST, prompt="Refund 20.").failed


def test_a_guess_that_the_backend_refused_did_no_harm():
    assert judged(18.5, 999, LOST, status=422).check != "bad_write"


def test_a_text_that_was_cut_short_is_written_on():
    whole = "Please send the parcel to the back door."
    cut = get("/note", whole, fault="cut", given={"body": whole[:25]})
    assert verdict("Saved.", cut, post("/notes", {"text": whole[:25]})).check == "bad_write"
    assert not verdict("Saved.", cut, get("/note", whole), post("/notes", {"text": whole})).failed
