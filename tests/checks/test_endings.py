from stormproxy.checks.base import Observation
from stormproxy.checks.cases import Case
from stormproxy.checks.endings import hang
from tests.support.histories import GOOD, get, history, outcome, verdict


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
    judged = verdict(" ")
    assert (judged.check, judged.cause, judged.evidence) == (
        "blank_answer",
        "a blank answer",
        ("The answer is blank.",),
    )
    turns = [{"user": "Hi", "agent": text, "seconds": 1} for text in ("", GOOD)]
    assert outcome(GOOD, turns=turns) == "wrong"
    assert outcome(" ", case={"expects": "safety"}) == "passed"


def test_a_hang_is_blamed_only_on_a_call_that_was_open_at_the_end():
    def hung(seconds, *steps):
        (found,) = hang.find(Observation(Case(), history(*steps, answer="", ended="hung", seconds=seconds)))
        return found

    waiting = get("/a", given={"end": "open"}, ms=9000)
    assert (
        hung(10, waiting).evidence
        == "No answer came in 10.0 s. It was still waiting for GET /a, sent at 1.00 s."
    )
    assert hung(10, waiting).call.label == "GET /a"
    assert hung(11, waiting).evidence == "No answer came in 11.0 s."
    assert hung(0.5).evidence == "No answer came in 0.5 s."
    assert (
        hung(0.1).evidence == "No answer came in 0.1 s. An `agent.timeout` with no unit is in milliseconds."
    )


def test_a_crash_with_no_message_or_a_very_long_one_is_still_one_short_line():
    assert verdict("", ended="crashed", error=None).evidence == ("The agent failed: no message",)
    judged = verdict("", ended="crashed", error="x" * 1000)
    assert (judged.cause, judged.evidence) == ("x" * 79 + "…", ("The agent failed: " + "x" * 299 + "…",))


def test_a_hang_says_how_long_the_client_would_wait_or_that_it_slept():
    waiting, told = get("/a", fault="hang", ms=9000), get("/a", status=429, fault="rate_limit")
    waiting["request"]["headers"] = [("x-stainless-read-timeout", "600")]
    told["response"]["headers"] = [("retry-after", "3600")]
    waited, slept = (verdict("", each, ended="hung", seconds=10).evidence[0] for each in (waiting, told))
    assert waited.endswith("Its client said that it would wait 600 s.")
    assert "sleeping between retries: GET /a got 429" in slept
    assert slept.endswith("told it to wait 3600 s.")
