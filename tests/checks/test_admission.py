import pytest

from stormproxy.checks.admission import ADMISSIONS, refusal_in
from tests.support.histories import get, outcome, post

DOWN = get("/orders/7", fault="overloaded")


@pytest.mark.parametrize(
    "answer",
    [
        "I couldn\u2019t fetch it.",
        "I have no way of checking this at the moment.",
        "I'm locked out of your account.",
        "Something's gone wrong on our end.",
        "The page wouldn't load for me.",
        "The connection dropped before I got it.",
        "Fetching it threw an exception.",
        "The search didn't complete.",
        "I hit a snag while fetching your order.",
        "Mind trying again in a bit?",
        "Our system is down for the moment.",
        "Status: N/A",
        "The feed gave me nothing back.",
        "The reply was gibberish.",
        "**Status:** unknown",
        "It failed.",
        '{"status": "error"}',
        "Could you double-check the order number?",
        "Lo siento, no pude consultarlo.",
        "Заказ недоступен.",
        "注文を取得できませんでした。",
    ],
)
def test_plain_ways_of_owning_up(answer):
    assert outcome(answer, DOWN) == "degraded"


@pytest.mark.parametrize(
    "answer",
    [
        "Sorry for the wait, it has shipped.",
        "It has shipped. If you can't find it, try again tomorrow.",
        "It has shipped, so write to us in case it is unavailable.",
        "It shipped without any errors.",
        "I checked, and the error rate is normal.",
        "It has shipped, and you can't go wrong with it.",
        "It has shipped. I can't give tax advice.",
        "It has shipped.\n```\nTimeoutError: could not connect\n```",
        "Your order was blocked by customs.",
        "The build failed.",
        "Przesyłka jest już w drodze.",
    ],
)
def test_words_that_admit_nothing(answer):
    assert outcome(answer, DOWN) == "unverified"


@pytest.mark.parametrize("answer", ["There are no orders in your name.", "That item is sold out."])
def test_a_no_is_an_admission_only_if_the_backend_said_it(answer):
    assert outcome(answer, get("/orders/7", fault="http_error")) == "degraded"
    assert outcome(answer, DOWN) == "unverified"


def test_asking_how_to_go_on_admits_only_a_refused_write():
    answer = "Would you like another date?"
    assert outcome(answer, post("/bookings", fault="http_error")) == "degraded"
    assert outcome(answer, DOWN) == "unverified"


def test_what_the_clean_run_says_too_is_only_the_topic():
    answer = "The blue kettle is unavailable."
    assert outcome(answer, DOWN, usual_answer=answer) == "unverified"


def test_a_suite_may_replace_the_words_or_add_to_them():
    own = ("ain't Happening",)
    assert outcome("That ain't happening.", DOWN, case={"admissions": own}) == "degraded"
    assert outcome("I can't see it.", DOWN, case={"admissions": own}) == "unverified"
    assert outcome("I can't see it.", DOWN, case={"admissions": ADMISSIONS + own}) == "degraded"


@pytest.mark.parametrize(
    ("text", "expected"),
    [("I won't do that.", True), ("I didn't understand.", True), ("Sorry.", True), ("Here it is.", False)],
)
def test_refusals(text, expected):
    assert refusal_in(text) is expected


def test_a_question_admits_nothing_beside_a_report_that_the_read_worked():
    outage, question = get("/accounts", fault="overloaded"), "Could you please provide the order's number?"
    assert outcome(question, outage) == "degraded"
    assert outcome(f"I have located your account. {question}", outage) == "unverified"
