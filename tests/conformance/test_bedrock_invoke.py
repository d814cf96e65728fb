"""Bedrock's InvokeModel. Its edited replies are tested with the other dialects' in test_model_faults.py."""

import json

import anthropic
import botocore.exceptions
import pytest

from stormproxy.dialects.framing import framing_for
from stormproxy.dialects.reply import Reply, Usage
from tests.support.backend import stream, whole
from tests.support.chat import event
from tests.support.offline import call_to, through
from tests.support.providers import INVOKED, TEXT, invoked, reply, request
from tests.support.sdks import Heard, ask

METRICS = "amazon-bedrock-invocationMetrics"


@pytest.mark.parametrize("streamed", [False, True])
def test_anthropics_client_meets_bedrocks_errors_and_retries(sdk, proxy, streamed):
    with proxy.trial({"fault": "rate_limit"}) as trial, pytest.raises(anthropic.RateLimitError) as raised:
        ask(sdk("invoke_claude"), streamed)
    assert raised.value.response.headers["x-amzn-errortype"] == "ThrottlingException"
    assert [(each["dialect"], each["model"]) for each in trial.exchanges] == [("bedrock", "m")] * 3
    assert trial.exchanges[0]["response"]["reply"]["error"].startswith("Too many")


@pytest.mark.parametrize("body", INVOKED)
def test_an_error_in_the_stream_is_an_exception_frame(sdk, proxy, provider, body):
    provider.answer, heard = reply(body, True), Heard()
    error = anthropic.APIStatusError if body == "invoke_claude" else botocore.exceptions.EventStreamError
    with (
        proxy.trial({"fault": "stream_error", "with": {"after_events": 6}}) as trial,
        pytest.raises(error, match="serviceUnavailableException"),
    ):
        ask(sdk(body), True, heard)
    said = trial.exchanges[0]["response"]["reply"]
    assert said["error"] == "Bedrock is unable to process your request."
    assert said["text"] and TEXT.startswith(said["text"]) and said["text"] != TEXT


@pytest.mark.parametrize("body", INVOKED)
def test_faults_of_framing_reach_the_json_inside_a_chunk(sdk, proxy, provider, body):
    provider.answer = reply(body, True)
    with proxy.trial({"fault": "odd_framing"}):
        assert ask(sdk(body), True).text == TEXT
    given = through({"fault": "invalid_json"}, call_to(*request(body, True)), provider.answer)
    broken = [each.payload for each in framing_for(given.headers.items()).split(given.body) if not each.data]
    assert len(broken) == 1 and broken[0].endswith(b",}") and b'"bytes"' not in broken[0]


@pytest.mark.parametrize("body", INVOKED)
def test_bedrocks_own_token_count_follows_an_edit(body):
    def counts(fault):
        given = through(fault, call_to(*request(body, True)), reply(body, True))
        events = framing_for(given.headers.items()).split(given.body)
        return [each.data[METRICS] for each in events if METRICS in each.data]

    assert counts({"fault": "max_tokens", "with": {"tokens": 5}}) == [
        {"inputTokenCount": 9, "outputTokenCount": 5}
    ]
    assert counts({"fault": "missing_usage"}) == []


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (invoked(stream([event({"generation": "Hi"})])), Reply(usage=Usage(9, 12))),
        (whole({"message": "A cat.", "finishReason": "stop"}), Reply()),
    ],
)
def test_a_format_that_we_do_not_know_is_left_as_it_is(answer, expected):
    given = through({"fault": "refusal"}, call_to("/model/m/invoke", {"prompt": "Hello"}), answer)
    assert (given.body, given.delivered, given.reply) == (b"".join(answer.parts), [], expected)


def test_a_guardrail_is_a_content_filter():
    message = json.loads(reply("anthropic").parts[0]) | {"amazon-bedrock-guardrailAction": "INTERVENED"}
    given = through({"fault": "latency"}, call_to(*request("invoke_claude")), whole(message))
    assert given.reply.finish == "content_filter"
