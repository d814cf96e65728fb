"""What the official openai SDK makes of each fault, over HTTPS, with nothing but our environment."""

import json
import time

import openai
import pytest

from tests.support.chat import ARGUMENTS, QUESTION, TEXT

TOOLS = [{"type": "function", "function": {"name": "get_order"}}]


@pytest.fixture
def client(proxied, backend):
    with openai.OpenAI(base_url=f"{backend.https}/v1", api_key="dummy", max_retries=0, timeout=20) as client:
        yield client


def ask(client, **options):
    return client.chat.completions.create(**QUESTION, **options)


def read(client, heard, **options):
    """The finish reason. The text goes into `heard`, which outlives an exception."""
    finish = None
    for chunk in ask(client, stream=True, **options):
        for choice in chunk.choices:
            heard.append(choice.delta.content or "")
            finish = choice.finish_reason or finish
    return finish


@pytest.mark.parametrize(
    ("rule", "error", "status", "code"),
    [
        ({"fault": "http_error", "with": {"status": 404}}, openai.NotFoundError, 404, None),
        ({"fault": "http_error"}, openai.InternalServerError, 503, "server_is_overloaded"),
        ({"fault": "rate_limit"}, openai.RateLimitError, 429, "rate_limit_exceeded"),
        ({"fault": "overloaded"}, openai.InternalServerError, 503, "server_is_overloaded"),
        ({"fault": "server_error"}, openai.InternalServerError, 500, None),
        ({"fault": "gateway_html"}, openai.InternalServerError, 502, None),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_error_raises_the_providers_exception(client, proxy, backend, rule, error, status, code, stream):
    with proxy.trial(rule) as trial, pytest.raises(error) as raised:
        ask(client, stream=stream)
    assert (raised.value.status_code, raised.value.code) == (status, code)
    assert trial.faults == [rule["fault"]]
    assert backend.seen == []


def test_sdk_waits_out_a_rate_limit_and_then_succeeds(client, proxy):
    rule = {"fault": "rate_limit", "with": {"retry_after": "700ms"}, "when": {"first": 2}}
    with proxy.trial(rule) as trial:
        assert ask(client.with_options(max_retries=2)).choices[0].message.content == TEXT
    first, second, third = (exchange["at"] for exchange in trial.exchanges)
    assert min(second - first, third - second) >= 0.69


@pytest.mark.parametrize(
    ("fault", "parameters"),
    [("latency", {"delay": "400ms"}), ("slow_stream", {"delay": "30ms"}), ("stall", {"duration": "400ms"})],
)
def test_timing_fault_delays_the_whole_answer(client, proxy, fault, parameters):
    heard, started = [], time.monotonic()
    with proxy.trial({"fault": fault, "with": parameters}) as trial:
        assert read(client, heard) == "stop"
        assert time.monotonic() - started >= 0.39
    assert ("".join(heard), trial.faults) == (TEXT, [fault])


def test_stall_times_out_after_the_first_words(client, proxy):
    heard = []
    with proxy.trial({"fault": "stall"}), pytest.raises(openai.APITimeoutError):
        read(client, heard, timeout=2)
    assert "".join(heard) == "Your order "


def test_keepalives_defeat_the_read_timeout(client, proxy):
    heard = []
    with proxy.trial({"fault": "stall", "with": {"duration": "3s", "keepalive": "100ms"}}):
        assert read(client, heard, timeout=2) == "stop"
    assert "".join(heard) == TEXT


def test_hang_times_out_and_never_reaches_the_backend(client, proxy, backend):
    with proxy.trial({"fault": "hang"}) as trial, pytest.raises(openai.APITimeoutError):
        ask(client, timeout=2)
    assert (trial.faults, backend.seen) == (["hang"], [])


@pytest.mark.parametrize("fault", ["cut", "reset"])
def test_broken_connection_raises_after_the_first_words(client, proxy, fault):
    heard = []
    with proxy.trial({"fault": fault, "with": {"after_events": 4}}) as trial:
        with pytest.raises(openai.APIConnectionError):
            read(client.with_options(max_retries=2), heard)
    assert "".join(heard) == "Your order left "
    assert trial.faults == [fault], "the SDK must not retry once a stream has begun"


@pytest.mark.parametrize("fault", ["cut", "reset", "drop_response"])
def test_broken_unstreamed_reply_is_retried_and_the_backend_acts_each_time(client, proxy, backend, fault):
    with proxy.trial({"fault": fault}), pytest.raises(openai.APIConnectionError):
        ask(client.with_options(max_retries=1))
    assert len(backend.seen) == 2


def test_stream_error_is_a_bare_api_error(client, proxy):
    heard = []
    with proxy.trial({"fault": "stream_error"}), pytest.raises(openai.APIError, match="overloaded") as raised:
        read(client, heard)
    assert (type(raised.value), "".join(heard)) == (openai.APIError, "Your order ")


@pytest.mark.parametrize("fault", ["early_end", "truncated_body"])
def test_clean_end_is_silent(client, proxy, fault):
    heard = []
    with proxy.trial({"fault": fault}):
        assert read(client, heard) is None
    assert "".join(heard) == "Your order "


@pytest.mark.parametrize(
    ("fault", "stream"), [("truncated_body", False), ("invalid_json", False), ("invalid_json", True)]
)
def test_broken_json_raises(client, proxy, fault, stream):
    with proxy.trial({"fault": fault}), pytest.raises(json.JSONDecodeError):
        read(client, []) if stream else ask(client)


def test_max_tokens_shortens_the_text_and_says_so(client, proxy):
    heard = []
    with proxy.trial({"fault": "max_tokens", "with": {"tokens": 5}}):
        assert read(client, heard) == "length"
        reply = ask(client)
        with pytest.raises(openai.LengthFinishReasonError):
            client.chat.completions.parse(**QUESTION)
    assert "".join(heard) == reply.choices[0].message.content == TEXT[:20]
    assert (reply.usage.completion_tokens, reply.usage.total_tokens) == (5, 14)


def test_max_tokens_stops_inside_a_tool_call(client, proxy):
    with proxy.trial({"fault": "max_tokens"}):
        chunks = [choice for chunk in ask(client, stream=True, tools=TOOLS) for choice in chunk.choices]
    arguments = "".join(
        call.function.arguments for choice in chunks for call in choice.delta.tool_calls or ()
    )
    assert (arguments, chunks[-1].finish_reason) == (ARGUMENTS[: len(ARGUMENTS) // 2], "length")


def test_empty_response_is_a_valid_reply_that_says_nothing(client, proxy):
    heard = []
    with proxy.trial({"fault": "empty_response"}):
        assert read(client, heard) == "stop"
        message = ask(client, tools=TOOLS).choices[0].message
    assert not ("".join(heard) or message.content or message.tool_calls)


def test_garbage_is_a_valid_reply_and_the_same_for_one_seed(client, proxy):
    def babble(seed):
        with proxy.trial({"fault": "garbage"}, seed=seed):
            return ask(client).choices[0].message.content

    assert babble(1) == babble(1) != babble(2)
    assert "order" not in babble(1)


def test_html_with_status_200_comes_back_as_a_string(client, proxy):
    with proxy.trial({"fault": "gateway_html", "with": {"status": 200}}):
        assert ask(client).startswith("<!DOCTYPE html>")


def test_fault_with_no_meaning_is_not_counted(client, proxy):
    before = proxy.metric("stormproxy_faults_total")
    with proxy.trial(
        {"fault": "early_end"}, {"fault": "cut", "with": {"after_events": 99}, "match": {"stream": True}}
    ):
        assert ask(client).choices[0].message.content == TEXT
    with proxy.trial({"fault": "cut", "with": {"after_events": 99}}) as trial:
        assert read(client, []) == "stop"
    assert trial.exchanges[0]["skipped"][0]["reason"].startswith("not applicable")
    assert proxy.metric("stormproxy_faults_total") == before
