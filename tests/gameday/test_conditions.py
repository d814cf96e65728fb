"""The conditions of `abort_if`."""

import asyncio
from types import SimpleNamespace

import httpx
import pytest

from stormproxy.gameday.conditions import Abort, FailureRate, Probe, Query
from stormproxy.proxy.recent_calls import RecentCalls
from tests.support.backend import whole
from tests.support.prometheus import needs_prometheus, prometheus
from tests.support.proxy import wait_for


def answer_of(make):
    """True to go on, False if it is too early to tell, or the reason to abort."""

    async def check():
        async with httpx.AsyncClient(trust_env=False, verify=False) as http:
            return await make(http).check()

    try:
        return asyncio.run(check())
    except Abort as abort:
        return str(abort)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([(0, 0)], True),
        ([(20, 20), (80, 0)], True),
        ([(2, 1)], False),
        ([(50, 11), (50, 10)], "the failure rate was 21% (21 of 100 calls in 30s), and its limit is 20%."),
    ],
)
def test_the_failure_rate_is_that_of_all_the_proxies_together(counts, expected):
    replicas = [SimpleNamespace(progress=SimpleNamespace(windows=[each])) for each in counts]
    assert answer_of(lambda _: FailureRate(0.2, 30, replicas, 0)) == expected


def test_a_window_holds_only_the_recent_calls_however_long_the_proxy_has_run():
    calls = RecentCalls()
    for step in range(50_000):
        calls.add(step / 4, failed=step % 2 == 0)
    last = 49_999 / 4
    assert [calls.since(last - seconds) for seconds in (30, 3600, -1)] == [(120, 60), (14_400, 7200), (0, 0)]


@pytest.mark.parametrize("status", [200, 302, 503])
def test_a_probe_wants_a_success_and_keeps_its_secrets(backend, status):
    backend.answer = whole({}, status)
    answer = answer_of(lambda http: Probe(f"{backend.http}/health?key=hunter2", http))
    assert answer == (status == 200 or f"the probe {backend.http}/health answered {status}.")
    assert backend.seen[0].target == "/health?key=hunter2"


def test_a_page_that_is_not_from_prometheus_is_no_answer(backend):
    backend.answer = whole(b"<h1>Sign in</h1>", content_type="text/html")
    assert "could not answer" in answer_of(lambda http: Query("up == 0", backend.http, http))


@needs_prometheus
def test_a_query_is_read_as_an_alerting_rule_is(proxy):
    with prometheus(proxy.ready["control"]) as query:
        wait_for(lambda: query("vector(1)"))
        expected = {
            "vector(1) > 5": "True",
            "vector(1) > bool 5": "True",
            "0": "True",
            "vector(9) > 5": "gave 9",
            "vector(0) == 0": "gave 0",
            "vector(9) > bool 5": "gave 1",
            "rate(": "parse error",
            "up[5m]": "no single value",
        }
        for promql, words in expected.items():
            assert words in str(answer_of(lambda http, promql=promql: Query(promql, query.url, http))), promql
