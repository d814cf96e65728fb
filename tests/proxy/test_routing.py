"""Reverse listeners, corporate proxies, and never ourselves."""

import base64
import socket
import socketserver
import threading
from urllib.parse import urlsplit

import httpx
import pytest

from stormproxy.network.addresses import free_port
from tests.support.proxy import Proxy


@pytest.fixture
def corporate():
    """A proxy that takes every host name for this machine."""
    heads = []

    def relay(source, sink):
        try:
            while data := source.recv(65536):
                sink.sendall(data)
        except OSError:
            return

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            head = self.request.recv(65536)
            method, target = head.decode().split()[:2]
            if method == "OPTIONS":
                self.request.sendall(b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n")
                return
            heads.append(head.decode())
            port = urlsplit(target if "//" in target else f"//{target}").port
            with socket.create_connection(("127.0.0.1", port)) as server:
                if method == "CONNECT":
                    self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                else:
                    server.sendall(head)
                threading.Thread(target=relay, args=(server, self.request), daemon=True).start()
                relay(self.request, server)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads, server.heads = True, heads
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_corporate_proxy_is_chained_to_but_loopback_is_dialled_directly(corporate, backend, pki):
    address = f"http://staff:pass%40word99@127.0.0.1:{corporate.server_address[1]}"
    env = {"HTTP_PROXY": address, "HTTPS_PROXY": address}
    with Proxy("--upstream-ca", pki.ca, env=env) as proxy, proxy.client() as client:
        for url in (backend.https, backend.http):
            assert client.get(url).status_code == 200
        assert corporate.heads == []
        for url in (backend.https, backend.http):
            assert client.get(url.replace("127.0.0.1", "backend.test")).json()["status"] == "shipped"
    assert [head.split()[0] for head in corporate.heads] == ["CONNECT", "GET"]
    assert all(base64.b64encode(b"staff:pass@word99").decode() in head for head in corporate.heads)
    assert "word99" not in proxy.output


def test_variables_exported_for_us_are_not_chained_to(backend):
    port = free_port()
    env = {"HTTP_PROXY": f"http://localhost:{port}", "https_proxy": f"http://127.0.0.1:{port}"}
    with Proxy("--listen", f"127.0.0.1:{port}", env=env) as proxy, proxy.client() as client:
        assert client.get(backend.http).status_code == 200
        assert proxy.ready["chained_to"] == []


def test_another_stormproxy_is_not_chained_to(proxy):
    with Proxy(env=proxy.env) as second:
        assert second.ready["chained_to"] == []


def test_request_for_our_own_port_does_not_loop(proxy):
    with proxy.client() as client:
        assert "proxy port" in client.get(proxy.url).text


def test_reverse_listener_serves_a_base_url(backend, pki, tmp_path):
    profile = tmp_path / "second.yaml"
    profile.write_text("rules: [{fault: overloaded, when: {calls: [2]}}]")
    with Proxy(
        "--reverse", f"0={backend.https}/base", "--upstream-ca", pki.ca, "--profile", profile
    ) as proxy:
        (url,) = proxy.ready["reverse"]
        with httpx.Client(trust_env=False) as direct, proxy.client() as proxied:
            statuses = [client.get(f"{url}/orders?id=1").status_code for client in (direct, direct, proxied)]
        proxy.stop()
    assert statuses == [200, 503, 200]
    assert {(seen.target, seen.header("host")) for seen in backend.seen} == {
        ("/base/orders?id=1", backend.https[8:])
    }
    assert len(proxy.exchanges()) == 3
