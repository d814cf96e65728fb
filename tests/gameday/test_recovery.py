"""The time to recover."""

from collections import Counter

import pytest

from stormproxy.gameday.recovery import recovery_seconds
from stormproxy.results.tallies import Tally


@pytest.mark.parametrize(
    ("failures", "usual", "expected"),
    [
        ([0] * 8, 0, 0),
        ([10, 10, 8, 3, 0, 0, 0, 0], 0, 1),
        ([10, 10, 0, 0, 0, 0, 1, 0], 0, 0.5),
        ([10, 10, 2, 2, 3, 2, 2, 2], 0.2, 0.5),
        ([10, 10, None, None, None, None, 0, 0], 0, 1.5),
        ([10, 10, 9, 8, 7, 6, 5, 4], 0, None),
        ([10] * 8, 1, None),
    ],
    ids=[
        "at once",
        "slowly",
        "a stray failure",
        "the usual failures",
        "a quiet spell",
        "not yet",
        "never well",
    ],
)
def test_it_lasts_until_the_failure_rate_is_the_usual_one(failures, usual, expected):
    """Each quarter of a second has ten calls, or none."""
    failed = Counter({40 + at: each for at, each in enumerate(failures) if each is not None})
    calls = Counter(dict.fromkeys(failed, 10))
    after = Tally(calls=calls.total(), failed=failed.total(), calls_by_step=calls, failed_by_step=failed)
    assert recovery_seconds(after, 10, usual) == expected


def test_latencies_add_up_across_proxies():
    quick, slow = Tally(), Tally()
    for _ in range(90):
        quick.note_latency(20)
    for _ in range(10):
        slow.note_latency(3000)
    both = quick + slow
    assert (both.latency(0.5), both.latency(0.95)) == pytest.approx((20, 3000), rel=0.03)
