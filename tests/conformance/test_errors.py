"""Each SDK raises what it would in its provider's own outage, after as many attempts."""

import openai
import pytest

from tests.support.providers import TEXT, reply, request
from tests.support.sdks import SDKS, ask

# The exception, the status and the attempts, for openai, anthropic, google-genai, boto3 and ollama.
TABLE = {
    "rate_limit": "RateLimitError 429 3, RateLimitError 429 3, ClientError 429 1, "
    "ThrottlingException 429 3, ResponseError 429 1",
    "quota_exhausted": "RateLimitError 429 3, EnforcedSpendLimitReachedError 429 3, ClientError 429 1, "
    "ThrottlingException 429 3, ResponseError 402 1",
    "overloaded": "InternalServerError 503 3, OverloadedError 529 3, ServerError 503 1, "
    "ServiceUnavailableException 503 3, ResponseError 503 1",
    "http_error": "InternalServerError 503 3, ServiceUnavailableError 503 3, ServerError 503 1, "
    "ServiceUnavailableException 503 3, ResponseError 503 1",
    "server_error": "InternalServerError 500 3, InternalServerError 500 3, ServerError 500 1, "
    "InternalServerException 500 3, ResponseError 500 1",
    "auth_error": "AuthenticationError 401 1, AuthenticationError 401 1, ClientError 400 1, "
    "AccessDeniedException 403 1, ResponseError 401 1",
    "context_overflow": "BadRequestError 400 1, BadRequestError 400 1, ClientError 400 1, "
    "ValidationException 400 1, ResponseError 400 1",
    "gateway_html": "InternalServerError 502 3, InternalServerError 502 3, ServerError 502 1, "
    "ClientError 502 3, ResponseError 502 1",
}
COLUMNS = ("openai", "anthropic", "gemini", "bedrock", "ollama")
WAYS = [(dialect, streamed) for dialect in SDKS for streamed in (False, True)]
WAYS.remove(("openai_embeddings", True))


@pytest.mark.parametrize("fault", TABLE)
@pytest.mark.parametrize(("dialect", "streamed"), WAYS)
def test_exception_status_and_attempts(sdk, proxy, provider, dialect, streamed, fault):
    name, status, attempts = TABLE[fault].split(", ")[COLUMNS.index(dialect.split("_")[0])].split()
    with proxy.trial({"fault": fault}) as trial, pytest.raises(Exception) as raised:
        ask(sdk(dialect), streamed)
    assert type(raised.value).__name__ == name
    assert [(each["dialect"], each["response"]["status"]) for each in trial.exchanges] == [
        (dialect, int(status))
    ] * int(attempts)
    assert (trial.faults, provider.seen) == ([fault] * int(attempts), [])


@pytest.mark.parametrize(
    ("dialect", "words"),
    [
        ("openai_chat", "maximum context length is"),
        ("openai_responses", "exceeds the context window"),
        ("anthropic", "prompt is too long"),
        ("gemini", "exceeds the maximum number of tokens allowed"),
        ("bedrock", "Input is too long for requested model"),
        ("ollama", "input length exceeds the context length"),
    ],
)
def test_context_overflow_has_the_words_that_frameworks_look_for(sdk, proxy, dialect, words):
    with proxy.trial({"fault": "context_overflow"}), pytest.raises(Exception, match=words):
        ask(sdk(dialect))


@pytest.mark.parametrize("dialect", ["openai_chat", "anthropic", "bedrock"])
def test_retry_after_is_obeyed_by_the_sdks_that_read_it(sdk, proxy, provider, waits, dialect):
    provider.answer = reply(dialect)
    with proxy.trial({"fault": "rate_limit", "with": {"retry_after": "4s"}, "when": {"first": 1}}):
        assert ask(sdk(dialect)).text == TEXT
    assert max(waits) == 4


def test_gemini_is_told_in_the_body_how_long_to_wait(sdk, proxy):
    with (
        proxy.trial({"fault": "rate_limit", "with": {"retry_after": "37s"}}),
        pytest.raises(Exception, match="37s"),
    ):
        ask(sdk("gemini"))


def test_azure_has_its_own_statuses_and_codes(proxied, provider):
    client = openai.AzureOpenAI(azure_endpoint=provider.https, api_key="dummy", api_version="2024-10-21")
    for rule, error, code in (
        ({"fault": "overloaded"}, openai.RateLimitError, "429"),
        ({"fault": "auth_error"}, openai.AuthenticationError, "401"),
        ({"fault": "content_filter", "with": {"stage": "prompt"}}, openai.BadRequestError, "content_filter"),
    ):
        with proxied.trial(rule), pytest.raises(error) as raised:
            client.chat.completions.create(**request("openai_chat")[1])
        assert raised.value.code == code


@pytest.mark.parametrize("dialect", ["openai_chat", "openai_responses"])
def test_openais_blocked_prompt_has_the_words_that_litellm_looks_for(sdk, proxy, dialect):
    with (
        proxy.trial({"fault": "content_filter", "with": {"stage": "prompt"}}),
        pytest.raises(openai.BadRequestError, match=r"Invalid prompt.*violating our usage policy"),
    ):
        ask(sdk(dialect))
