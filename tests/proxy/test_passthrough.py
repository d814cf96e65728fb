"""Untouched traffic is untouched."""

import hashlib
import socket
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import pytest

from stormproxy.network.certificates import create_authority, issue
from stormproxy.wire.compression import encode
from tests.support import chat
from tests.support.backend import CUT, Backend, Reply, stream, whole
from tests.support.proxy import Proxy

NEVER = {"fault": "reset", "when": {"probability": 0}}


@pytest.mark.parametrize("route", ["http", "https", "h2"])
@pytest.mark.parametrize("http2", [False, True])
def test_status_headers_and_bytes_are_kept(proxy, backend, route, http2):
    body = b"".join(encode("gzip", [bytes(range(256)) * 400]))
    headers = [("content-encoding", "gzip"), ("set-cookie", "a=1"), ("set-cookie", "b=2")]
    backend.answer = whole(body, 207, "application/octet-stream", headers)
    with proxy.client(http2=http2) as client, proxy.trial(NEVER):
        url = f"{getattr(backend, route)}/a%2Fb?x=1&x=2"
        with client.stream("PUT", url, content=b"\x00\xff", headers={"x-mine": "kept"}) as response:
            assert b"".join(response.iter_raw()) == body
    assert (response.status_code, response.headers.multi_items()) == (207, backend.answer.headers)
    (seen,) = backend.seen
    assert (seen.method, seen.target, seen.body, seen.header("x-mine")) == (
        "PUT",
        "/a%2Fb?x=1&x=2",
        b"\x00\xff",
        "kept",
    )


def test_request_headers_are_as_without_a_proxy(proxy, backend):
    with proxy.client() as client, httpx.Client(trust_env=False) as direct:
        for sender in (client, direct):
            sender.post(backend.http, json={"a": 1}, headers={"X-Mixed-Case": "1"})
    assert backend.seen[0] == backend.seen[1]


@pytest.mark.parametrize("route", ["https", "h2"])
def test_each_event_arrives_before_the_next_is_sent(proxy, backend, route):
    gates = [threading.Event() for _ in chat.events()]
    backend.answer = stream([part for pair in zip(chat.events(), gates, strict=True) for part in pair])
    with proxy.client() as client, client.stream("GET", getattr(backend, route)) as response:
        pieces = response.iter_raw()
        for event, gate in zip(chat.events(), gates, strict=True):
            assert next(pieces) == event
            gate.set()


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("GET", 204), ("GET", 304)])
def test_replies_with_no_body_leave_the_connection_usable(proxy, backend, method, status):
    backend.answer = whole(b"12345" if status == 200 else b"", status)
    with proxy.client() as client, proxy.trial({"fault": "garbage"}) as trial:
        assert [client.request(method, backend.https).status_code for _ in range(2)] == [status, status]
    assert (trial.faults, backend.connections) == ([], 1)


def test_bodies_too_large_to_hold_still_pass(proxy, backend):
    body = hashlib.shake_128(b"seed").digest(34 * 1024 * 1024)
    backend.answer = lambda seen: whole(seen.body, content_type="application/octet-stream")
    with proxy.client() as client:
        assert client.post(backend.http, content=body).content == body


@contextmanager
def tunnel(proxy, port):
    with socket.create_connection(("127.0.0.1", urlsplit(proxy.url).port), 20) as connection:
        connection.sendall(f"CONNECT 127.0.0.1:{port} HTTP/1.1\r\n\r\n".encode())
        assert connection.recv(39).startswith(b"HTTP/1.1 200")
        yield connection


@pytest.mark.parametrize("greeting", [b"", b"220 mail ready\r\n"])
def test_other_protocols_pass_whoever_speaks_first(proxy, greeting):
    with socket.create_server(("127.0.0.1", 0)) as server, proxy.trial({"fault": "reset"}):
        server.settimeout(20)
        with tunnel(proxy, server.getsockname()[1]) as client:
            if not greeting:
                client.sendall(b"\x00\x01binary")
            with server.accept()[0] as peer:
                if greeting:
                    peer.sendall(greeting)
                    assert client.recv(100) == greeting
                    client.sendall(b"\x00\x01binary")
                assert peer.recv(100) == b"\x00\x01binary"
                peer.sendall(b"\xff\xfe")
                assert client.recv(100) == b"\xff\xfe"


def test_plain_http_inside_a_tunnel_is_faulted(proxy, backend):
    with proxy.trial({"fault": "overloaded"}), tunnel(proxy, urlsplit(backend.http).port) as client:
        client.sendall(b"GET / HTTP/1.1\r\nHost: example\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 503")


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_backend_that_is_down_is_a_connection_error_and_no_fault(proxy, scheme):
    with socket.socket() as reserved, proxy.client() as client:
        reserved.bind(("127.0.0.1", 0))
        with proxy.trial() as trial, pytest.raises(httpx.TransportError):
            client.get(f"{scheme}://127.0.0.1:{reserved.getsockname()[1]}/")
    assert (trial.faults, trial.errors) == ([], [])
    assert trial.exchanges[0]["backend_error"]


@pytest.mark.parametrize("route", ["https", "h2"])
@pytest.mark.parametrize("http2", [False, True])
def test_backend_that_breaks_off_never_looks_complete(proxy, backend, route, http2):
    backend.answer = stream([b"data: 1\n\n", 0.05, CUT])
    with proxy.client(http2=http2) as client, pytest.raises(httpx.TransportError):
        client.get(getattr(backend, route))


def test_backend_that_hangs_up_gives_no_status_of_ours(proxy, backend):
    backend.answer = Reply([CUT], status=0)
    with proxy.client() as client, pytest.raises(httpx.RemoteProtocolError):
        client.get(backend.https)


def test_untrusted_backend_is_refused_with_the_cure(backend):
    with Proxy() as proxy, proxy.client() as client:
        with pytest.raises(httpx.TransportError):
            client.get(backend.https)
        proxy.stop()
        assert "--upstream-ca" in proxy.exchanges()[0]["proxy_error"]
    assert backend.seen == []


def test_a_trusted_certificate_for_another_name_is_refused(tmp_path):
    authority = create_authority("elsewhere")
    (tmp_path / "ca.pem").write_bytes(authority.certificate_pem)
    (tmp_path / "server.pem").write_bytes(issue(authority, "elsewhere.test").private_pem)
    impostor = Backend(tmp_path / "server.pem")
    with Proxy("--upstream-ca", tmp_path / "ca.pem") as proxy, proxy.client() as client:
        with proxy.trial() as trial, pytest.raises(httpx.TransportError):
            client.get(impostor.https)
        impostor.stop()
    assert ("mismatch" in trial.errors[0], impostor.seen) == (True, [])


def test_client_that_distrusts_us_is_reported(proxy, backend):
    with proxy.trial() as trial:
        with httpx.Client(proxy=proxy.url, trust_env=False) as client, pytest.raises(httpx.ConnectError):
            client.get(backend.https)
        # The next exchange is handled after the failed handshake.
        with proxy.client() as client:
            client.get(backend.https)
    assert "does not trust" in trial.problems[0]
