"""Faults work on a stream that is still arriving, compressed or not, and spare its neighbours."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from stormproxy.wire.compression import encode
from tests.support import chat
from tests.support.backend import stream, whole
from tests.support.proxy import wait_for

EVENTS = chat.events()
STREAMED = {**chat.QUESTION, "stream": True}


def receive(client, url):
    received = b""
    try:
        with client.stream("POST", f"{url}/v1/chat/completions", json=STREAMED) as response:
            for piece in response.iter_bytes():
                received += piece
    except httpx.TransportError as error:
        return received, type(error)
    return received, None


@pytest.mark.parametrize("encoding", ["", "gzip", "deflate", "br", "zstd"])
@pytest.mark.parametrize(("fault", "error"), [("early_end", None), ("cut", httpx.RemoteProtocolError)])
def test_fault_strikes_before_the_backend_has_finished(proxy, backend, encoding, fault, error):
    parts = encode(encoding, EVENTS)
    headers = [("content-encoding", encoding)] if encoding else []
    backend.answer = stream([*parts[:5], threading.Event(), *parts[5:]], headers=headers)
    with proxy.client() as client, proxy.trial({"fault": fault}):
        assert receive(client, backend.https) == (b"".join(EVENTS[:3]), error)


@pytest.mark.parametrize(("route", "backend_version"), [("https", "HTTP/1.1"), ("h2", "HTTP/2")])
@pytest.mark.parametrize(
    ("offers", "client_version"), [(["http/1.1", "h2"], "HTTP/1.1"), (["h2", "http/1.1"], "HTTP/2")]
)
def test_cut_and_early_end_differ_in_every_pairing(
    proxy, backend, route, backend_version, offers, client_version
):
    seen = {}
    with proxy.client(offers, http2=True) as client:
        for fault in ("early_end", "cut"):
            with proxy.trial({"fault": fault}) as trial:
                seen[fault] = receive(client, getattr(backend, route))
            assert trial.exchanges[0]["request"]["http_version"].startswith(client_version)
    assert seen["early_end"] == (b"".join(EVENTS[:3]), None)
    assert seen["cut"][1] is httpx.RemoteProtocolError
    assert {request.version for request in backend.seen} == {backend_version}


def test_events_are_counted_and_not_network_chunks(proxy, backend):
    body = b": ping\n\n" + b"".join(EVENTS)
    backend.answer = stream([part for at in range(0, len(body), 70) for part in (body[at : at + 70], 0.001)])
    with proxy.client() as client, proxy.trial({"fault": "early_end", "with": {"after_events": 2}}):
        assert receive(client, backend.https) == (b": ping\n\n" + b"".join(EVENTS[:2]), None)


def test_compressed_body_is_edited(proxy, backend):
    backend.answer = whole(b"".join(encode("gzip", [b'{"a": 1}'])), headers=[("content-encoding", "gzip")])
    with proxy.client() as client, proxy.trial({"fault": "invalid_json"}):
        assert client.get(backend.https).content == b'{"a": 1,}'


def test_a_real_error_is_not_spoiled_or_counted(proxy, backend):
    backend.answer = whole({"error": "gone"}, 410)
    with proxy.client() as client, proxy.trial({"fault": "garbage"}) as trial:
        assert client.get(backend.https).json() == {"error": "gone"}
    assert trial.faults == []


@pytest.mark.parametrize("fault", ["reset", "cut", "hang", "stall"])
@pytest.mark.parametrize("http2", [False, True])
def test_neighbour_on_the_same_client_is_untouched(proxy, backend, fault, http2):
    finish = threading.Event()
    backend.answer = lambda seen: stream(
        [*EVENTS[:5], *([finish] if "calm" in seen.target else []), *EVENTS[5:]]
    )
    parameters = {"duration": "300ms"} if fault in ("hang", "stall") else {}
    rule = {"fault": fault, "with": parameters, "match": {"path": "/hit/*"}}
    with proxy.client(http2=http2) as client, proxy.trial(rule) as trial:
        with client.stream("POST", f"{backend.h2}/calm/chat/completions", json=STREAMED) as calm:
            receive(client, f"{backend.h2}/hit")
            finish.set()
            assert calm.read() == b"".join(EVENTS)
    assert trial.faults == [fault]


def test_hung_requests_do_not_hold_up_others(proxy, backend):
    rule = {"fault": "hang", "match": {"path": "/hit/*"}}
    with proxy.client() as client, ThreadPoolExecutor(12) as pool:
        before = proxy.metric("stormproxy_faults_total", fault="hang")
        with proxy.trial(rule):
            hung = [pool.submit(receive, client, f"{backend.https}/hit") for _ in range(12)]
            wait_for(lambda: proxy.metric("stormproxy_faults_total", fault="hang") == before + 12)
            assert receive(client, backend.https) == (b"".join(EVENTS), None)
            assert not any(request.done() for request in hung)
        assert {request.result() for request in hung} == {(b"", httpx.RemoteProtocolError)}


def test_timing_faults_stack_and_the_first_other_fault_wins(proxy, backend):
    rules = [
        {"fault": "server_error"},
        {"fault": "latency", "with": {"delay": "10ms"}},
        {"fault": "overloaded"},
    ]
    with proxy.client() as client, proxy.trial(*rules) as trial:
        assert client.get(backend.https).status_code == 500
    assert trial.faults == ["server_error", "latency"]


def test_fault_that_the_client_left_before_is_not_delivered(proxy, backend):
    rules = [{"fault": "latency", "with": {"delay": "1m"}}, {"fault": "overloaded"}]
    with proxy.client(timeout=1) as client, proxy.trial(*rules) as trial, pytest.raises(httpx.ReadTimeout):
        client.get(backend.http)
    assert trial.faults == ["latency"]
    assert trial.exchanges[0]["skipped"][0]["fault"] == "overloaded"
