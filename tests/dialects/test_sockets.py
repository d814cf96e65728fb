"""What is read from WebSockets, and what is kept of them, with no socket."""

import json
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stormproxy.dialects.framing.websocket import packed
from stormproxy.dialects.socket_conversations import RealtimeConversation, ResponsesConversation
from stormproxy.history import History
from stormproxy.hunt.local_writes import LocalWriteWatch, UnreadModel
from stormproxy.proxy.websocket.direction import Direction
from stormproxy.redaction.redactor import Redactor
from stormproxy.rules.matching import Tool
from stormproxy.session.messages import MOST_MESSAGES, AgentMessages, events_in, record_replies
from stormproxy.session.records import ExchangeRecord
from stormproxy.wire.websocket import Kind, Message, Unreadable, frames_of
from tests.support.offline import call_to

UPGRADE = [("Upgrade", "websocket")]
GEMINI_LIVE = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
SECRET = "Zq8vN2kT7xW4bL9mC3pR6yH1dF5gJ0sA"


@pytest.mark.parametrize(
    ("path", "dialect", "backend"),
    [
        ("/v1/realtime?model=m", "openai_realtime", "llm"),
        ("/openai/realtime?deployment=d", "openai_realtime", "llm"),
        ("/v1/responses", "openai_responses", "llm"),
        ("/prices/realtime", "websocket", "tool"),
        (GEMINI_LIVE, "websocket", "llm"),
    ],
)
def test_a_handshake_is_known_by_its_path(path, dialect, backend):
    call = call_to(path, headers=UPGRADE, method="GET")
    assert (call.dialect.name, call.backend, call.opens_websocket) == (dialect, backend, True)


@pytest.mark.parametrize(
    "offer",
    [
        "realtime, openai-insecure-api-key.{}, openai-beta.realtime-v1",
        "token, {}",
        "base64url.bearer.authorization.k8s.io.{}, v4.channel.k8s.io",
        "{}",
    ],
)
def test_a_key_among_the_subprotocols_is_removed_there_and_wherever_it_is_echoed(offer):
    redactor = Redactor()
    ((_, shown),) = redactor.headers([("Sec-WebSocket-Protocol", offer.format(SECRET))])
    assert (shown, redactor.text(f"bad {SECRET}")) == (offer.format("[REDACTED]"), "bad [REDACTED]")


def test_ordinary_subprotocols_are_spared():
    offer = (
        "Sec-WebSocket-Protocol",
        "graphql-transport-ws, mqttv3.1, json.webpubsub.azure.v1, monkey-v1, ocpp2.0.1",
    )
    assert Redactor().headers([offer]) == (offer,)


def test_a_key_that_is_spread_over_a_transcript_is_removed_and_the_audio_between_is_kept():
    pieces = [("output_audio_transcript", f"sk-proj-{SECRET[:4]}"), ("output_audio", "UklG")]
    pieces += [("output_audio_transcript", SECRET[4:])]
    events = [json.dumps({"type": f"response.{kind}.delta", "delta": delta}) for kind, delta in pieces]
    timed = events_in((0, packed(Message(Kind.TEXT, each.encode()))) for each in events)
    kept = record_replies(timed, Redactor(), from_a_model=True)
    assert [json.loads(each.text)["delta"] for each in kept] == ["[REDACTED]", "UklG", ""]


def test_countless_small_messages_are_not_all_kept():
    sent = AgentMessages()
    for _ in range(2 * MOST_MESSAGES):
        sent.add(Message(Kind.TEXT, b"0123456789"), 0)
    assert sent.omitted and 0 < len(sent.kept) < MOST_MESSAGES


@given(
    st.lists(st.tuples(st.binary(max_size=300), st.integers(1, 4))),
    st.binary(max_size=30),
    st.integers(1, 50),
)
def test_frames_keep_their_bytes_however_they_arrive_and_whatever_follows_them(messages, junk, size):
    sent = [Message(Kind.BINARY, content) for content, _ in messages]
    frames = b"".join(
        frames_of(each, masked=True, fragments=count) for each, (_, count) in zip(sent, messages, strict=True)
    )
    written, read, data = bytearray(), [], frames + junk
    direction = Direction(written.extend, masked=True)
    try:
        for start in range(0, len(data), size):
            for message in direction.read(data[start : start + size], lambda _: False):
                read.append(message)
                direction.send(message)
    except Unreadable:
        direction.stop_reading()
    assert read[: len(sent)] == sent and data.startswith(written) and len(written) >= len(frames)


_TYPES = st.sampled_from(
    [
        *("error", "session.update", "conversation.item.create", "conversation.item.done", "response.create"),
        *("response.created", "response.done", "response.completed", "response.output_item.done"),
        *("response.function_call_arguments.done", "function_call", "function_call_output", "message"),
    ]
)
_KEYS = st.sampled_from(
    "item response output error id call_id content input previous_response_id output_index".split()
)
_VALUES = st.recursive(
    st.none() | st.integers(0, 1) | st.just("a"),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.builds(
            lambda kind, fields: {"type": kind, **fields}, _TYPES, st.dictionaries(_KEYS, inner, max_size=3)
        )
    ),
    max_leaves=8,
)


@given(st.lists(_VALUES.filter(lambda value: isinstance(value, dict)), max_size=8))
def test_events_of_any_shape_leave_a_conversation_usable(events):
    for conversation in (RealtimeConversation("m"), ResponsesConversation()):
        turns = [conversation.begin({})]
        for event in events:
            conversation.hear(event)
            conversation.given(conversation.owner(event, turns) or turns[-1], event)
            turns.append(conversation.begin(event))
            assert json.dumps([conversation.catch_up(), conversation.request_for(turns[-1], None)])


@pytest.mark.parametrize(
    ("backend", "tools", "stops"),
    [("llm", {}, True), ("tool", {}, True), ("tool", {"shop": Tool(path="/live")}, False)],
)
def test_a_hunt_stops_at_a_socket_that_may_be_a_model(backend, tools, stops):
    messages = [{"ms": 1, "type": "text", "text": "hello"}]
    fields = {"id": 1, "time": "", "at": 0, "backend": backend, "dialect": "websocket", "source": "backend"}
    fields["request"] = {"method": "GET", "url": "https://backend.test/live", "messages": messages}
    fields["response"] = {"status": 101, "end": "complete", "end_ms": 2, "messages": messages}
    history = History((ExchangeRecord.model_validate(fields),), tools)
    assert bool(history.unread_model) == stops
    LocalWriteWatch(Mock(), is_allowed=stops).check([history])
    if stops:
        with pytest.raises(UnreadModel, match="--allow-writes"):
            LocalWriteWatch(Mock(), is_allowed=False).check([history])
