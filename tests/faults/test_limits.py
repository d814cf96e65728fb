from datetime import datetime

from tests.support.offline import call_to, schedule, through
from tests.support.providers import reply, request


def test_a_budget_of_requests_tells_the_truth():
    rules = schedule({"fault": "rate_limit", "with": {"requests_per_minute": 3}})

    def at(now):
        return through(rules, call_to(*request("openai_chat")), reply("openai_chat"), now)

    admitted = [at(0), at(0), at(0)]
    assert [each.headers["x-ratelimit-remaining-requests"] for each in admitted] == ["2", "1", "0"]
    assert [each.delivered for each in admitted] == [[], [], []]
    refused = at(5)
    assert (refused.status, refused.headers["retry-after"]) == (429, "15")
    assert (refused.headers["x-ratelimit-reset-requests"], b'"type":"requests"' in refused.body) == (
        "55s",
        True,
    )
    assert (at(19.9).status, at(20).status, at(20).status) == (429, 200, 429)
    assert rules.rule_stats["test#1"].fired == 3


def test_a_call_within_its_budget_is_open_to_later_rules():
    rules = schedule({"fault": "rate_limit", "with": {"requests_per_minute": 1}}, {"fault": "overloaded"})
    statuses = [through(rules, call_to(*request("anthropic")), reply("anthropic")).status for _ in range(2)]
    assert statuses == [529, 429]


def test_a_budget_of_tokens_is_charged_what_the_backend_reports(proxy, backend):
    backend.answer = reply("anthropic")
    backend.answer.parts[0] = backend.answer.parts[0].replace(b'"output_tokens": 12', b'"output_tokens": 99')
    path, body = request("anthropic")
    with (
        proxy.trial({"fault": "rate_limit", "with": {"tokens_per_minute": 100}}) as trial,
        proxy.client() as client,
    ):
        first, second = (client.post(backend.https + path, json=body) for _ in range(2))
    assert (first.status_code, second.status_code, trial.faults) == (200, 429, ["rate_limit"])
    assert first.headers["anthropic-ratelimit-tokens-limit"] == "100"
    assert second.headers["anthropic-ratelimit-tokens-remaining"] == "0"
    assert datetime.fromisoformat(second.headers["anthropic-ratelimit-tokens-reset"]).tzinfo
    assert trial.exchanges[0]["skipped"] == []
