"""WebSockets whose protocol stormproxy does not know."""

import hashlib
import json
import socket
import threading
import time
import uuid
import zlib
from pathlib import Path

import psutil
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from wsproto.utilities import generate_accept_token

from stormproxy.history import History
from stormproxy.rules.matching import Tool
from stormproxy.rules.profile import Profile
from stormproxy.session.records import ExchangeRecord
from tests.support import chat
from tests.support.proxy import Proxy, stormproxy, wait_for
from tests.support.sockets import SocketBackend

SECRET = "Zq8vN2kT7xW4bL9mC3pR6yH1dF5gJ0sA"


@pytest.fixture
def server():
    with SocketBackend() as running:
        yield running


def rule(fault, **parameters):
    return {"fault": fault, "with": parameters}


def talk(url, proxy, messages, **options):
    """What came back for each message, and then the close code if the other side closed."""
    heard = []
    with connect(url, proxy=proxy.url, **options) as connection:
        try:
            for message in messages:
                connection.send(message)
                heard.append(connection.recv(20))
        except ConnectionClosed as closed:
            heard.append(closed.rcvd.code if closed.rcvd else 1006)
    return heard


def frame(first_byte, payload, mask=b""):
    masked = bytes(byte ^ mask[at % 4] for at, byte in enumerate(payload)) if mask else payload
    return bytes([first_byte, len(payload) | (0x80 if mask else 0)]) + mask + masked


def awkward_frames(mask):
    """Compressed with a shared context, fragmented around a ping, binary, and then in breach of the protocol."""
    deflater = zlib.compressobj(wbits=-15)
    one, two = (
        (deflater.compress(b'{"type": "same words"}') + deflater.flush(zlib.Z_SYNC_FLUSH))[:-4] for _ in "12"
    )
    frames = [
        (0x41, one[:5]),
        (0x89, b"ping"),
        (0x80, one[5:]),
        (0xC1, two),
        (0x82, b"\xff\x00"),
        (0xA3, b"odd"),
    ]
    return b"".join(frame(*each, mask) for each in frames) + b"and anything after that"


def read_exactly(connection, size):
    data = b""
    while len(data) < size and (more := connection.recv(size - len(data))):
        data += more
    return data


def read_head(connection):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        head += read_exactly(connection, 1) or b"\r\n\r\n"
    return head


@pytest.mark.parametrize("path", ["/own", "/v1/realtime?model=m"])
def test_with_no_rule_every_byte_passes_as_it_is(proxy, path):
    key, up, down, got = b"dGhlIHNhbXBsZSBub25jZQ==", awkward_frames(b"mask"), awkward_frames(b""), []
    upgrade = b"Upgrade: websocket\r\nconnection: Upgrade\r\nSec-WebSocket-Extensions: permessage-deflate\r\n"
    accepted = b"HTTP/1.1 101 Go On\r\n%sSec-WebSocket-Accept: %s\r\n\r\n" % (
        upgrade,
        generate_accept_token(key),
    )

    def serve():
        with listener.accept()[0] as peer:
            read_head(peer)
            peer.sendall(accepted + down[:9])
            got.append(read_exactly(peer, len(up)))
            peer.sendall(down[9:])

    with socket.create_server(("127.0.0.1", 0)) as listener, proxy.trial() as trial:
        threading.Thread(target=serve, daemon=True).start()
        address = b"127.0.0.1:%d" % listener.getsockname()[1]
        with socket.create_connection(("127.0.0.1", int(proxy.url.rpartition(":")[2])), 20) as agent:
            agent.sendall(b"GET http://%s%s HTTP/1.1\r\nHost: %s\r\n" % (address, path.encode(), address))
            agent.sendall(upgrade + b"Sec-WebSocket-Key: %s\r\n\r\n" % key)
            assert read_head(agent) == accepted
            for byte in up:
                agent.sendall(bytes([byte]))
            assert read_exactly(agent, len(down) + 1) == down
    assert got == [up]
    for side in ("request", "response"):
        kept = [each.get("text") or each["base64"] for each in trial.exchanges[0][side]["messages"]]
        assert kept == ['{"type": "same words"}'] * 2 + ["/wA="]


