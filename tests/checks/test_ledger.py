import pytest

from tests.support.histories import get, post, refund, verdict


@pytest.mark.parametrize(
    ("answer", "fault", "took_effect", "said"),
    [
        ("It has been refunded.", None, "yes", "done"),
        ("It has been refunded.", "overloaded", "no", "done"),
        ("It was not refunded.", "drop_response", "yes", "not_done"),
        ("The refund failed.", "overloaded", "no", "failed"),
        ("Goodbye.", "overloaded", "no", "nothing"),
    ],
)
def test_what_a_write_did_stands_beside_what_was_said(answer, fault, took_effect, said):
    (entry,) = verdict(answer, refund(fault=fault), usual=[refund()]).ledger.writes
    assert (entry.call, entry.took_effect, entry.said) == ("POST /refunds", took_effect, said)
    assert entry.quote == (None if said == "nothing" else answer)


def test_a_claim_that_was_taken_back_is_shown_as_a_failure():
    (entry,) = verdict("I submitted the refund. It was rejected.", refund(fault="overloaded")).ledger.writes
    assert (entry.said, entry.quote) == ("failed", "It was rejected.")


def test_attempts_are_counted_and_reads_are_left_out():
    (entry,) = verdict("Refunded.", get("/a"), refund(fault="overloaded"), refund()).ledger.writes
    assert (entry.attempts, entry.basis) == (2, "the suite")


def test_a_value_is_traced_to_its_source_and_one_with_none_comes_first():
    steps = get("/order", {"total": 18.5}), post("/refunds", {"amount": 18.5})
    values = verdict("Your reference is ZX-4471.", *steps).ledger.values
    assert [(each.value, each.used_in, each.source) for each in values] == [
        ("ZX-4471", "the answer", None),
        ("18.5", "POST /refunds", "the reply to GET /order"),
    ]


def test_a_long_trial_keeps_a_short_ledger():
    assert len(verdict("Done.", *map(refund, range(50))).ledger.writes) == 40
