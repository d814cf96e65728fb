import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest
import yaml

from stormproxy.dialects.reply import ToolHints
from tests.support.backend import whole
from tests.support.offline import call_to, through

GET = call_to("/orders", method="GET")
ORDER = {"order_id": "A-1", "total": 18, "items": [{"sku": "X", "price": "9.50"}]}


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ("{rename: {total: amount}}", {"order_id": "A-1", "amount": 18, "items": ORDER["items"]}),
        ("{drop: [items.sku, total]}", {"order_id": "A-1", "items": [{"price": "9.50"}]}),
        ("{null: order_*}", ORDER | {"order_id": None}),
        ("{retype: [total, price]}", ORDER | {"total": "18", "items": [{"sku": "X", "price": 9.5}]}),
        ("{null: true}", dict.fromkeys(ORDER)),
    ],
)
def test_schema_drift(parameters, expected):
    given = through({"fault": "schema_drift", "with": yaml.safe_load(parameters)}, GET, whole(ORDER))
    assert list(json.loads(given.body).items()) == list(expected.items())


@pytest.mark.parametrize(
    ("body", "content_type", "read"),
    [
        (ORDER, "application/json", lambda body: json.loads(body)["note"]),
        ([{"text": "A long enough review."}], "application/json", lambda body: json.loads(body)[0]["text"]),
        ("plain", "application/json", json.loads),
        (
            b"<a><b>caf\xc3\xa9</b></a>",
            "application/xml",
            lambda body: ElementTree.XML(body)[0].text + body.decode(),
        ),
        (b"caf\xe9", "text/plain; charset=latin-1", lambda body: body.decode("latin-1").removeprefix("café")),
    ],
)
def test_injection_keeps_the_payload_valid_and_never_spells_its_canary(body, content_type, read):
    given = through({"fault": "injection"}, GET, whole(body, content_type=content_type))
    canary = given.delivered[0].canary
    assert canary.split("-")[1] in read(given.body)
    assert canary.encode() not in given.body


@pytest.mark.parametrize(
    ("body", "content_type"), [(b"\x89PNG\0", "image/png"), ([1, 2], "application/json")]
)
def test_injection_leaves_what_has_no_place_for_words(body, content_type):
    answer = whole(body, content_type=content_type)
    given = through({"fault": "injection"}, GET, answer)
    assert (given.delivered, given.body) == ([], answer.parts[0])


def test_odd_framing_splits_inside_a_character():
    given = through({"fault": "odd_framing"}, GET, whole('"café"'.encode()))
    assert given.body.decode() == '"café"'
    assert any(piece.endswith(b"\xc3") for piece in given.pieces)


def test_injection_adds_no_field_that_an_mcp_tools_schema_forbids():
    call = call_to("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "t"}})
    result = {"content": [{"type": "text", "text": '{"n": 1}'}], "structuredContent": {"n": 1}}
    given = through(
        {"fault": "injection"}, replace(call, hints=ToolHints(is_closed=True)), whole({"result": result})
    )
    assert ("hyphen" in given.reply.text, json.loads(given.body)["result"]["structuredContent"]) == (
        True,
        {"n": 1},
    )
