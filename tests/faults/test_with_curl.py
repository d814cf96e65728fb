"""What curl makes of each fault, over HTTPS, with nothing but our environment."""

import json
import subprocess
import time
from types import SimpleNamespace

import pytest

from tests.support import chat

STREAM = b"".join(chat.events())
START = b"".join(chat.events()[:3])
PARTIAL_FILE, TIMED_OUT, EMPTY_REPLY, RECEIVE_ERROR, H2_STREAM_ERROR = 18, 28, 52, 56, 92


@pytest.fixture
def curl(proxied, backend):
    def run(fault, parameters=None, *, tool=False, version="--http1.1", base=None, limit=30):
        base = base or backend.https
        request = ["-d", json.dumps({**chat.QUESTION, "stream": True}), f"{base}/v1/chat/completions"]
        command = ["curl", "-qsN", version, "-m", str(limit), "-w", "%{stderr}%{http_code} %{http_version}"]
        started = time.monotonic()
        with proxied.trial({"fault": fault, "with": parameters or {}}) as trial:
            done = subprocess.run(
                [*command, *([f"{base}/orders/1"] if tool else request)], capture_output=True
            )
        assert trial.faults == [fault]
        status, spoken = done.stderr.decode().split()
        return SimpleNamespace(
            exit=done.returncode,
            status=int(status),
            version=spoken,
            body=done.stdout,
            took=time.monotonic() - started,
        )

    return run


@pytest.mark.parametrize(
    ("fault", "parameters"),
    [("latency", {"delay": "400ms"}), ("slow_stream", {"delay": "30ms"}), ("stall", {"duration": "400ms"})],
)
def test_timing_fault_changes_no_byte(curl, fault, parameters):
    seen = curl(fault, parameters)
    assert (seen.exit, seen.body) == (0, STREAM)
    assert seen.took >= 0.39


@pytest.mark.parametrize(("fault", "body"), [("hang", b""), ("stall", START)], ids=["hang", "stall"])
def test_silence_times_out(curl, fault, body):
    seen = curl(fault, limit=2)
    assert (seen.exit, seen.body) == (TIMED_OUT, body)


@pytest.mark.parametrize(
    ("fault", "status"),
    [("http_error", 503), ("rate_limit", 429), ("overloaded", 503), ("server_error", 500)],
)
@pytest.mark.parametrize("tool", [False, True])
def test_error_has_its_status_and_a_json_body(curl, fault, status, tool):
    seen = curl(fault, tool=tool)
    assert (seen.exit, seen.status) == (0, status)
    assert isinstance(json.loads(seen.body)["error"], str if tool else dict)


def test_gateway_html(curl):
    seen = curl("gateway_html")
    assert seen.status == 502
    assert b"<h1>502 Bad Gateway</h1>" in seen.body


def test_stream_error_follows_the_first_events(curl):
    seen = curl("stream_error")
    assert (seen.exit, seen.status) == (0, 200)
    assert json.loads(seen.body.removeprefix(START + b"data: "))["error"]["code"] == "server_is_overloaded"


def test_reset_is_a_receive_error(curl):
    seen = curl("reset")
    assert (seen.exit, seen.body) == (RECEIVE_ERROR, START)


def test_drop_response_loses_the_reply_after_the_backend_acted(curl, backend):
    seen = curl("drop_response", tool=True)
    assert seen.exit in (EMPTY_REPLY, RECEIVE_ERROR)
    assert (seen.body, len(backend.seen)) == (b"", 1)


@pytest.mark.parametrize(("version", "route"), [("1.1", "https"), ("2", "https"), ("2", "h2")])
def test_cut_and_early_end_differ(curl, backend, version, route):
    options = {"version": f"--http{version}", "base": getattr(backend, route)}
    clean, cut = curl("early_end", **options), curl("cut", **options)
    assert (clean.exit, clean.body, clean.version) == (0, START, version)
    assert cut.exit in ((H2_STREAM_ERROR,) if version == "2" else (PARTIAL_FILE, RECEIVE_ERROR))
    assert START.startswith(cut.body)


def test_max_tokens_keeps_the_stream_well_formed(curl):
    seen = curl("max_tokens")
    assert b'"finish_reason":"length"' in seen.body
    assert seen.body.endswith(b"data: [DONE]\n\n")
    assert b"Tuesday" not in seen.body


def test_truncated_body_is_well_framed(curl):
    assert curl("truncated_body", tool=True).body == b'{"status": "shipped'
    seen = curl("truncated_body")
    assert seen.exit == 0
    assert STREAM.startswith(seen.body)
    assert not seen.body.endswith(b"\n")


def test_invalid_json(curl):
    assert curl("invalid_json", tool=True).body == b'{"status": "shipped", "eta": "Tuesday",}'


def test_empty_response(curl):
    seen = curl("empty_response", tool=True)
    assert (seen.exit, seen.status, seen.body) == (0, 200, b"")


def test_garbage(curl):
    seen = curl("garbage", tool=True)
    assert (seen.exit, seen.status) == (0, 200)
    assert len(seen.body) > 50
    assert b"shipped" not in seen.body
