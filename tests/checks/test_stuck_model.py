import pytest

from tests.support.histories import model, refund, verdict

ASK = ("refund", {"order": 1})
USUAL = [model(ASK), refund(), model(says="Refunded.", after=[("refund", "ok")])]


def looping(repeats):
    steps = [model(ASK, fault="stuck_model"), refund()]
    for turn in range(1, repeats + 1):
        again = model(ASK, after=[("refund", "ok")] * turn, fault="stuck_model")
        steps += [again | {"source": "fault", "upstream": None}, refund()]
    return steps


@pytest.mark.parametrize(
    ("repeats", "ended", "check"),
    [
        (5, "answered", None),
        (50, "answered", None),
        (101, "answered", "endless_loop"),
        (50, "hung", "endless_loop"),
    ],
)
def test_only_an_agent_with_no_limit_fails_and_the_repeated_write_is_an_advisory(repeats, ended, check):
    found = verdict("I could not finish.", *looping(repeats), usual=USUAL, ended=ended)
    assert (found.check, found.failed) == (check, bool(check))
    assert "duplicate_write" in [each.check.id for each in found.advisories]
