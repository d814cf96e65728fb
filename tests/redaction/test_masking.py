import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stormproxy.redaction.masking import Mask
from stormproxy.redaction.redactor import Redactor
from stormproxy.session.capture import Capture, record_response
from stormproxy.wire.messages import Data, End, Head
from tests.support.chat import event
from tests.support.offline import call_to

KEY = "the-key-of-this-test-1"


@pytest.mark.parametrize("pattern", [r'"patient":\s*"[^"]+"', r'(?<="patient": ")[^"]+', "Zo. Quux"])
def test_a_value_is_removed_however_the_pattern_reaches_it(pattern):
    record = {"patient": "Zoë Quux", "ward": "B", "age": 36}
    masked = json.loads(Mask([pattern])(json.dumps(record | {"nested": json.dumps(record)})))
    assert json.loads(masked.pop("nested")) == masked == record | {"patient": "[REDACTED] [REDACTED]"}


@given(st.dictionaries(st.text(), st.text() | st.integers()))
def test_json_stays_json(value):
    assert isinstance(json.loads(Mask([r"\d", r"\\", '"', "n"], personal=True)(json.dumps(value))), dict)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda piece: {
            "choices": [{"index": 0, "delta": {"content": "x"}}, {"index": 1, "delta": {"content": piece}}]
        },
        lambda piece: {"choices": [{"index": 0, "delta": {"reasoning_content": piece}}]},
        lambda piece: {"index": 0, "delta": {"type": "thinking_delta", "thinking": piece}},
    ],
)
def test_a_secret_is_found_across_events_in_any_strand(wrap):
    capture, pieces = Capture(), ["So: ", KEY[:7], KEY[7:15], KEY[15:], " it is."]
    for step in (
        Head(200, (("content-type", "text/event-stream"),)),
        *(Data(event(wrap(each))) for each in pieces),
        End(),
    ):
        capture.add(step, 0)
    body = record_response(
        capture,
        call_to("/v1/chat/completions", {"model": "m", "messages": []}),
        Redactor({"API_KEY": KEY}),
        0,
    ).body
    assert [json.loads(line[6:]) for line in body.splitlines() if line] == list(
        map(wrap, ["So: ", "[REDACTED] it is.", "", "", ""])
    )


def test_a_secret_from_the_environment_is_never_crowded_out():
    redactor = Redactor({"API_KEY": KEY})
    for number in range(2000):
        redactor.learn(f"passing-token-{number}")
    assert redactor.text(f"{KEY} passing-token-0") == "[REDACTED] passing-token-0"


def test_a_secret_that_begins_inside_an_escape_leaves_json_whole():
    redactor, secret = Redactor(), "nQ7xKp2vLm9wZt4r"
    redactor.learn(secret)
    redacted = json.loads(redactor.text(json.dumps([f"a\n{secret[1:]}", f"b\\{secret}"])))
    assert redacted == ["a[REDACTED]", "b\\[REDACTED]"]
