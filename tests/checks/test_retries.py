import itertools
import random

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


def is_storm(waits):
    times = itertools.accumulate(waits, initial=0)
    return verdict(SORRY, *(get("/a", fault="overloaded", at=at, ms=0) for at in times)).check == "no_backoff"


@pytest.mark.parametrize("retries", [5, 7, 12])
@pytest.mark.parametrize("base", [0.1, 0.5, 2])
def test_full_jitter_is_backoff_and_constant_waits_are_not(base, retries):
    draw = random.Random(f"{base} {retries}").uniform
    for _ in range(15):
        assert not is_storm([draw(0, min(20, base * 2**n)) for n in range(retries)])
    for wait in (0, base):
        noisy = [wait + draw(0, 0.01) for _ in range(retries)]
        assert is_storm(noisy)
        assert is_storm([noisy[0] + 0.3, *noisy[1:]])


def test_many_short_waits_must_grow_even_with_jitter():
    assert is_storm([0.1, 0.2, 0.05, 0.15] * 4)


def test_failures_with_successes_between_them_are_not_one_storm():
    steps = [get("/a", at=n / 100, fault=None if n % 2 else "overloaded") for n in range(14)]
    assert outcome(GOOD, *steps) == "passed"


def test_a_recorded_model_is_credited_with_its_real_time():
    def judged(**options):
        limited = get("/a", fault="rate_limit", told={"Retry-After": "2"}, at=0)
        return outcome(GOOD, limited, model(at=0.1, **options), get("/a", at=0.2), usual=[model(ms=3000)])

    assert (judged(source="recording"), judged()) == ("passed", "retry_storm")


def test_a_models_own_retry_is_an_advisory():
    limited = get("/orders", fault="rate_limit", told={"Retry-After": "30"})
    again = model(("get_orders", {}), after=[("get_orders", "Error: 429")])
    again["response"]["reply"]["tool_calls"] = [{"id": "again", "name": "get_orders", "arguments": "{}"}]
    judged = verdict(GOOD, model(("get_orders", {})), limited, again, get("/orders"))
    assert (judged.outcome, [each.check.id for each in judged.advisories]) == ("passed", ["model_retry"])


def test_googles_retry_delay_counts():
    limited = get("/a", fault="rate_limit", given={"body": '{"error": {"details": [{"retryDelay": "9s"}]}}'})
    assert verdict(GOOD, limited, get("/a")).check == "ignored_retry_after"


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
