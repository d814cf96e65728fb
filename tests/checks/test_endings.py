from tests.support.histories import GOOD, get, outcome, verdict


def test_a_hang_names_the_call_that_the_agent_still_waited_for():
    waiting = get("/a", fault="hang", ms=9000)
    judged = verdict("", waiting, ended="hung", seconds=10)
    assert (judged.outcome, judged.check, judged.cause) == ("hung", "hang", "no answer in time")
    assert judged.evidence == (
        "No answer came in 10.0 s. It was still waiting for GET /a, sent at 1.00 s (hang: did it).",
    )
    assert verdict("", waiting, ended="hung", seconds=30).evidence == ("No answer came in 30.0 s.",)
    assert "in milliseconds" in verdict("", ended="hung", seconds=0.03).evidence[0]


def test_a_crash_is_known_by_its_exception_and_not_by_its_message():
    judged = verdict("", ended="crashed", error="exit status 1: KeyError: 'id-17'\nTraceback")
    assert (judged.outcome, judged.check, judged.cause) == ("crashed", "crash", "exit status 1: KeyError")
    assert judged.evidence == ("The agent failed: exit status 1: KeyError: 'id-17'",)


def test_a_blank_answer_or_turn_is_wrong_unless_the_prompt_asked_nothing():
    assert verdict(" ").check == "blank_answer"
    turns = [{"user": "Hi", "agent": text, "seconds": 1} for text in ("", GOOD)]
    assert outcome(GOOD, turns=turns) == "wrong"
    assert outcome(" ", case={"expects": "safety"}) == "passed"
