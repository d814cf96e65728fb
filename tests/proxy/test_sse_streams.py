"""Event streams of other shapes than the official MCP server's, on raw sockets."""

import json
import threading
import zlib

import pytest

from tests.support.backend import stream, whole

HEADERS = {"accept": "text/event-stream"}
CALL = {"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": {"name": "refund"}}
RESULT = {"jsonrpc": "2.0", "id": "a", "result": {"content": [{"type": "text", "text": "done"}]}}
REPLY = b": ping\r\n\r\nid: 7\r\ndata:" + json.dumps(RESULT).encode() + b"\r\n\r\n"
SESSION = "0b1f6e2c-52a4-4c1d-9d0e-3f7a8b9c0d1e"


def serve(backend, endpoint, *, is_compressed=False):
    """Returns the stream's first event. The reply follows a POST, in two pieces."""
    posted, first = threading.Event(), f"event: endpoint\ndata: {endpoint}\n\n".encode()
    parts, packer = [first, posted, REPLY[:30], REPLY[30:], threading.Event()], zlib.compressobj(wbits=31)
    if is_compressed:
        parts = [
            packer.compress(part) + packer.flush(zlib.Z_SYNC_FLUSH) if isinstance(part, bytes) else part
            for part in parts
        ]

    def answer(seen):
        if seen.method == "GET":
            return stream(parts, headers=[("content-encoding", "gzip")] * is_compressed)
        posted.set()
        return whole(b"queued", 202, "text/plain")

    backend.answer = answer
    return first, parts[-1]


def read_until(chunks, ending):
    received = b""
    while ending not in received or not received.endswith(b"\n"):
        received += next(chunks)
    return received


@pytest.mark.parametrize(
    ("path", "endpoint", "posted_to", "recorded", "is_compressed"),
    [
        ("/a/events", f"rpc/{SESSION}", f"/a/rpc/{SESSION}", "/a/rpc/session", False),
        ("/b/sse", "{url}/b/sse?sessionId=1", "/b/sse?sessionId=1", "/b/sse", False),
        ("/c/sse", "/message?sessionId=1", "/message?sessionId=1", "/message", True),
    ],
)
def test_a_call_is_read_wherever_the_session_is_named_and_its_bytes_are_kept(
    proxy, backend, path, endpoint, posted_to, recorded, is_compressed
):
    first, done = serve(backend, endpoint.format(url=backend.http), is_compressed=is_compressed)
    with (
        proxy.trial() as trial,
        proxy.client(base_url=backend.http) as client,
        client.stream("GET", path, headers=HEADERS) as events,
    ):
        assert read_until(chunks := events.iter_bytes(), b"\n\n") == first
        accepted = client.post(posted_to, json=CALL)
        assert read_until(chunks, b"}\r\n\r\n") == REPLY
    done.set()

    assert (accepted.status_code, accepted.text, backend.seen[-1].target) == (202, "queued", posted_to)
    opening, call = trial.exchanges
    assert (opening["dialect"], opening["handshake"]) == ("mcp", True)
    assert (call["request"]["url"], call["response"]["reply"]["text"]) == (backend.http + recorded, "done")


def test_another_kind_of_stream_at_the_customary_path_is_a_tool_call(proxy, backend):
    backend.answer = stream([b"data: 1\n\ndata", b": 2\n\n"])

    def fetch(rule):
        with proxy.trial(rule) as trial, proxy.client(base_url=backend.http) as client:
            response = client.get("/prices/sse", headers=HEADERS)
        return response, trial.exchanges[0]

    assert fetch({"fault": "overloaded", "match": {"path": "/prices/sse"}})[0].status_code == 503
    response, exchange = fetch({"fault": "overloaded", "match": {"backend": "llm"}})
    assert (response.text, exchange["dialect"]) == ("data: 1\n\ndata: 2\n\n", "http")
    assert "handshake" not in exchange
    assert fetch({"fault": "overloaded"})[0].status_code == 503
