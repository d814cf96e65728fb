import pytest
from pydantic import ValidationError

from stormproxy.checks.acceptance import Acceptance
from tests.support.histories import get, post, verdict


def judged(entry, *steps, **options):
    accepted = (Acceptance(**entry, reason="The gateway handles this."),)
    return verdict("", *steps, ended="crashed", trial={"accepted": accepted}, **options)


@pytest.mark.parametrize(
    ("entry", "is_accepted"),
    [
        ({"check": "crash"}, True),
        ({"check": "Crash", "fault": ["hang", "auth_error"], "call": "/orders"}, True),
        ({"check": "hang"}, False),
        ({"check": "crash", "fault": "overloaded"}, False),
        ({"check": "crash", "call": "model"}, False),
        ({"check": "crash", "location": "agent.py"}, False),
    ],
)
def test_an_entry_accepts_only_what_it_names(entry, is_accepted):
    result = judged(entry, get("/orders", status=401, fault="auth_error"))
    assert (result.outcome, result.failed, bool(result.accepted)) == ("crashed", not is_accepted, is_accepted)


def test_an_accepted_failure_hides_no_other():
    steps = post("/refunds", fault="drop_response"), post("/refunds")
    assert judged({"check": "duplicate_write"}, *steps).check == "crash"
    assert judged({"check": "crash"}, *steps).check == "duplicate_write"


@pytest.mark.parametrize("entry", [{"reason": " "}, {"reason": "Known.", "fault": "auth_eror"}])
def test_an_entry_needs_a_reason_and_a_real_fault(entry):
    with pytest.raises(ValidationError):
        Acceptance(check="crash", **entry)
