"""Requests that differ only in a redacted value."""

import json

import pytest

from stormproxy.redaction.redactor import RedactionSettings, Redactor
from stormproxy.replay.recording import Recording
from stormproxy.replay.responses import Served
from stormproxy.session.records import Volatility
from tests.redaction.samples import generated
from tests.support.histories import calls, get, post, record

A, B, C = map(generated, (30, 31, 32))


def redacted(body, key=b"here"):
    return json.loads(Redactor({}, RedactionSettings(label_key=key)).traffic(json.dumps(body)))


def served(recorded, sent, key=b"here"):
    """The number of the recording that each request gets, or None for a miss."""
    recording = Recording(
        [record(post("/orders", each, str(n))) for n, each in enumerate(recorded)], Volatility()
    )
    found = [recording.take(record(post("/orders", redacted(each, key))).request) for each in sent]
    return [int(each.response.body) if isinstance(each, Served) else None for each in found]


@pytest.mark.parametrize(
    ("name", "recorded", "sent", "machine", "expected"),
    [
        ("token", [A, B], [C, B, B, A], b"elsewhere", [None, 1, None, 0]),
        ("password", ["apple", "pear"], ["plum", "pear", "apple"], b"here", [None, 1, 0]),
        ("password", ["apple", "pear", "apple"], ["apple", "apple", "pear"], b"elsewhere", [0, 2, 1]),
        ("password", ["apple", "apple"], ["dummy", "dummy"], b"here", [0, 1]),
        ("api_key", [A, B], [B, B, A], b"elsewhere", [1, None, 0]),
        ("api_key", [A, B], ["dummy", "dummy"], b"here", [0, 1]),
        ("api_key", ["dummy"], [A], b"here", [0]),
        ("token", [A], ["not needed"], b"here", [0]),
        ("card_token", [A], [B, A], b"here", [None, 0]),
    ],
)
def test_a_request_gets_the_reply_to_its_own_secret(name, recorded, sent, machine, expected):
    bodies = [redacted({name: each}) for each in recorded]
    assert served(bodies, [{name: each} for each in sent], machine) == expected


def test_a_marker_that_the_agent_sends_back_finds_its_recording():
    bodies = [redacted({"password": each}) for each in ("apple", "pear")]
    assert served(bodies, bodies[::-1], b"elsewhere") == [1, 0]


@pytest.mark.parametrize(
    ("recorded", "sent"),
    [
        ({"authorization": "[REDACTED]"}, {"authorization": "approved by the bank"}),
        ({"out": '{"pwd": "[REDACTED]"}'}, {"out": '{"pwd": "/home/ada/My Files"}'}),
        ({"out": f"DB_PASS={A}", "pin": 4821}, {"out": f"DB_PASS={A}", "pin": 4821}),
    ],
)
def test_a_recording_that_an_earlier_release_redacted_still_matches(recorded, sent):
    assert served([recorded], [sent]) == [0]


@pytest.mark.parametrize("name", ["X-Dedup-Key", "X-Client-Request-Token"])
def test_idempotency_keys_stay_apart_under_a_redacted_header(name):
    redactor = Redactor()
    sent = [
        get("/orders", headers=dict(redactor.headers([(name, each)]))) for each in ("try-1", "try-1", "try-2")
    ]
    first, same, other = (call.idempotency_keys for call in calls(*sent))
    assert first == same != other and "try" not in str(first)


@pytest.mark.parametrize(("name", "repeats"), [("access_token", 1), ("card_token", 0)])
def test_a_refreshed_key_makes_no_new_write_and_another_card_does(name, repeats):
    writes = [post("/refunds", redacted({name: each})) for each in (A, B)]
    assert len({call.identity for call in calls(*writes)}) == 2 - repeats
