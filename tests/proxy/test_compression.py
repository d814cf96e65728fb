"""Compressed bodies: bombs pass unread, and ordinary ones are recorded whole and redacted."""

import gzip
import json
import tracemalloc

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.sync.client import connect

from stormproxy.wire.compression import Decoder, Oversized, encode
from tests.support.backend import stream, whole
from tests.support.proxy import Proxy
from tests.support.sockets import SocketBackend

MIB = 1 << 20
ENCODINGS = ["gzip", "deflate", "br", "zstd", "gzip, br"]
SECRET = "Zq8vN2kT7xW4bL9mC3pR6yH1dF5gJ0sA"
ROWS = json.dumps([{"id": n, "status": "shipped", "note": "Left at the door. " * 3} for n in range(20_000)])


def packed(encoding, content):
    return b"".join(encode(encoding, [content]))


def received(client, method, url, **options):
    with client.stream(method, url, **options) as response:
        return b"".join(response.iter_raw())


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("unit", [b"\0", b"a", b"\n\n", b"[],"])
@pytest.mark.parametrize("step", [7, MIB])
def test_a_bomb_is_given_up_early_however_it_is_split(encoding, unit, step):
    bomb, decoder = (
        packed(encoding, unit * ((30 if unit == b"a" else 4) * MIB // len(unit))),
        Decoder(encoding),
    )
    tracemalloc.start()
    try:
        with pytest.raises(Oversized):
            for start in range(0, len(bomb), step):
                decoder.feed(bomb[start : start + step])
        assert tracemalloc.get_traced_memory()[1] < 20 * MIB
    finally:
        tracemalloc.stop()


def test_a_layer_that_expands_to_empty_members_is_a_bomb_too():
    with pytest.raises(Oversized):
        Decoder("gzip, gzip").feed(gzip.compress(gzip.compress(b"") * 500_000))


@given(
    st.sampled_from(ENCODINGS),
    st.lists(st.sampled_from([0, 1, MIB // 4 - 1, MIB // 4, MIB // 4 + 1, MIB]), min_size=1, max_size=3),
)
def test_each_chunk_is_expanded_whole_whatever_its_size(encoding, sizes):
    chunks, decoder = [ROWS[:size].encode() for size in sizes], Decoder(encoding)
    assert [decoder.feed(chunk) for chunk in encode(encoding, chunks)] == chunks


@pytest.mark.parametrize("encoding", ["gzip", "zstd"])
def test_members_that_follow_each_other_are_joined(encoding):
    parts = [b"a" * (MIB // 4), b"", ROWS.encode(), b"end"]
    assert Decoder(encoding).feed(b"".join(packed(encoding, part) for part in parts)) == b"".join(parts)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_bomb_passes_as_it_came_and_stays_out_of_the_record(proxy, backend, encoding):
    bomb, headers = packed(encoding, bytes(8 * MIB) + SECRET.encode()), [("content-encoding", encoding)]
    backend.answer = whole(bomb, headers=headers)
    with proxy.trial({"fault": "invalid_json"}) as trial, proxy.client() as client:
        assert received(client, "POST", backend.http, content=bomb, headers=headers) == bomb
    (exchange,) = trial.exchanges
    assert backend.seen[0].body == bomb
    assert all("expands beyond" in exchange[side]["omitted"] for side in ("request", "response"))
    assert "expands beyond" in exchange["skipped"][0]["reason"]
    assert len(json.dumps(exchange)) < 10_000


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_bomb_in_many_chunks_leaves_only_its_start(proxy, backend, encoding):
    chunks = encode(encoding, [bytes(64 * 1024)] * 200)
    backend.answer = stream(chunks, "application/octet-stream", [("content-encoding", encoding)])
    with proxy.trial() as trial, proxy.client() as client:
        assert received(client, "GET", backend.http) == b"".join(chunks)
    response = trial.exchanges[0]["response"]
    assert "expands beyond" in response["omitted"] and len(response["body"]) <= 64 * 1024


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_stream_that_is_cut_for_its_size_is_the_proxys_error(proxy, backend, encoding):
    chunks = encode(encoding, [b"data: 1\n\n", b"data: " + bytes(8 * MIB) + b"\n\n"])
    backend.answer = stream(chunks, headers=[("content-encoding", encoding)])
    with (
        proxy.trial({"fault": "stall", "with": {"duration": "1ms"}}) as trial,
        proxy.client() as client,
        pytest.raises(httpx.RemoteProtocolError),
    ):
        client.get(backend.http)
    assert "expands beyond" in trial.errors[0]


@pytest.mark.parametrize(
    "headers",
    [
        [("content-encoding", "gzip, gzip")],
        [("content-encoding", "gzip"), ("Content-Encoding", "identity, GZIP")],
    ],
)
def test_a_secret_under_stacked_encodings_is_redacted(proxy, backend, headers):
    backend.answer = whole(packed("gzip, gzip", json.dumps({"api_key": SECRET}).encode()), headers=headers)
    with proxy.trial() as trial, proxy.client() as client:
        assert client.get(backend.http).json() == {"api_key": SECRET}
    assert json.loads(trial.exchanges[0]["response"]["body"])["api_key"].startswith("[REDACTED")


@pytest.mark.parametrize("encoding", ["gzip, compress", "gzip, gzip, gzip, gzip, gzip"])
def test_bytes_that_cannot_be_read_are_not_stored(proxy, backend, encoding):
    backend.answer = whole(packed("gzip", SECRET.encode()), headers=[("content-encoding", encoding)])
    with proxy.trial() as trial, proxy.client() as client:
        received(client, "GET", backend.http)
    response = trial.exchanges[0]["response"]
    assert "not supported" in response["omitted"] and not (
        response.get("body") or response.get("body_base64")
    )


def test_json_that_compresses_well_is_recorded_whole_and_replays(backend, here):
    bodies = [(each, ROWS) for each in ("gzip", "zstd", "gzip, br")]
    bodies.append(("br", json.dumps([{"status": "the same in every row"}] * 100_000)))

    def answer(seen):
        encoding, text = bodies[int(seen.target[1:])]
        return whole(packed(encoding, text.encode()), headers=[("content-encoding", encoding)])

    backend.answer = answer
    for flags in (("--record", "s.jsonl"), ("--replay", "s.jsonl", "--no-record")):
        with Proxy(*flags) as proxy, proxy.client() as client:
            for number, (encoding, text) in enumerate(bodies):
                assert (
                    Decoder(encoding).feed(received(client, "GET", f"{backend.http}/{number}"))
                    == text.encode()
                )
    assert len(backend.seen) == len(bodies)


@pytest.mark.parametrize(("size", "count"), [(8 * MIB, 1), (MIB // 4, 32)])
def test_websocket_messages_that_expand_too_far_pass_and_stay_out_of_the_record(proxy, size, count):
    with (
        SocketBackend() as server,
        proxy.trial() as trial,
        connect(server.url, proxy=proxy.url, max_size=None) as agent,
    ):
        assert agent.protocol.extensions
        for _ in range(count):
            agent.send(bytes(size))
            assert agent.recv(20) == bytes(size)
    (exchange,) = trial.exchanges
    assert "expand" in exchange["request"]["omitted"]
    assert len(json.dumps(exchange)) < MIB
