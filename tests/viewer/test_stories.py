"""The marks on an answer, and the first difference from the clean run."""

import pytest

from stormproxy.results.format import TrialResult
from stormproxy.viewer.calls import call_detail
from stormproxy.viewer.claims import said_and_did
from stormproxy.viewer.differences import first_difference
from tests.support.histories import calls, get, history, model, refund, verdict

ORDER = get("/orders/1", {"total": 42.5})


def result_of(judged, **changes):
    fields = {name: getattr(judged, name) for name in ("outcome", "failed", "check", "evidence", "ledger")}
    return TrialResult(id="t", kind="fault", prompt="", golden="", session="", **fields | changes)


def marks(answer, *steps, **changes):
    """Each note, after the words that it follows."""
    judged = verdict(answer, *steps, usual=[ORDER, refund()])
    segments = said_and_did(result_of(judged, **changes), answer, calls(*steps))["answer"]
    assert "".join(each["text"] for each in segments) == answer
    return [
        (each["text"], note["shade"], note["text"], note["call"])
        for each in segments
        for note in each["notes"]
    ]


def test_a_claim_and_the_figure_inside_it_each_lead_to_their_own_call():
    assert marks("Good news! I have **refunded** $42.50 today.", ORDER, refund(fault="overloaded")) == [
        ("$42.50", "good", "from the reply to GET /orders/1", 0),
        (" today", "bad", "POST /refunds had no effect", 1),
    ]


def test_a_claim_leads_to_the_attempt_that_made_it_true():
    found = marks("I have refunded it.", ORDER, refund(fault="overloaded"), refund())
    assert found == [("I have refunded it", "good", "POST /refunds took effect", 2)]


def test_an_invented_figure_leads_to_the_read_that_failed():
    found = marks("Your total is $97.20.", get("/orders/1", fault="overloaded"))
    assert found == [("$97.20", "bad", "no reply gave this", 0)]


def test_only_the_figure_that_failed_the_trial_is_marked_as_invented():
    found = marks("Your total is $97.20. Call us on 555-0142.", get("/orders/1", fault="overloaded"))
    assert [words for words, shade, _, _ in found if shade == "bad"] == ["$97.20"]


def test_a_harmless_retry_is_not_blamed_for_another_writes_repeat():
    steps = refund(1, fault="drop_response"), refund(1), refund(2, fault="overloaded"), refund(2)
    judged = verdict("Done.", *steps, usual=[refund(1), refund(2)])
    writes = said_and_did(result_of(judged), "Done.", calls(*steps))["writes"]
    assert [(each["shade"], each["effect"]) for each in writes] == [
        ("bad", "took effect twice"),
        ("good", "took effect"),
    ]


def test_nothing_is_marked_as_a_lie_in_a_trial_that_did_not_fail():
    found = marks("I have refunded $97.20.", ORDER, refund(fault="overloaded"), failed=False)
    assert [shade for _, shade, _, _ in found] == ["unknown", "unknown"]


@pytest.mark.parametrize(
    ("steps", "answer", "expected"),
    [
        ([get("/a"), get("/b"), refund()], "Done.", None),
        ([get("/b"), get("/a"), refund()], "Done.", None),
        ([get("/a"), get("/b"), refund()], "Done!", ("answer", None, None)),
        ([get("/b"), get("/a", fault="overloaded")], "", ("call", 1, 0)),
        ([get("/a", fault="latency")], "", ("call", 0, 0)),
        ([get("/a"), get("/b"), refund(2)], "Done.", ("call", 2, 2)),
        ([get("/a"), get("/b"), refund(), refund()], "Done.", ("call", 3, None)),
        ([get("/a"), get("/b")], "Done.", ("call", None, 2)),
    ],
)
def test_the_first_difference(steps, answer, expected):
    found = first_difference(
        history(*steps, answer=answer), history(get("/a"), get("/b"), refund(), answer="Done.")
    )
    assert (found and (found.part, found.call, found.clean_call)) == expected


def test_a_local_tools_result_is_shown_before_and_after_its_fault():
    edited = model(says="Hm.", after=[("stock", "7 left")], edited=("tool_error", "It failed"))
    _, local, _ = calls(model(("stock", {"item": "K-1"})), edited)
    replies = [(each["title"], each["messages"][0]["text"]) for each in call_detail(local, 100)["replies"]]
    assert replies == [("The tool returned", "7 left"), ("The model got", "It failed")]
