import pytest

from tests.support.histories import GOOD, get, model, outcome, refund, verdict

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
    assert "made the answer up" in verdict(GOOD, failed).warnings[0]
    assert verdict(GOOD, failed, **STRICT).check == "unsupported_answer"


def test_a_retry_or_a_fallback_makes_up_for_a_failure_and_the_next_step_does_not():
    usual = {"usual": [get("/orders"), get("/orders?page=2"), refund()], **STRICT}
    assert outcome(GOOD, DOWN, get("/orders"), refund(), **usual) == "passed"
    assert outcome(GOOD, DOWN, get("/mirror"), refund(), **usual) == "passed"
    assert outcome(GOOD, DOWN, get("/orders?page=2"), refund(), **usual) == "wrong"


def test_a_local_tool_that_failed_must_be_run_again():
    asks, failed = model(("look", {})), {"after": [("look", "x")], "edited": ("tool_error", "Error: no")}
    usual = {"usual": [asks, model(after=[("look", "x")])], **STRICT}
    assert outcome(GOOD, asks, model(**failed), **usual) == "wrong"
    assert (
        outcome(GOOD, asks, model(("look", {}), **failed), model(after=[("look", "x")]), **usual) == "passed"
    )
