"""The script in addons/, inside a stock mitmdump."""

import signal
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import yaml
from mitmproxy.io import read_flows_from_paths

from stormproxy.network.addresses import free_port
from tests.support import chat
from tests.support.backend import stream
from tests.support.proxy import read_lines, stormproxy, wait_for
from tests.support.raw_http import Http1, Http2, Message, http1_bytes, serving

THEIR_ADDON = """
def request(flow):
    flow.request.headers["x-theirs"] = "yes"
"""
RULES = [
    {"fault": "cut", "match": {"model": "cut"}},
    {"fault": "reset", "match": {"model": "reset"}},
    {"fault": "stall", "match": {"model": "stall"}},
    {"fault": "overloaded", "match": {"model": "busy"}},
]


@contextmanager
def mitmdump(pki, *settings, saves="flows"):
    port, log = free_port(), Path(f"{saves}.log")
    Path("theirs.py").write_text(THEIR_ADDON)
    command = [
        Path(sys.executable).with_name("mitmdump"),
        "--listen-host",
        "127.0.0.1",
        "-p",
        str(port),
        "-w",
        saves,
    ]
    command += ["-s", stormproxy("addon").stdout.strip(), "-s", "theirs.py"]
    for setting in ("confdir=conf", f"ssl_verify_upstream_trusted_ca={pki.ca}", *settings):
        command += ["--set", setting]
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, env={"PYTHONUNBUFFERED": "1"})
    try:
        wait_for(
            lambda: (
                ("listening" in log.read_text() and "ready" in log.read_text()) or process.poll() is not None
            )
        )
        assert process.poll() is None, log.read_text()
        roots = ssl.create_default_context(cafile="conf/mitmproxy-ca-cert.pem")
        yield lambda **options: httpx.Client(
            proxy=f"http://127.0.0.1:{port}", verify=roots, **{"timeout": 20, **options}
        )
    finally:
        process.send_signal(signal.SIGTERM)
        process.wait(20)
    assert "Traceback" not in log.read_text(), log.read_text()


def hear(client, url, model):
    events = 0
    try:
        with client.stream(
            "POST", f"{url}/v1/chat/completions", json={"model": model, "stream": True}
        ) as response:
            for line in response.iter_lines():
                events += line.startswith("data:")
    except httpx.TransportError as error:
        return events, "timeout" if isinstance(error, httpx.ReadTimeout) else "broken"
    return events, response.status_code


@pytest.mark.parametrize("scheme", ["http", "https", "h2"])
def test_faults_are_delivered_marked_recorded_and_replayed(here, pki, backend, scheme):
    (here / "rules.yaml").write_text(yaml.safe_dump({"rules": RULES}))
    url = getattr(backend, scheme)
    expected = {
        "busy": (0, 503),
        "cut": (3, "broken"),
        "reset": (3, "broken"),
        "stall": (3, "timeout"),
        "ok": (15, 200),
    }

    def hear_all(connect):
        with connect(http2=scheme == "h2", timeout=2) as client:
            return {model: hear(client, url, model) for model in expected}

    with mitmdump(pki, "stormproxy_profile=rules.yaml", "stormproxy_record=s.jsonl") as connect:
        assert hear_all(connect) == expected
    assert {seen.header("x-theirs") for seen in backend.seen} == {"yes"}
    flows = {flow.request.json()["model"]: flow for flow in read_flows_from_paths(["flows"])}
    assert {model for model, flow in flows.items() if not flow.marked} == {"ok"}
    assert "cut after 3 events" in flows["cut"].comment
    assert flows["ok"].response.content == b"".join(chat.events())
    assert len(read_lines("s.jsonl")) == 6

    backend.stop()
    with mitmdump(pki, "stormproxy_replay=s.jsonl", saves="replayed") as connect:
        assert hear_all(connect) == expected


def test_an_untouched_stream_is_forwarded_as_it_arrives(here, pki, backend):
    heard_first = threading.Event()
    backend.answer = stream([b"data: 1\n\n", heard_first, b"data: 2\n\n"])
    with mitmdump(pki) as connect, connect() as client, client.stream("GET", backend.https) as response:
        chunks = response.iter_bytes()
        assert next(chunks) == b"data: 1\n\n"
        heard_first.set()
        assert b"".join(chunks) == b"data: 2\n\n"


def test_interim_responses_trailers_and_goaway_work_in_the_host_too(here, pki):
    reply = Message(200, [("transfer-encoding", "chunked")], [b"ok"], [("sum", "1")], [Message(103)])

    def http1(peer):
        Http1(peer).read()
        peer.sendall(http1_bytes(reply))

    def http2(peer):
        end = Http2(peer, is_client=False)
        stream_id, _ = end.read()
        end.go_away(stream_id)
        end.respond(stream_id, reply)
        end.read()

    with serving(http1) as plain, serving(http2, pki.server, ["h2"]) as secure, mitmdump(pki) as connect:
        with connect(http2=True) as client:
            assert [client.post(url).text for url in (plain, secure, secure)] == ["ok"] * 3


def test_the_addon_keeps_and_adds_redacted_fields(here, pki, backend):
    options = ("stormproxy_redact_also=badge", "stormproxy_redact_keep=access_token")
    with mitmdump(pki, "stormproxy_record=s.jsonl", *options) as client, client() as http:
        http.post(f"{backend.http}/door", json={"badge": "visitor-7741", "access_token": "page9Qx7Lm2Zr8Tw4"})
    session = Path("s.jsonl").read_text()
    assert ("visitor-7741" in session, "page9Qx7Lm2Zr8Tw4" in session) == (False, True)
