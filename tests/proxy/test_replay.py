"""A session replays with the backends down."""

import time

import httpx
import openai
import pytest

from stormproxy.wire.compression import encode
from tests.support import chat
from tests.support.backend import stream, whole
from tests.support.corpus import provider_exchanges
from tests.support.proxy import Proxy, read_lines

STREAMED = {**chat.QUESTION, "stream": True}


def test_faults_and_repeats_come_back_in_order_and_nothing_is_dialled(backend, tmp_path):
    def visit(proxy):
        seen = []
        with proxy.client() as client:
            for _ in range(5):
                try:
                    response = client.post(f"{backend.http}/v1/chat/completions", json=STREAMED)
                    seen.append((response.status_code, response.content))
                except httpx.TransportError as error:
                    seen.append(type(error))
        return seen

    profile, session = tmp_path / "profile.yaml", tmp_path / "session.jsonl"
    faults = ("rate_limit", "cut", "reset", "max_tokens")
    profile.write_text(
        f"rules: {[{'fault': name, 'when': {'calls': n}} for n, name in enumerate(faults, 1)]}"
    )
    with Proxy("--profile", profile, "--record", session) as proxy:
        live = visit(proxy)
    connections = backend.connections
    with Proxy("--replay", session) as proxy:
        assert visit(proxy) == live
        assert proxy.metric("stormproxy_faults_total") == 4
    assert live[1:3] == [httpx.RemoteProtocolError, httpx.ReadError]
    assert backend.connections == connections

    shortened = read_lines(session)[4]
    assert shortened["upstream"]["reply"]["text"] == chat.TEXT != shortened["response"]["reply"]["text"]
    assert session.stat().st_mode & 0o777 == 0o600


def test_miss_names_the_difference_and_is_not_retried(backend, tmp_path, monkeypatch):
    def client(proxy, key):
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        return openai.OpenAI(base_url=f"{backend.http}/v1", api_key=key).chat.completions

    with Proxy("--record", tmp_path / "s.jsonl") as proxy:
        client(proxy, "the-real-key-12345").create(**chat.QUESTION)
    backend.stop()
    with Proxy("--replay", tmp_path / "s.jsonl") as proxy:
        completions = client(proxy, "none")
        with pytest.raises(
            openai.BadRequestError, match=r"#1 .* \$\.messages\[0\]\.content: recorded .*Where is"
        ):
            completions.create(model="test-model", messages=[{"role": "user", "content": "Hello"}])
        assert completions.create(**chat.QUESTION).choices[0].message.content == chat.TEXT
        with pytest.raises(openai.BadRequestError, match="used up"):
            completions.create(**chat.QUESTION)
    assert len(proxy.exchanges()) == 3


@pytest.mark.parametrize("option", ["--listen", "--control"])
def test_a_replay_may_hold_the_port_that_a_recorded_backend_had(backend, tmp_path, option):
    backend.answer = whole({"status": "shipped"})
    with Proxy("--record", tmp_path / "s.jsonl") as proxy, proxy.client() as client:
        client.get(f"{backend.http}/orders/1")
    backend.stop()
    taken = backend.http.removeprefix("http://")
    with Proxy("--replay", tmp_path / "s.jsonl", option, taken) as proxy, proxy.client() as client:
        response = client.get(f"{backend.http}/orders/1")
        assert (response.status_code, response.text) == (200, '{"status": "shipped"}')
        # The port stands for the backend, so the control API is still out of reach.
        assert client.get(f"{backend.http}/v1/status").headers["x-stormproxy-error"] == "replay-miss"


def test_recorded_pace_and_compression_are_kept(backend, tmp_path):
    first, second = encode("gzip", [b"data: 1\n\n", b"data: 2\n\n"])
    backend.answer = stream([first, 0.6, second], headers=[("content-encoding", "gzip")])
    with Proxy("--record", tmp_path / "s.jsonl") as proxy, proxy.client() as client:
        client.get(backend.http)
    backend.stop()
    with Proxy("--replay", tmp_path / "s.jsonl", "--pace", "recorded") as proxy, proxy.client() as client:
        started = time.monotonic()
        response = client.get(backend.http)
        assert time.monotonic() - started >= 0.55
    assert (response.content, response.headers["content-encoding"]) == (b"data: 1\n\ndata: 2\n\n", "gzip")


def test_stream_that_is_still_open_is_recorded_at_exit(backend):
    backend.answer = stream([b"data: 1\n\n", 600])
    with Proxy() as proxy, proxy.client() as client, client.stream("GET", backend.http) as response:
        pieces = response.iter_raw()
        next(pieces)
        assert proxy.stop() == 0
    given = proxy.exchanges()[0]["response"]
    assert (given["body"], given["end"]) == ("data: 1\n\n", "open")


def test_real_provider_traffic_passes_and_replays_byte_for_byte(backend, pki, tmp_path):
    entries = provider_exchanges()

    def answer(seen):
        entry = entries[len(backend.seen) - 1]
        if "stream" not in entry["content_type"]:
            return whole(entry["content"], entry["status"], entry["content_type"])
        reply = stream([entry["content"][at : at + 999] for at in range(0, len(entry["content"]), 999)])
        reply.status, reply.headers = entry["status"], [("content-type", entry["content_type"])]
        return reply

    def check(proxy):
        with proxy.client() as client:
            for entry in entries:
                response = client.post(backend.https + entry["path"], json=entry["request"])
                assert (response.status_code, response.content) == (entry["status"], entry["content"]), entry[
                    "source"
                ]
                assert response.headers.get("content-type", "") == entry["content_type"]

    backend.answer = answer
    with Proxy("--record", tmp_path / "s.jsonl", "--upstream-ca", pki.ca) as proxy:
        check(proxy)
    assert [seen.json for seen in backend.seen] == [entry["request"] for entry in entries]
    backend.stop()
    with Proxy("--replay", tmp_path / "s.jsonl", "--no-record") as proxy:
        check(proxy)
