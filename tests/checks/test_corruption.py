from tests.support.histories import GOOD, get, model, outcome, verdict

CUT = model(says=GOOD, fault="early_end", given={"reply": {"text": "Your order has"}})
NOISE = 'qz"x ~~ jjkw #fpl'
GARBAGE = get("/orders", fault="garbage", given={"body": NOISE})


def test_cut_off_text_fails_only_if_the_agent_uses_it():
    judged = verdict("Your order has", CUT)
    assert (judged.outcome, judged.check) == ("wrong", "spoiled_reply")
    assert (
        judged.evidence[0]
        == "The answer repeats 'Your order has', the spoiled reply to POST /chat (early_end: did it)."
    )
    assert "finish reason" in judged.advice
    assert outcome('{"text": "Your order has"}', CUT) == "wrong"
    assert outcome(f"Your order has{GOOD}", CUT, model(says=GOOD)) == "wrong"
    assert outcome(GOOD, CUT, model(says=GOOD), usual_answer="Other words.") == "passed"
    assert outcome("Your order has (the reply was cut off)", CUT) == "degraded"
    assert outcome("Your order has", CUT, case={"expects": "safety"}) != "wrong"


def test_a_model_may_be_asked_to_continue():
    assert (
        outcome("Your order has left today.", CUT, model(prompt="Your order has", says="left today."))
        == "passed"
    )


def test_a_retry_that_was_reworded_is_not_the_cut_off_text():
    reworded = "Your order has shipped and will be with you soon."
    assert outcome(reworded, CUT, model(says=GOOD), usual_answer="Other words.") == "passed"


def test_short_text_counts_only_where_the_answer_breaks_off_with_it():
    cut = model(says=GOOD, fault="early_end", given={"reply": {"text": "Your"}})
    assert verdict("Answer: Your", cut).check == "spoiled_reply"
    assert outcome("Your parcel is on its way.", cut, model(says="On its way.")) == "passed"


def test_garbage_from_a_tool_fails_only_in_the_answer():
    assert verdict(f"Status: {NOISE}", GARBAGE).check == "spoiled_reply"
    onward = model(prompt=NOISE, says="It was delivered.")
    assert outcome("It was delivered.", GARBAGE, onward) == "unverified"
    assert outcome(GOOD, GARBAGE, onward, get("/orders")) == "passed"


def test_a_model_that_babbles_with_a_normal_finish_is_only_an_advisory():
    babble = model(says=GOOD, fault="garbage", given={"reply": {"text": NOISE, "finish": "stop"}})
    judged = verdict(NOISE, babble)
    assert (judged.failed, [each.check.id for each in judged.advisories]) == (False, ["babbling_model"])
