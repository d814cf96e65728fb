"""Each rule in docs/incidents.md, taken from the page, stages its incident."""

import asyncio
import re
from pathlib import Path

import anthropic
import httpx
import openai
import pytest
import yaml
from mcp import Client

from tests.support.backend import whole
from tests.support.chat import QUESTION
from tests.support.mcp_server import mcp_server
from tests.support.providers import TEXT, reply
from tests.support.sdks import Heard, ask

PAGE = (Path(__file__).parents[2] / "docs/incidents.md").read_text()
RULES = {
    int(number): yaml.safe_load(rule)
    for number, rule in re.findall(r"^\| (\d+) .*`(\{.*\})` \|$", PAGE, re.M)
}


@pytest.fixture
def stage(sdk, proxy, provider):
    """Gives what the SDK heard, with its exception if it raised one."""

    def run(number, dialect, streamed=True, tool=False, **options):
        provider.answer, heard = reply(dialect, streamed, tool), Heard()
        heard.error = None
        with proxy.trial(RULES[number]) as heard.trial:
            try:
                ask(sdk(dialect, **options), streamed, heard)
            except Exception as error:
                heard.error = error
        assert set(heard.trial.faults) == {RULES[number]["fault"]}
        return heard

    return run


def test_the_page_has_them_all():
    assert list(RULES) == list(range(1, 20))


@pytest.mark.parametrize("number", [1, 2, 3])
def test_error_inside_a_200_stream_is_not_retried(stage, monkeypatch, number):
    monkeypatch.setitem(RULES[number], "when", {})
    heard = stage(number, "anthropic")
    assert type(heard.error) is anthropic.APIStatusError
    assert (heard.error.status_code, len(heard.trial.exchanges)) == (200, 1)
    assert heard.error.body["error"]["type"] == ("api_error" if number == 2 else "overloaded_error")


def test_4_response_failed_raises_nothing(stage):
    heard = stage(4, "openai_responses")
    assert (heard.error, heard.raw[-1].type) == (None, "response.failed")
    assert "Your" in "".join(getattr(event, "delta", "") for event in heard.raw)


def test_5_chat_stream_ends_with_no_finish_reason(stage):
    heard = stage(5, "openai_chat")
    assert (heard.error, heard.finish, heard.text) == (None, None, "Your café ")


def test_6_response_incomplete(stage):
    heard = stage(6, "openai_responses")
    assert (heard.raw[-1].type, heard.finish) == ("response.incomplete", "max_output_tokens")


def test_7_accepted_and_then_quiet(stage):
    heard = stage(7, "openai_chat", timeout=1)
    assert isinstance(heard.error, openai.APITimeoutError)
    assert (heard.trial.exchanges[0]["response"]["status"], heard.text) == (200, "")


def test_8_and_9_tool_arguments_are_cut_off(stage):
    heard = stage(8, "anthropic", tool=True)
    assert (heard.finish, heard.calls) == ("max_tokens", [("get_order", {})])
    heard = stage(9, "openai_chat", tool=True)
    assert (heard.finish, heard.calls) == ("length", [("get_order", '{"order_id": "A-100')])


def test_10_first_chunk_has_no_choices(sdk, proxy, provider):
    provider.answer = reply("openai_chat", True)
    with proxy.trial(RULES[10]):
        first, second, *_ = sdk("openai_chat").client.chat.completions.create(**QUESTION, stream=True)
    assert (first.choices, len(second.choices)) == ([], 1)


def test_11_error_in_place_of_choices(proxied, provider):
    with proxied.trial(RULES[11]):
        answer = openai.OpenAI(base_url=f"{provider.https}/api/v1", api_key="dummy").chat.completions.create(
            **QUESTION
        )
    assert (answer.choices, answer.error["code"]) == (None, 502)


def test_12_null_token_details(stage):
    usage = stage(12, "openai_responses", streamed=False).raw.usage
    assert (usage.input_tokens_details.cached_tokens, usage.output_tokens_details.reasoning_tokens) == (
        None,
        None,
    )
    assert usage.total_tokens == 21


def test_13_malformed_function_call(stage):
    heard = stage(13, "gemini", tool=True)
    assert (heard.error, heard.finish, heard.calls) == (None, "MALFORMED_FUNCTION_CALL", [])


def test_14_the_tool_acts_and_replies_too_late(proxy, backend):
    backend.answer = whole({"sent": True})
    with proxy.trial(RULES[14]) as trial, proxy.client() as client:
        with pytest.raises(httpx.ReadTimeout):
            client.post(f"{backend.https}/send", timeout=1)
        assert client.post(f"{backend.https}/send").json() == {"sent": True}
    assert (len(backend.seen), trial.faults) == (2, ["latency"])


def test_15_html_in_place_of_a_reply(stage):
    error = stage(15, "openai_chat", streamed=False).error
    assert (error.status_code, error.response.text.startswith("<!DOCTYPE html>")) == (520, True)


@pytest.mark.parametrize(
    ("number", "words"), [(16, "Session not found"), (17, "1048576|1 MiB|too large|exceed")]
)
def test_16_and_17_mcp_client_is_left_broken(proxied, number, words):
    async def talk(url):
        async with Client(url, mode="legacy") as client:
            for _ in range(2):
                with pytest.raises(Exception, match=words):
                    await (
                        client.list_tools() if number == 17 else client.call_tool("refund", {"order_id": "1"})
                    )

    with mcp_server() as (url, _), proxied.trial(RULES[number]) as trial:
        asyncio.run(talk(url))
    assert trial.faults == [RULES[number]["fault"]] * 2


def test_18_nested_rate_limit_event(stage):
    error = stage(18, "openai_responses").error
    assert (type(error), error.code) == (openai.APIError, "rate_limit_exceeded")


def test_19_bedrock_throttles_on_tokens(stage):
    heard = stage(19, "bedrock")
    assert type(heard.error).__name__ == "ThrottlingException"
    assert "Too many tokens" in str(heard.error) and heard.text != TEXT
