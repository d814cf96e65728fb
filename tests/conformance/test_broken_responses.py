"""What each SDK makes of a connection that fails, and of a body that is not what it should be."""

import pytest

from tests.support.providers import MODELS, TEXT, reply
from tests.support.sdks import Heard, ask

COLUMNS = ("openai", "anthropic", "gemini", "bedrock", "ollama")
# Over TLS, Python reports a reset as a read error or as the end of the stream, by its version.
BROKE = "APIConnectionError APIConnectionError RemoteProtocolError|ReadError {} RemoteProtocolError|ReadError"
TIMED_OUT = "APITimeoutError APITimeoutError ReadTimeout ReadTimeoutError ReadTimeout"

STREAMED = {
    "early_end": "silent silent silent silent silent",
    "truncated_body": "silent silent UnknownApiResponseError silent JSONDecodeError",
    "cut": "APIConnectionError APIConnectionError RemoteProtocolError ProtocolError RemoteProtocolError",
    "reset": BROKE.format("ProtocolError"),
    "stall": TIMED_OUT,
    "stream_error": "APIError APIStatusError ServerError EventStreamError ResponseError",
    "error_in_200": "APIError APIStatusError ServerError EventStreamError ResponseError",
    "gateway_html": "silent silent UnknownApiResponseError ChecksumMismatch JSONDecodeError",
    "invalid_json": "JSONDecodeError JSONDecodeError UnknownApiResponseError silent JSONDecodeError",
}
# `str` is a page that the SDK returns as if it were a reply. A star marks three attempts.
# Behind any proxy, boto3 blames the proxy for a connection that closes before the response begins.
UNSTREAMED = {
    "gateway_html": "str str JSONDecodeError silent JSONDecodeError",
    "invalid_json": "JSONDecodeError JSONDecodeError JSONDecodeError silent JSONDecodeError",
    "truncated_body": "JSONDecodeError JSONDecodeError JSONDecodeError silent JSONDecodeError",
    "error_in_200": "silent silent silent silent ValidationError",
    "drop_response": "APIConnectionError* APIConnectionError* RemoteProtocolError ProxyConnectionError* "
    "RemoteProtocolError",
    "cut": "APIConnectionError* APIConnectionError* RemoteProtocolError ConnectionClosedError* RemoteProtocolError",
    "unreachable": BROKE.format("ProxyConnectionError").replace("ConnectionError", "ConnectionError*"),
    "hang": "APITimeoutError* APITimeoutError* ReadTimeout ReadTimeoutError* ReadTimeout",
}


def meet(sdk, proxy, provider, dialect, streamed, fault):
    provider.answer, heard = reply(dialect, streamed), Heard()
    parameters = {"status": 200} if fault == "gateway_html" else {}
    client = sdk(dialect, timeout=1) if fault in ("stall", "hang") else sdk(dialect)
    with proxy.trial({"fault": fault, "with": parameters}) as trial:
        try:
            ask(client, streamed, heard)
            result = "silent"
        except Exception as error:
            result = "str" if "'str' object has no attribute" in str(error) else type(error).__name__
    assert set(trial.faults) == {fault}
    assert heard.text != TEXT
    return result, len(trial.exchanges)


def expected(table, dialect, fault):
    cell = table[fault].split()[COLUMNS.index(dialect.split("_")[0])]
    return cell.rstrip("*").split("|"), 3 if cell.endswith("*") else 1


@pytest.mark.parametrize("fault", STREAMED)
@pytest.mark.parametrize("dialect", MODELS)
def test_stream(sdk, proxy, provider, dialect, fault):
    result, attempts = meet(sdk, proxy, provider, dialect, True, fault)
    assert result in expected(STREAMED, dialect, fault)[0]
    assert attempts == 1


@pytest.mark.parametrize("fault", UNSTREAMED)
@pytest.mark.parametrize("dialect", MODELS)
def test_unstreamed_body(sdk, proxy, provider, dialect, fault):
    result, attempts = meet(sdk, proxy, provider, dialect, False, fault)
    results, usual_attempts = expected(UNSTREAMED, dialect, fault)
    assert result in results
    assert attempts == usual_attempts
    assert len(provider.seen) == (
        0 if fault in ("gateway_html", "error_in_200", "unreachable", "hang") else attempts
    )


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ("invalid_json", "JSONDecodeError"),
        ("error_in_200", "ValueError"),
        ("empty_response", "ValueError"),
        ("gateway_html", "str"),
    ],
)
def test_embeddings(sdk, proxy, provider, fault, error):
    assert meet(sdk, proxy, provider, "openai_embeddings", False, fault) == (error, 1)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("dialect", MODELS)
def test_faults_that_only_delay_or_reframe_leave_the_reply_whole(sdk, proxy, provider, dialect, streamed):
    provider.answer = reply(dialect, streamed)
    timing = [
        {"fault": "latency", "with": {"delay": "10ms"}},
        {"fault": "bandwidth", "with": {"rate": "200kB/s"}},
        *([{"fault": "slow_stream", "with": {"delay": "1ms"}}] if streamed else []),
    ]
    stall = {"fault": "stall", "with": {"duration": "50ms", "keepalive": "10ms"}}
    for rules in ([*timing, stall], [{"fault": "odd_framing"}]):
        with proxy.trial(*rules) as trial:
            heard = ask(sdk(dialect), streamed)
        assert (heard.text, heard.tokens) == (TEXT, 12)
        assert trial.faults == [rule["fault"] for rule in rules]
