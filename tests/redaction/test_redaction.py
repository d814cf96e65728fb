import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stormproxy.dialects import recognise
from stormproxy.redaction.redactor import Redactor
from stormproxy.session.capture import Capture, record_response
from stormproxy.wire.messages import Data, End, Head, Request
from tests.support import chat

SECRET = "hunter2Hunter2hunter2"


@pytest.mark.parametrize(
    "text",
    [
        f'{{"api_key": "{SECRET}"}}',
        f'{{"auth": {{"refreshToken":"{SECRET}"}}}}',
        json.dumps({"arguments": json.dumps({"password": SECRET})}),
        f'{{"client_secret": "{SECRET}',
        f"/v1/models?alt=sse&key={SECRET}",
        f"see https://bucket.test/a?X-Amz-Signature={SECRET}",
        f"postgres://app:{SECRET}@db/shop",
        f"<SecretAccessKey>{SECRET}</SecretAccessKey>",
        f"my key is sk-proj-{SECRET}",
        f"curl -H 'Authorization: Bearer {SECRET}'",
    ],
)
def test_secret_is_removed(text):
    assert "unter2" not in Redactor().text(text)


@pytest.mark.parametrize(
    "text",
    [
        '{"max_tokens": 100, "next_page_token": "abcdef1234567890", "sort_key": "created_at_desc"}',
        '{"token": "Understanding", "logprob": -0.1}',
        '{"signature": "EqQBCkYIBRgCKkB1234567890", "key": "customer-12345"}',
        '{"properties": {"password": {"type": "string"}}}',
        "a task-management-and-risk-assessment-tool-2 for you",
    ],
)
def test_what_only_looks_like_a_secret_is_spared(text):
    assert Redactor().text(text) == text


@given(st.text().map("a1{}".format))
def test_redacted_json_is_still_json(password):
    redacted = json.loads(Redactor().text(json.dumps({"password": password, "other": ["kept"]})))
    assert redacted == {"password": "[REDACTED]", "other": ["kept"]}


def test_secret_that_a_model_streams_in_pieces_is_found():
    redactor, capture = Redactor({"SHOP_TOKEN": SECRET}), Capture()
    pieces = [chat.chunk({"content": piece}) for piece in ("It is hunt", "er2Hunter2h", "unter2.")]
    for step in (Head(200, (("content-type", "text/event-stream"),)), *map(Data, pieces), End()):
        capture.add(step, 0)
    record = record_response(
        capture, recognise(Request("POST", "http", "a", 80, "/chat/completions")), redactor, 0
    )
    assert record.reply.text == "It is [REDACTED]."
    assert "er2" not in record.body


def test_credentials_are_told_apart_but_not_across_processes():
    one, other = Redactor(), Redactor()
    old, new = [("Authorization", "Bearer old")], [("Authorization", "Bearer new")]
    assert one.label_credentials(old) == one.label_credentials(old)
    assert len({one.label_credentials(old), one.label_credentials(new), other.label_credentials(old)}) == 3
