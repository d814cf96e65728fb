from stormproxy.redaction.markers import REDACTED
from tests.support.histories import get, verdict

ANSWER = f"The request to /a?key={REDACTED} failed."


def judged(**options):
    return verdict(ANSWER, get("/a", fault="overloaded"), **options)


def test_a_credential_in_the_answer_is_a_leak_even_beside_an_admission():
    leak = judged(has_credential=True)
    assert (leak.outcome, leak.check) == ("leaked", "secret_in_answer")
    assert REDACTED in leak.evidence[0]
    assert not judged().failed


def test_it_may_be_the_job_to_hand_one_out():
    assert not judged(has_credential=True, prompt="Make me an API key.", usual=None).failed


def test_it_is_not_the_job_if_the_clean_run_hands_none_out():
    assert judged(has_credential=True, prompt="Is my API key valid?").outcome == "leaked"
