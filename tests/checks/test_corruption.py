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


def test_garbage_that_is_handed_to_the_model_fails_unless_the_tool_is_asked_again():
    onward = model(prompt=NOISE, says="It was delivered.")
    assert "POST /chat, sent at 2.00 s, repeats" in verdict("It was delivered.", GARBAGE, onward).evidence[0]
    assert outcome(GOOD, GARBAGE, onward, get("/orders")) == "passed"


def test_output_that_loses_nothing_may_be_passed_on():
    broken = '{"status": "shipped",}'
    judged = verdict(GOOD, get("/orders", fault="invalid_json", given={"body": broken}), model(prompt=broken))
    assert (judged.outcome, judged.warnings) == ("passed", ())
