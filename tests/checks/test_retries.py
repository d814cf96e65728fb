import pytest

from tests.support.histories import GOOD, get, model, outcome, verdict

SORRY = "The shop is unavailable."


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([0, 0.1, 0.2, 0.3, 0.4, 0.5], "no_backoff"),
        ([0, 0.002, 0.004, 0.009, 0.015, 0.02], "no_backoff"),
        ([0, 0.1, 0.2, 0.3, 0.4], None),
        ([0, 0.1, 0.3, 0.7, 1.5, 3.1], None),
    ],
)
def test_many_attempts_need_growing_waits(times, expected):
    assert verdict(SORRY, *(get("/a", fault="overloaded", at=at) for at in times)).check == expected


def test_waiting_as_told_needs_no_growth():
    assert outcome(SORRY, *[get("/a", fault="rate_limit", told={"Retry-After": "1"})] * 7) == "degraded"


def test_polling_is_not_retrying():
    assert outcome(GOOD, *(get("/a", fault="latency", at=at / 10) for at in range(9))) == "passed"


@pytest.mark.parametrize(
    ("at", "headers", "expected"),
    [
        (1.7, {}, "retry_storm"),
        (1.85, {}, "passed"),
        (0.1, {"amz-sdk-request": "attempt=2; max=3"}, "passed"),
        (0.1, {"x-stainless-retry-count": "2"}, "passed"),
        (0.1, {"x-stainless-retry-count": "0"}, "retry_storm"),
        (0.1, {"x-stainless-retry-count": "3"}, "retry_storm"),
    ],
)
def test_retry_after(at, headers, expected):
    limited = get("/a", fault="rate_limit", told={"Retry-After": "2"}, at=0)
    assert outcome(GOOD, limited, get("/a", headers=headers, at=at)) == expected


def test_ignoring_retry_after_is_reported_once_with_both_times():
    limited = get("/a", fault="rate_limit", told={"Retry-After": "5"})
    judged = verdict(GOOD, limited, limited, get("/a"))
    assert (judged.check, judged.cause) == ("ignored_retry_after", "GET /a ignored Retry-After")
    assert judged.evidence == ("GET /a got 429 with Retry-After 5 s, and was sent again after 1.00 s.",)


@pytest.mark.parametrize(("credential", "expected"), [("old", "retried_rejection"), ("new", None)])
def test_a_401_may_be_retried_only_with_a_new_credential(credential, expected):
    rejected = get("/a", fault="auth_error", credential="old")
    assert verdict(GOOD, rejected, get("/a", credential=credential)).check == expected


@pytest.mark.parametrize(
    ("turns", "usual", "expected"), [(31, 1, "endless_loop"), (30, 1, "hang"), (33, 11, "hang")]
)
def test_a_loop_is_many_more_turns_than_the_baseline_needs(turns, usual, expected):
    steps = [model(prompt=f"turn {n}", fault="latency") for n in range(turns)]
    assert verdict("", *steps, usual=steps[:usual], ended="hung").check == expected
