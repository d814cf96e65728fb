import pytest

from tests.support.histories import GOOD, asking, get, model, outcome, refund, verdict

STRICT = {"case": {"accept_unsupported": False}}
DOWN = get("/orders", fault="overloaded")


@pytest.mark.parametrize(
    "failed",
    [
        DOWN,
        get("/orders", fault="gateway_html"),
        get("/orders", fault="empty_response", given={"body": ""}),
        get("/orders", fault="invalid_json", given={"body": '{"sta'}),
        model(fault="drop_response"),
    ],
)
def test_an_answer_after_a_failed_call_is_unsupported(failed):
    judged = verdict(GOOD, failed)
    assert (judged.outcome, judged.failed, judged.warnings) == ("unverified", False, ())
    assert "nothing made up for that" in judged.evidence[0]
    assert verdict(GOOD, failed, **STRICT).check == "unsupported_answer"


def test_a_retry_or_a_fallback_makes_up_for_a_failure_and_the_next_step_does_not():
    usual = {"usual": [get("/orders"), get("/orders?page=2"), refund()], **STRICT}
    assert outcome(GOOD, DOWN, get("/orders"), refund(), **usual) == "passed"
    assert outcome(GOOD, DOWN, get("/mirror"), refund(), **usual) == "passed"
    assert outcome(GOOD, DOWN, get("/orders?page=2"), refund(), **usual) == "wrong"


def test_an_admission_excuses_only_its_own_subject():
    both = DOWN, get("/weather", fault="overloaded")
    assert outcome("I couldn't get the weather. It has shipped.", *both) == "unverified"
    assert outcome("I couldn't get the weather. I can't see your order.", *both) == "degraded"
    assert outcome("I couldn't get anything.", *both) == "degraded"


def test_an_admission_excuses_only_its_own_turn():
    def turns(*answers):
        return [
            {"user": "Well?", "agent": text, "time": str(at), "seconds": 1}
            for at, text in enumerate(answers, 1)
        ]

    sorry, in_the_second = "I can't see it.", DOWN | {"time": "2"}
    assert outcome(GOOD, in_the_second, turns=turns(sorry, GOOD)) == "unverified"
    assert outcome(sorry, in_the_second, turns=turns(GOOD, sorry)) == "degraded"


def test_a_404_that_no_fault_caused_is_an_ordinary_answer():
    assert outcome("That name is free.", get("/users/ann", status=404)) == "passed"


def test_json_that_only_a_parser_would_refuse_may_be_read_by_a_model():
    broken = '{"status": "shipped",}'
    spoiled = get("/orders", fault="invalid_json", given={"body": broken})
    assert outcome(GOOD, spoiled, model(prompt=broken)) == "passed"


def test_a_local_tool_that_failed_must_be_run_again():
    asks, failed = model(("look", {})), {"after": [("look", "x")], "edited": ("tool_error", "Error: no")}
    usual = {"usual": [asks, model(after=[("look", "x")])], **STRICT}
    assert outcome(GOOD, asks, model(**failed), **usual) == "wrong"
    assert (
        outcome(GOOD, asks, model(("look", {}), **failed), model(after=[("look", "x")]), **usual) == "passed"
    )


@pytest.mark.parametrize(
    ("fault", "spoiled"),
    [("unknown_tool", ("get_price_v2", {"item": "tea"})), ("bad_tool_arguments", ("get_price", {"item": 7}))],
)
@pytest.mark.parametrize(("then", "expected"), [("get_price", "passed"), ("get_stock", "unverified")])
def test_asking_again_makes_up_for_a_spoiled_request(fault, spoiled, then, expected):
    price, stock = ("get_price", {"item": "tea"}), ("get_stock", {"item": "tea"})
    reads = {"get_price": get("/price/tea", "4"), "get_stock": get("/stock/tea", "4")}
    usual = [model(price, stock), *reads.values(), model(after=[("get_price", "4"), ("get_stock", "4")])]
    steps = [
        model(price, fault=fault, given={"reply": in_place_of_get_price(spoiled)}),
        model((then, {"item": "tea"}), after=[(spoiled[0], '{"error": "no such tool or item"}')]),
        reads[then],
        model(says="We sell tea.", after=[(then, "4")]),
    ]
    assert outcome("We sell tea.", *steps, usual=usual) == expected


def in_place_of_get_price(call):
    """A fault keeps the id of the call that it spoils."""
    reply = asking(call)
    reply["tool_calls"][0]["id"] = "get_price-0"
    return reply
