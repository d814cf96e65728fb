"""HTTP/1 behaviour that the generated exchanges of test_differential.py do not reach."""

import socket
import struct
import threading
import time

import httpx
import pytest

from tests.support.raw_http import Http1, connect_through, serving

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


def answering(reply):
    def handle(peer):
        end = Http1(peer)
        while end.read():
            peer.sendall(reply)

    return serving(handle)


def get(url, version="1.1", headers=""):
    return f"GET {url}/ HTTP/{version}\r\nHost: a\r\n{headers}\r\n".encode()


def test_a_client_that_waits_for_100_gets_exactly_one(proxy):
    with answering(b"HTTP/1.1 100 Continue\r\n\r\n" + OK) as url, connect_through(proxy, url) as peer:
        peer.sendall(get(url, headers="Expect: 100-continue\r\nContent-Length: 1\r\n"))
        assert peer.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        peer.sendall(b"x")
        response = Http1(peer).read("GET")
    assert (response.interim, response.body) == ([], b"ok")


def test_an_http10_client_gets_no_interim_response(proxy):
    with answering(b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK) as url:
        assert proxy.raw(get(url, "1.0")) == OK


def test_a_fault_hides_interim_responses_and_acts_on_the_final_one(proxy):
    with answering(b"HTTP/1.1 102 Processing\r\n\r\n" + OK) as url, connect_through(proxy, url) as peer:
        with proxy.trial({"fault": "garbage"}) as trial:
            peer.sendall(get(url))
            response = Http1(peer).read("GET")
    assert (response.interim, response.start, trial.faults) == ([], 200, ["garbage"])


def test_line_breaks_between_messages_are_ignored(proxy):
    with answering(OK + b"\r\n") as url, connect_through(proxy, url) as peer:
        peer.sendall(b"\r\n" + get(url) + b"\r\n" + get(url))
        client = Http1(peer)
        assert [client.read("GET").body for _ in range(2)] == [b"ok", b"ok"]


def test_http10_keep_alive_is_understood_in_any_letter_case(proxy):
    reply = b"HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: 2\r\n\r\nok"
    with answering(reply) as url, connect_through(proxy, url) as peer:
        for _ in range(2):
            peer.sendall(get(url))
            assert Http1(peer).read("GET").body == b"ok"


def test_the_transfer_coding_of_a_response_overrides_its_length(proxy):
    reply = b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"
    with answering(reply) as url, proxy.client() as client:
        response = client.get(url)
    assert (response.text, "content-length" in response.headers) == ("ok", False)


@pytest.mark.parametrize(
    "headers",
    [
        "Content-Length: 2\r\nContent-Length: 3\r\n",
        "Content-Length: 2, 3\r\n",
        "Content-Length: 2,\r\n",
        "Content-Length: 2\r\nTransfer-Encoding: chunked\r\n",
    ],
)
def test_a_request_of_ambiguous_length_is_refused(proxy, backend, headers):
    assert proxy.raw(get(backend.http, headers=headers) + b"0\r\n\r\n").startswith(b"HTTP/1.1 400")
    assert backend.seen == []


def test_a_response_with_two_different_lengths_is_an_error(proxy):
    with answering(OK.replace(b"OK\r\n", b"OK\r\nContent-Length: 1\r\n")) as url, proxy.client() as client:
        with pytest.raises(httpx.TransportError):
            client.get(url)


def test_a_refusal_that_comes_before_the_upload_is_read_reaches_the_client(proxy):
    def refuse(peer):
        peer.recv(1000)
        peer.sendall(b"HTTP/1.1 413 Too Large\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
        while peer.recv(1 << 16):
            pass

    with serving(refuse) as url, proxy.client() as client:
        assert client.put(url, content=bytes(8 << 20), headers={"expect": "100-continue"}).status_code == 413


@pytest.mark.parametrize("is_reset", [False, True])
# HTTP/1.1 over TLS is left out, because Python's TLS client takes a reset for a close even without a proxy.
@pytest.mark.parametrize("client_speaks", ["http", "h2"])
def test_a_body_without_a_length_is_complete_after_a_close_and_broken_after_a_reset(
    proxy, pki, client_speaks, is_reset
):
    has_arrived = threading.Event()

    def handle(peer):
        Http1(peer).read()
        peer.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nfirst rows")
        has_arrived.wait(30)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", is_reset, 0))

    body, is_broken = b"", False
    with serving(handle, None if client_speaks == "http" else pki.server) as url, proxy.trial() as trial:
        with proxy.client(http2=client_speaks == "h2") as client, client.stream("GET", url) as response:
            try:
                for piece in response.iter_raw():
                    body += piece
                    has_arrived.set()
            except httpx.TransportError:
                is_broken = True
    (exchange,) = trial.exchanges
    assert (body, is_broken) == (b"first rows", is_reset)
    assert (exchange["response"].get("end") == "reset", "backend_error" in exchange) == (
        is_reset,
        is_reset,
    )


def test_chunks_keep_their_meaning_wherever_they_are_split(proxy):
    # The second chunk's content looks like a whole chunk itself.
    pieces = [
        b"2\r\nab\r\n",
        b"6\r\n",
        b"1\r\nx\r\n",
        b"\r\n",
        b"1\r\nc\r\n0A\r\n0123456789\r\n",
        b"1;a=b\r\nd\r\n",
    ]
    pieces += [b"1\r\ne\r", b"\n", b"1\r\nf\r\n", b"1\r\ng\r\n0\r\n\r\n"]
    whole = b"ab1\r\nx\r\nc0123456789defg"

    def handle(peer):
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        end = Http1(peer)
        while end.read():
            for piece in (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", *pieces):
                peer.sendall(piece)
                time.sleep(0.01)

    rule = {"fault": "latency", "with": {"delay": "1ms"}, "when": {"calls": [2]}}
    with serving(handle) as url, proxy.trial(rule) as trial, proxy.client() as client:
        assert [client.get(url).content for _ in range(3)] == [whole] * 3
    assert [each["response"]["body"].encode() for each in trial.exchanges] == [whole] * 3
