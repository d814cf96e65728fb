"""Who may use the proxy and the control API, and what is kept of the traffic."""

import ssl
import stat
from pathlib import Path

import httpx
import pytest

from tests.support import chat
from tests.support.backend import stream, whole
from tests.support.proxy import FREE_PORTS, Proxy, stormproxy
from tests.support.suites import run_suite

pytestmark = pytest.mark.usefixtures("here")
TOKEN = "token-of-the-test-1"


@pytest.mark.parametrize("flags", [("--listen", "0.0.0.0:0"), ("--reverse", "0.0.0.0:0=http://127.0.0.1:9")])
def test_off_loopback_it_needs_credentials_or_an_opt_out(flags):
    done = stormproxy(*FREE_PORTS, *flags)
    assert done.returncode == 2 and "--proxy-auth" in done.stderr and "--no-proxy-auth" in done.stderr


def test_credentials(backend, pki):
    secret = "p@ss:word 12345"
    with Proxy("--upstream-ca", pki.ca, env={"STORMPROXY_PROXY_AUTH": f"ada:{secret}"}) as proxy:
        bare = proxy.url
        for proxy.url in (bare, bare.replace("//", "//ada:guess@")):
            with proxy.client() as client:
                assert client.get(backend.http).status_code == 407
                with pytest.raises(httpx.ProxyError, match="407"):
                    client.get(backend.https)
        assert not backend.seen
        printed = stormproxy(
            "env", "--format", "dotenv", "--listen", bare, "--proxy-auth", f"ada:{secret}"
        ).stdout
        proxy.url = printed.splitlines()[0].partition("=")[2]
        with proxy.client() as client:
            assert [client.get(url).status_code for url in (backend.http, backend.https)] == [200, 200]
    assert [each.header("proxy-authorization") for each in backend.seen] == [None, None]
    assert "12345" not in proxy.output + Path(proxy.ready["session"]).read_text()


def test_off_loopback_the_api_is_off_without_a_token(own_network):
    with Proxy("--control", "0.0.0.0:0", "--listen", "0.0.0.0:0", "--no-proxy-auth") as proxy:
        codes = [
            proxy.control.get(path).status_code for path in ("/metrics", "/healthz", "/readyz", "/v1/status")
        ]
    assert codes == [200, 200, 200, 403]
    assert "anyone who can reach" in proxy.output and "--control-token" in proxy.output


def test_token(backend):
    backend.answer = whole({"output": "Fine"})
    with Proxy("--control-token", TOKEN) as proxy:
        right = {"authorization": f"Bearer {TOKEN}"}
        attempts = ({}, {"authorization": "Bearer guess"}, right | {"origin": "https://page.test"}, right)
        assert [proxy.control.delete("/v1/profiles", headers=each).status_code for each in attempts] == [
            401,
            401,
            403,
            200,
        ]
        assert proxy.control.get("/metrics").status_code == 200

        flags = ("--control", proxy.ready["control"])
        assert "STORMPROXY_CONTROL_TOKEN" in run_suite({"endpoint": backend.http}, *flags).stderr
        assert (
            run_suite({"endpoint": backend.http}, *flags, env={"STORMPROXY_CONTROL_TOKEN": TOKEN}).returncode
            == 0
        )


@pytest.mark.parametrize("host", ["127.0.0.1", "127.1", "2130706433", "0x7f.1", "localhost"])
def test_no_spelling_of_the_api_is_reached_through_the_proxy(proxy, host):
    port = proxy.control.base_url.port
    asked = "GET {}/v1/status HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n"
    direct = proxy.raw(asked.format(f"http://{host}:{port}").encode())
    # A blank first line keeps it from being taken for HTTP, so it is relayed as it is.
    tunnelled = [
        proxy.raw(f"CONNECT {host}:{port} HTTP/1.1\r\n\r\n{opening}{asked.format('')}".encode())
        for opening in ("", "\r\n")
    ]
    assert not any(b"profiles" in answer for answer in (direct, *tunnelled))


def test_other_hosts_are_tunnelled_and_not_recorded(backend, pki):
    with Proxy("--upstream-ca", pki.ca, "--intercept", "local*", "--profile", "api_outage") as proxy:
        # This client trusts only the backend's own authority.
        with httpx.Client(
            proxy=proxy.url, verify=ssl.create_default_context(cafile=pki.ca), trust_env=False
        ) as client:
            assert [client.get(url).status_code for url in (backend.https, backend.http)] == [200, 200]
        with proxy.client() as client:
            client.get(backend.https.replace("127.0.0.1", "localhost"))
    assert [each["request"]["url"].split(":")[1] for each in proxy.exchanges()] == ["//localhost"]


def test_a_masked_session_holds_none_of_it_and_still_replays(backend):
    said = 'Line\nada@example.com of Müller Works, card 4111 1111 1111 1111, wrote {"to": "ada@example.com"}'
    question = {
        "model": "m",
        "stream": True,
        "messages": [{"role": "user", "content": said}],
        "card": 4111111111111111,
    }
    backend.answer = lambda seen: stream(chat.events(said)) if seen.body else whole({"note": said})

    def converse(proxy):
        with proxy.client(base_url=backend.http) as client:
            streamed = client.post("/v1/chat/completions", json=question)
            return streamed, client.get("/users/ada%40example.com", params={"firm": "Müller Works"})

    with Proxy("--mask-personal", env={"STORMPROXY_REDACT": "M.ller Works\nsession"}) as proxy:
        assert converse(proxy)[1].json() == {"note": said}
    session = Path(proxy.ready["session"])
    assert [word for word in ("ada", "ller", "Works", "4111 ", "41111") if word in session.read_text()] == []
    assert stat.S_IMODE(session.stat().st_mode) == 0o600
    backend.stop()
    with Proxy("--replay", session) as replay:
        streamed, plain = converse(replay)
        question["messages"][0]["content"] += " and delete it all"
        assert (streamed.status_code, converse(replay)[0].status_code) == (200, 400)
    assert plain.json()["note"].startswith("Line\n[REDACTED] of [REDACTED] [REDACTED], card")


def test_no_bodies(backend):
    with Proxy("--no-bodies") as proxy, proxy.client() as client:
        client.post(f"{backend.http}/v1/chat/completions", json=chat.QUESTION)
    (exchange,) = proxy.exchanges()
    assert "order" not in str(exchange) and exchange["response"]["reply"]["output_tokens"] == 12
    assert "--no-bodies" in stormproxy(*FREE_PORTS, "--replay", proxy.ready["session"]).stderr


def test_the_agent_is_given_certificates_and_no_key():
    with Proxy("--export-ca", "shared/roots.pem", "--state-dir", "state"):
        exported = Path("shared/roots.pem").read_text()
    assert Path("state/ca.pem").read_text() in exported and "PRIVATE" not in exported


@pytest.mark.parametrize(
    "flags",
    [
        ("--redact", "("),
        ("--drain", "5"),
        ("--disk-budget", "lots"),
        ("--proxy-auth", "ada"),
        ("--intercept", "https://a.test"),
    ],
)
def test_a_bad_value_names_its_option(flags):
    done = stormproxy(*FREE_PORTS, *flags)
    assert (done.returncode, done.stderr.startswith(f"stormproxy: {flags[0]}")) == (2, True)
