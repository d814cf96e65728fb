import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stormproxy.dialects import DIALECTS
from stormproxy.dialects.framing import Event, framing_for
from stormproxy.faults import FAULTS
from tests.support.backend import Reply, stream, whole
from tests.support.chat import event
from tests.support.offline import call_to, through
from tests.support.providers import FORMATS, MODELS, TEXT, reply, request
from tests.support.proxy import Proxy
from tests.support.sdks import CLIENTS, ask

EDITS = ("max_tokens", "refusal", "empty_response", "unknown_tool", "duplicate_tool_call", "missing_usage")


@pytest.mark.parametrize("dialect", FORMATS)
@given(st.booleans(), st.sampled_from(EDITS), st.lists(st.integers(0, 5000)))
def test_the_result_does_not_depend_on_where_the_network_splits(dialect, tool, fault, cuts):
    call, answer = call_to(*request(dialect, True)), reply(dialect, True, tool)
    body = b"".join(answer.parts)
    pieces = [
        body[at:end] for at, end in itertools.pairwise([0, *sorted(cut % len(body) for cut in cuts), None])
    ]
    split = through({"fault": fault}, call, Reply(pieces, 200, answer.headers))
    assert split.reply == through({"fault": fault}, call, answer).reply


@pytest.mark.parametrize("dialect", sorted({*MODELS, "gemini_interactions"} - {"openai_chat"}))
@pytest.mark.parametrize(("streamed", "tool"), list(itertools.product([False, True], repeat=2)))
def test_an_edit_keeps_reasoning_and_changes_every_copy(dialect, streamed, tool):
    answer = reply(dialect, streamed, tool)
    for fault in EDITS:
        edited = through({"fault": fault}, call_to(*request(dialect, streamed)), answer).body
        assert edited.count(b"SIGNATURE") == b"".join(answer.parts).count(b"SIGNATURE")
        if fault in ("max_tokens", "refusal", "empty_response"):
            assert b"Tuesday" not in edited and b"detail\\" not in edited


def test_an_added_tool_call_is_streamed_in_a_chunk_of_its_own():
    call, answer = call_to(*request("openai_chat", True)), reply("openai_chat", True, True)
    given = through({"fault": "duplicate_tool_call"}, call, answer)
    events = framing_for(given.headers.items()).split(given.body)
    assert max(len(call.dialect.read([each]).tool_calls) for each in events) == 1
    first, second = given.reply.tool_calls
    assert (first.name, first.arguments) == (second.name, second.arguments)


def test_responses_events_stay_numbered_and_named():
    given = through(
        {"fault": "content_filter"},
        call_to(*request("openai_responses", True)),
        reply("openai_responses", True),
    )
    events = framing_for(given.headers.items()).split(given.body)
    assert [each.data["sequence_number"] for each in events] == list(range(len(events)))
    assert all(each.name == each.data["type"] for each in events)
    assert events[-1].name == "response.incomplete"


KEYS = st.sampled_from(
    "choices delta message content text tool_calls function output response item type index output_index usage "
    "candidates parts functionCall name finishReason contentBlockIndex toolUse done result error messages role "
    "contents input functionResponse tool_result arguments finish_reason stop_reason stopReason status "
    "steps step interaction errors model_output function_result".split()
)
LEAVES = (
    st.none()
    | st.booleans()
    | st.integers(0, 1)
    | KEYS
    | st.sampled_from(["tool", "tool_use", "function_call"])
)
ANY_JSON = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=5)
)


@pytest.mark.parametrize("dialect", DIALECTS)
@given(ANY_JSON, st.booleans())
def test_a_payload_of_any_shape_can_be_read(dialect, payload, is_whole):
    assert isinstance(DIALECTS[dialect].read([Event(payload, whole=is_whole)]).text, str)


@pytest.mark.parametrize("dialect", [*MODELS, "gemini_interactions"])
@given(ANY_JSON, st.sampled_from(sorted(FAULTS.built_in)), st.booleans())
def test_no_fault_crashes_on_a_payload_of_any_shape(dialect, payload, fault, streamed):
    path, body = request(dialect, streamed)
    call = call_to(path, body | (payload if isinstance(payload, dict) else {}))
    given = through({"fault": fault}, call, stream([event(payload)]) if streamed else whole(payload))
    assert given.delivered or json.dumps(payload).encode() in given.body


def test_a_secret_in_a_binary_stream_is_redacted_and_the_recording_still_replays(here, pki, backend):
    secret, heard = "sk-proj-Abcdefghijklmnopqrstuvwxyz123456", []
    for arguments in (
        ("--record", "s.jsonl", "--upstream-ca", pki.ca),
        ("--replay", "s.jsonl", "--no-record"),
    ):
        with Proxy(*arguments) as proxy, pytest.MonkeyPatch.context() as patch:
            for name, value in proxy.env.items():
                patch.setenv(name, value)
            for name in ("bedrock", "invoke_claude"):
                backend.answer = reply(name, True, text=f"{TEXT} {secret}")
                heard.append(ask(CLIENTS[name](backend.https), True).text)
            assert proxy.metric("stormproxy_finish_reasons_total", dialect="bedrock", reason="stop") == 2
            assert proxy.metric("stormproxy_tokens_total", direction="output") == (
                24 if len(heard) == 2 else 0
            )
    assert heard == [f"{TEXT} {secret}"] * 2 + [f"{TEXT} [REDACTED]"] * 2
