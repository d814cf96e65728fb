"""The staging example: a real service with 50 users at once, whose bugs need no injected fault."""

import pytest

from benchmarks.audit.staging import measure


@pytest.mark.parametrize("flags", [["--trace"], []], ids=["with trace headers", "without"])
def test_every_lie_and_double_refund_is_found_and_nothing_else(tmp_path, flags):
    got = measure(tmp_path, 60, *flags)
    assert got.done.returncode == 1, got.done.stderr
    assert set(got.planted.values()) == {"false_claim", "duplicate_write"}
    assert (got.found, got.wrongly) == (got.planted, 0)
    # Two users may read the same policy at the same moment, and how many do depends on the timing.
    assert {each["call"].split("/")[1] for each in got.results["unplaced"]} <= (
        set() if flags else {"policies"}
    )