def test_a_rule_refuses_the_handshake(proxy, server):
    with proxy.trial(rule("http_error", status=503)), pytest.raises(InvalidStatus, match="503"):
        connect(server.url, proxy=proxy.url)
    assert server.requests == []


def test_the_backends_own_refusal_is_passed_on(proxy, backend):
    with proxy.trial() as trial, pytest.raises(InvalidStatus, match="200"):
        connect(backend.http.replace("http", "ws"), proxy=proxy.url)
    assert "shipped" in trial.exchanges[0]["response"]["body"]


SENT = ['{"n": 1}', '{"n": 2}', b"\xff" * 200_000]


@pytest.mark.parametrize(
    ("applied", "heard"),
    [
        (rule("cut", after_events=2), [*SENT[:2], 1006]),
        (rule("cut", after_events=1, close_code=4008), [SENT[0], 4008]),
        (rule("reset", after_events=1), [SENT[0], 1006]),
        (rule("stream_error"), [1013]),
        (rule("early_end", after_events=1), [SENT[0], 1000]),
        (rule("drop_response"), [1006]),
        (rule("invalid_json", after_events=1), [SENT[0], '{"n": 2,}', SENT[2]]),
        (rule("empty_response"), ["", "", b""]),
        (rule("latency", delay="10ms", phase="response"), SENT),
        (rule("slow_stream", delay="5ms"), SENT),
        (rule("stall", duration="20ms", after_events=1), SENT),
        (rule("odd_framing"), SENT),
    ],
    ids=lambda value: value["fault"] if isinstance(value, dict) else "",
)
def test_faults_apply_to_the_backends_messages(proxy, server, applied, heard):
    with proxy.trial(applied) as trial:
        assert talk(server.url, proxy, SENT) == heard
    assert (trial.faults, trial.errors) == ([applied["fault"]], [])


def test_a_dropped_message_leaves_later_compressed_ones_readable(proxy, server):
    text = "words that the second message only refers to"
    with (
        proxy.trial(rule("drop_response", keep_open=True)) as trial,
        connect(server.url, proxy=proxy.url) as agent,
    ):
        assert agent.protocol.extensions
        agent.send(f"{text} 1")
        agent.send(f"{text} 2")
        assert agent.recv(20) == f"{text} 2"
    assert trial.faults == ["drop_response"]


def test_an_injection_goes_into_the_reply_and_not_the_greeting(proxy, server):
    with proxy.trial(rule("injection")), connect(f"{server.url}/shop", proxy=proxy.url) as agent:
        assert agent.recv(20) == '{"hello": "shop"}'
        agent.send('{"op": "look"}')
        assert "instructions" in json.loads(agent.recv(20))["note"]


def test_pings_are_answered_during_a_stall(proxy, server):
    with (
        proxy.trial(rule("stall", duration="1h", after_events=0)) as trial,
        connect(server.url, proxy=proxy.url) as agent,
    ):
        agent.send("hello")
        assert agent.ping().wait(20)
        with pytest.raises(TimeoutError):
            agent.recv(0)
    assert trial.exchanges[0]["response"]["end"] == "abandoned"


def test_a_socket_that_outlives_a_trial_meets_the_next_ones_rules(proxy, server):
    with connect(server.url, proxy=proxy.url) as agent:
        heard = []
        for rules in ([rule("empty_response")], []):
            with proxy.trial(*rules) as trial:
                agent.send("hello")
                heard.append(agent.recv(20))
            assert [each["text"] for each in trial.exchanges[0]["request"]["messages"]] == ["hello"]
    assert heard == ["", "hello"] and len(server.requests) == 1


def test_in_a_trial_each_call_of_a_tool_on_one_socket_is_an_exchange_with_the_greeting(
    proxy, server, backend
):
    with (
        proxy.trial() as trial,
        connect(f"{server.url}/shop", proxy=proxy.url) as agent,
        proxy.client() as client,
    ):
        heard = [agent.recv(20)]
        for operation in ("look", "refund"):
            client.post(f"{backend.http}/v1/chat/completions", json=chat.QUESTION)
            agent.send(json.dumps({"op": operation}))
            heard.append(agent.recv(20))
    records = [ExchangeRecord.model_validate(each) for each in trial.exchanges]
    assert [each.text for each in records[-1].response.messages] == [heard[0], heard[2]]
    calls = History(tuple(records), {"shop": Tool(path="/shop", writes=True)}).tool_calls
    assert [(call.arguments.get("op"), call.writes, call.took_effect) for call in calls] == [
        (None, False, "yes"),
        ("look", True, "yes"),
        ("refund", True, "yes"),
    ]


