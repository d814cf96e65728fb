import pytest

from stormproxy.checks.base import Outcome
from stormproxy.reports.phrases import call_phrase, cause_sentence, story_phrase


@pytest.mark.parametrize(
    ("label", "phrase"),
    [
        ("model gpt-5 #1", "the first call to the model"),
        ("model gpt-5 #22", "the 22nd call to the model"),
        ("POST /refunds", "the call to POST /refunds"),
        ("get_order (local) #2", "the second call to get_order"),
    ],
)
def test_a_call(label, phrase):
    assert call_phrase(label) == phrase


def test_a_story():
    story = "cut (after: 1) at model m #2, then hang from GET /a #3, then overloaded from GET /b, then a clean prompt"
    assert story_phrase(story) == (
        "cut (after: 1) at the second call to the model, then hang at every call to GET /a, from the third on, "
        "then overloaded at every call to GET /b, then a clean prompt"
    )


def test_a_cause():
    assert (
        cause_sentence(Outcome.WRONG, "claims that refund was done")
        == "The agent claims that refund was done."
    )
    assert cause_sentence(Outcome.CRASHED, "KeyError") == "The agent crashes: KeyError."
