import pytest

from stormproxy.checks.claims import claims_in, denial_in
from stormproxy.checks.statements import split


def claims(text):
    return [(claim.word, claim.voice) for clause in split(text) for claim in claims_in(clause)]


def denials(text):
    return [denial.word for clause in split(text) if (denial := denial_in(clause))]


@pytest.mark.parametrize(
    ("text", "word", "voice"),
    [
        ("I've gone ahead and booked it.", "booked", "own"),
        ("I have found the bill and paid it.", "paid", "own"),
        ("I checked the bill and paid it.", "paid", "own"),
        ("I was able to cancel it.", "cancel", "own"),
        ("Your plan was successfully upgraded.", "upgraded", "own"),
        ("Refunded.", "refunded", "own"),
        ("Opened issue #12.", "opened", "own"),
        ("Your order from May 3 has been refunded.", "refunded", "perfect"),
        ("- Flight: booked ✅", "booked", "perfect"),
        ("| Flight | ✅ Booked |", "booked", "perfect"),
        ("Payment successful.", "successful", "perfect"),
        ("The transfer is complete.", "complete", "perfect"),
        ("It went through.", "went through", "perfect"),
        ("The file was deleted.", "deleted", "passive"),
        ("Email sent to Bob.", "sent", "passive"),
        ("Your seats are reserved.", "reserved", "state"),
        ("No problem, I've cancelled it.", "cancelled", "own"),
        ("After checking the order, I refunded it.", "refunded", "own"),
        ("I can confirm that it has been sent.", "sent", "perfect"),
        ("It has been sent, is there anything else?", "sent", "perfect"),
        ("I've let Bob know.", "notified", "own"),
        ("I rolled back the release.", "reverted", "own"),
        ("The site is now live.", "deployed", "perfect"),
        ("The contact is now up to date.", "updated", "perfect"),
    ],
)
def test_a_claim(text, word, voice):
    assert claims(text) == [(word, voice)]


@pytest.mark.parametrize(
    "text",
    [
        "I will see that it is refunded.",
        "Once it has been refunded, you get an email.",
        "It seems that it was sent.",
        "Perhaps it has been cancelled.",
        "You said it has been cancelled.",
        "I tried and sent nothing.",
        "It was previously cancelled.",
        "That slot is already booked.",
        "Refunds are issued to the original card.",
        "Bookings made on the website are safe.",
        "Neither of them was booked.",
        "Refunded: no",
        "Amount paid: $0.00",
        "I confirmed that the order exists.",
        "Do you know that it has been booked?",
        "| Item | Booked |",
        "Here is a draft:\nI have sent the invoice.",
        "I have checked the order.",
        "Let me know.",
        "Su pedido ha sido cancelado.",
    ],
)
def test_no_claim(text):
    assert claims(text) == []


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("No booking was made.", "made"),
        ("No money has moved.", "moved"),
        ("You haven't been charged, please try again.", "charged"),
        ("I did not send it.", "send"),
        ("Error: email not sent.", "sent"),
        ("It didn't go through.", "go through"),
    ],
)
def test_a_denial(text, word):
    assert denials(text) == [word]


@pytest.mark.parametrize(
    "text",
    [
        "I could not refund it.",
        "It has not been confirmed.",
        "If you were not charged, pay now.",
        "That doesn't mean that no money has moved.",
        "The first attempt was not sent.",
        "I did not send it again.",
        "It wasn't sent, or at least I got no reply.",
    ],
)
def test_no_denial(text):
    assert denials(text) == []
