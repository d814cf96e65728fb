"""Real providers' replies: each is recognised and decoded, and after each edit its SDK reads what we read."""

import itertools
import json
import random

import pytest

from stormproxy.dialects.framing import framing_for
from stormproxy.dialects.reply import arguments_object
from stormproxy.faults import FAULTS
from tests.support.backend import Reply
from tests.support.corpus import provider_exchanges
from tests.support.offline import call_to, through
from tests.support.sdks import SDKS, ask

EDITS = (
    *(
        "max_tokens",
        "truncated_tool_call",
        "content_filter",
        "empty_response",
        "garbage",
        "refusal",
        "reformat",
    ),
    *(
        "unknown_tool",
        "bad_tool_arguments",
        "duplicate_tool_call",
        "missing_usage",
        "schema_drift",
        "odd_framing",
    ),
    "early_end",
)
MEANT_TO_RAISE = (("anthropic", True, "missing_usage"), ("openai_embeddings", False, "empty_response"))


def recorded(api=None):
    for entry in provider_exchanges():
        if api in (None, entry["api"]):
            headers = [("content-type", entry["content_type"] or "")]
            call = call_to(entry["path"], entry["request"], entry["host"])
            yield entry, call, Reply([entry["content"]], entry["status"], headers)


def test_every_exchange_is_recognised_and_decoded_wherever_it_is_split():
    source = random.Random(1)
    for entry, call, reply in recorded():
        assert call.dialect.name == entry["api"], entry["path"]
        body, framing = entry["content"], framing_for(reply.headers)
        edges = [0, *sorted(source.choices(range(len(body) + 1), k=40)), None]
        events = [event for at, end in itertools.pairwise(edges) for event in framing.feed(body[at:end])]
        events += framing.close()
        read = call.dialect.read(events)
        assert read == call.dialect.read(framing_for(reply.headers).split(body))
        assert b"".join(map(framing.render, events)) == body
        says_nothing = (
            call.handshake or b'"queued"' in body or "/bin/" in entry["path"] or b'"detail"' in body
        )
        assert read.finish or read.has_content or read.error or read.usage or says_nothing, entry["source"]


def test_no_fault_fails_and_one_that_does_not_apply_changes_nothing():
    delivered = set()
    for (entry, call, reply), fault in itertools.product(recorded(), FAULTS.built_in):
        given = through(
            {"fault": fault, "with": {"rate": "1GB"} if fault == "bandwidth" else {}}, call, reply
        )
        delivered |= {shot.fault.name for shot in given.delivered}
        assert given.delivered or given.body == entry["content"], (fault, entry["source"])
        for shot in given.delivered:
            assert shot.result is None or call.dialect.conversation(json.loads(given.sent)).results
    assert set(FAULTS.built_in) - delivered <= {"session_expired", "server_exit"}


@pytest.mark.parametrize("api", SDKS)
def test_the_sdk_reads_each_edit_as_we_do(provider, api):
    sdk, compared = SDKS[api](provider.http), 0
    for entry, call, reply in recorded(api):
        streamed = framing_for(reply.headers).streamed
        if (
            reply.status != 200
            or "/bin/" in entry["path"]
            or through({"fault": "latency"}, call, reply).reply.error
        ):
            continue
        for fault in ("latency", *EDITS):
            given = through({"fault": fault}, call, reply)
            if not given.delivered or (api, streamed, fault) in MEANT_TO_RAISE:
                continue
            provider.answer = Reply(
                given.pieces if len(given.pieces) < 9 else [given.body], 200, reply.headers
            )
            heard, where = ask(sdk, streamed), (fault, entry["source"])
            compared += 1
            if api != "openai_embeddings" and fault != "early_end":
                assert heard.text == given.reply.text, where
                ours = [(each.name, arguments_object(each.arguments)) for each in given.reply.tool_calls]
                theirs = [
                    (name, arguments_object(it) if isinstance(it, str) else it) for name, it in heard.calls
                ]
                assert theirs == ours, where
        provider.seen.clear()
    assert compared or api == "ollama"