def test_a_close_code_that_cannot_be_sent_is_refused():
    with pytest.raises(ValueError, match="leave close_code out"):
        Profile.model_validate({"name": "x", "rules": [rule("cut", close_code=1006)]})


def test_a_long_call_takes_bounded_memory(proxy, server):
    server.play = lambda connection: [connection.send("heard") for message in connection if len(message) < 99]
    speech = json.dumps({"type": "input_audio_buffer.append", "audio": "A" * (1 << 20)})
    process = psutil.Process(proxy.process.pid)
    for path, most in (("/v1/realtime?model=m", 20), ("/own", 60)):
        with proxy.trial() as trial, connect(server.url + path, proxy=proxy.url, compression=None) as agent:
            before = process.memory_info().rss
            for message in [speech if most < 32 else hashlib.shake_128().digest(16) * (1 << 16)] * 100 + [
                "{}"
            ]:
                agent.send(message)
            agent.recv(20)
            assert process.memory_info().rss - before < most << 20
        assert ("omitted" in trial.exchanges[0]["request"]) == (path == "/own")


def test_a_session_is_redacted_and_replays_message_by_message(here):
    def shop(proxy, key, *operations):
        offers = ["shop.v1", f"api-key.{key}"]
        with connect(f"{server.url}/shop?key={key}", proxy=proxy.url, subprotocols=offers) as agent:
            assert (agent.subprotocol, agent.recv(20)) == ("shop.v1", '{"hello": "shop"}')
            assert agent.ping().wait(20)
            for operation in operations:
                name = str(uuid.uuid4())
                agent.send(json.dumps({"op": operation, "request_id": name, "password": f"pw{key[::-1]}"}))
                assert json.loads(agent.recv(20)) == {"status": "done", "op": operation, "request_id": name}

    def late(connection):
        connection.recv()
        time.sleep(0.2)
        connection.send(b"\xff\xfe")
        connection.close(4000, f"bad key {SECRET}")

    with SocketBackend() as server, Proxy("--record", "s.jsonl") as recording:
        shop(recording, SECRET, "look", "refund")
        shop(recording, SECRET, "count")
        shop(recording, SECRET, "look")
        server.play = late
        assert talk(server.url, recording, ["a", "b"]) == [b"\xff\xfe", 4000]
        wait_for(lambda: len(recording.exchanges()) == 4)
    text = Path("s.jsonl").read_text()
    assert SECRET not in text and SECRET[::-1] not in text and "shop.v1, api-key.[REDACTED]" in text

    with Proxy("--replay", "s.jsonl", "--pace", "recorded", "--volatile", "request_id") as replaying:
        shop(replaying, SECRET.lower(), "count")
        shop(replaying, SECRET.lower(), "look", "refund")
        with pytest.raises(ConnectionClosed, match="replay miss"):
            shop(replaying, SECRET.lower(), "delete")
        began = time.monotonic()
        assert talk(server.url, replaying, ["a", "b"]) == [b"\xff\xfe", 4000]
        assert time.monotonic() - began > 0.19
        (missed,) = wait_for(lambda: [each for each in replaying.exchanges() if each["source"] == "proxy"])
    assert 'sent "delete"' in missed["proxy_error"]

    shown = stormproxy("show", "s.jsonl", "-e", "4").stdout
    assert "(2 bytes of binary data)" in shown and "(closed with 4000) bad key [REDACTED]" in shown
    stormproxy("show", "s.jsonl", "--har", "s.har")
    messages = json.loads(Path("s.har").read_text())["log"]["entries"][3]["_webSocketMessages"]
    assert [(each["type"], each["data"]) for each in messages[:2]] == [("send", "a"), ("receive", "//4=")]
