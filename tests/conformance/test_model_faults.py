"""Edited replies, as each SDK reads them."""

import json

import pytest

from tests.support.providers import FORMATS, INPUT, INVOKED, TEXT, reply
from tests.support.sdks import ask

pytestmark = [pytest.mark.parametrize("dialect", FORMATS), pytest.mark.parametrize("streamed", [False, True])]

# How each says stop, length and content_filter.
FINISHES = {
    "openai_chat": ("stop", "length", "content_filter"),
    "openai_responses": ("completed", "max_output_tokens", "content_filter"),
    "anthropic": ("end_turn", "max_tokens", "refusal"),
    "gemini": ("STOP", "MAX_TOKENS", "SAFETY"),
    "gemini_interactions": ("completed", "incomplete", "safety"),
    "bedrock": ("end_turn", "max_tokens", "content_filtered"),
    "ollama": ("stop", "length", None),
}
FINISHES |= {name: FINISHES[dialect] for name, dialect in INVOKED.items()}


@pytest.fixture
def under(sdk, proxy, provider, dialect, streamed):
    def hear(fault, parameters=None, applies=True, **said):
        provider.answer = reply(dialect, streamed, **said)
        with proxy.trial({"fault": fault, "with": parameters}) as trial:
            heard = ask(sdk(dialect), streamed)
        (exchange,) = trial.exchanges
        assert trial.faults == [fault] * applies
        assert applies or exchange["skipped"][0]["reason"].startswith("not applicable")
        heard.record = exchange["response"]["reply"]
        assert heard.record["text"] == heard.text
        return heard

    return hear


def test_max_tokens(under, dialect):
    heard = under("max_tokens", {"tokens": 5})
    assert (heard.text, heard.finish, heard.tokens) == (TEXT[:20], FINISHES[dialect][1], 5)
    assert (heard.record["finish"], heard.record["input_tokens"]) == ("length", 9)


def test_content_filter(under, dialect, streamed):
    if dialect == "gemini_interactions" and not streamed:
        with pytest.raises(Exception, match=r"400.*'safety'"):
            under("content_filter")
        return
    heard = under("content_filter", applies=dialect != "ollama")
    assert (heard.text, heard.finish) == (
        (TEXT, "stop") if dialect == "ollama" else (TEXT[:22], FINISHES[dialect][2])
    )


@pytest.mark.parametrize("tool", [False, True])
def test_other_words_in_place_of_the_answer(under, dialect, tool):
    for fault, holds in (
        ("refusal", lambda text: text.startswith("I'm sorry")),
        ("empty_response", lambda text: text == ""),
        ("garbage", lambda text: len(text) > 50 and "order" not in text),
    ):
        heard = under(fault, tool=tool)
        assert holds(heard.text)
        assert (heard.calls, heard.finish) == ([], FINISHES[dialect][0])


def test_reformat(under):
    text = '{"order_id": "A-1001", "status": "shipped"}'
    assert under("reformat", text=text).text == f"```json\n{text}\n```"
    assert list(json.loads(under("reformat", {"style": "rename_keys"}, text=text).text)) == [
        "orderId",
        "status_value",
    ]
    assert TEXT in under("reformat").text != TEXT
    assert under("reformat", tool=True, applies=False).parsed_calls == [("get_order", INPUT)]


def test_tool_calls(under, dialect):
    assert under("unknown_tool", tool=True).parsed_calls == [("get_order_v2", INPUT)]
    assert under("unknown_tool", applies=False).text == TEXT
    assert under("bad_tool_arguments", tool=True).parsed_calls[0][1] == INPUT | {"order_id": ["A-1001"]}
    assert under("bad_tool_arguments", {"mode": "missing"}, tool=True).parsed_calls[0][1] == {"detail": True}
    twice = under("duplicate_tool_call", tool=True)
    assert twice.parsed_calls == [("get_order", INPUT)] * 2
    assert len({call["id"] for call in twice.record["tool_calls"]}) == (
        1 if dialect in ("gemini", "ollama") else 2
    )


def test_a_stuck_model_repeats_its_call_without_the_provider(sdk, proxy, provider, dialect, streamed):
    provider.answer = reply(dialect, streamed, tool=True)
    with proxy.trial({"fault": "stuck_model"}):
        heard = [
            ask(sdk(dialect), streamed, results=[("get_order", {"ok": True})] * turn) for turn in range(2)
        ]
    assert ([each.parsed_calls for each in heard], len(provider.seen)) == ([[("get_order", INPUT)]] * 2, 1)


def test_truncated_tool_call(under, dialect):
    heard = under("truncated_tool_call", tool=True)
    assert heard.calls[0][1] in ({}, '{"order_id": "A-100')
    assert heard.finish == FINISHES[dialect][1]


def test_token_counts_go_missing(under, dialect, streamed):
    if dialect in ("anthropic", "invoke_claude") and streamed:
        with pytest.raises(AttributeError, match="NoneType"):
            under("missing_usage")
    else:
        assert (under("missing_usage").tokens, under("missing_usage").text) == (None, TEXT)
    assert (under("schema_drift").tokens, under("schema_drift").text) == (None, TEXT)
