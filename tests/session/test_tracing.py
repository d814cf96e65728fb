import json

import pytest

from stormproxy.redaction.field_rules import FieldRules
from stormproxy.redaction.masking import Mask
from stormproxy.redaction.redactor import RedactionSettings, Redactor
from stormproxy.session.capture import record_request
from stormproxy.session.records import ExchangeRecord, ResponseRecord
from stormproxy.session.tracing import trace_context_of, trace_id_of
from stormproxy.wire.messages import Request

TRACE, OTHER, SPAN = (
    "4bf92f3577b34da6a3ce929d0e0e4736",
    "0af7651916cd43dd8448eb211c80319c",
    "4111111111111111",
)


def exchange(header=None, meta=None, redactor=None, rpc="tools/call"):
    params = {"name": "get", "arguments": {"order": "778899"}, "_meta": {"traceparent": meta}}
    headers = (("Traceparent", header),) if header else ()
    request = Request("POST", "http", "mcp.test", 80, "/", headers, json.dumps({"params": params}).encode())
    return ExchangeRecord(
        id=1,
        time="",
        at=0,
        backend="tool",
        dialect="mcp",
        rpc=rpc,
        source="backend",
        request=record_request(request, redactor or Redactor()),
        response=ResponseRecord(end="complete", end_ms=1),
    )


@pytest.mark.parametrize(
    ("header", "meta", "trace"),
    [
        (f"00-{TRACE}-{SPAN}-01", None, TRACE),
        (f" 00-{TRACE.upper()}-{SPAN}-01 ", None, TRACE),
        (f"01-{TRACE}-{SPAN}-01-more", None, TRACE),
        (f"00-{OTHER}-{SPAN}-01", f"00-{TRACE}-{SPAN}-01", TRACE),
        (f"00-{TRACE}-{SPAN}-01", "nonsense", TRACE),
        (None, 7, None),
        (f"00-{'0' * 32}-{SPAN}-01", None, None),
        (f"00-{TRACE}-{'0' * 16}-01", None, None),
        (f"00-{TRACE[1:]}-{SPAN}-01", None, None),
    ],
)
def test_the_trace_comes_from_mcp_metadata_or_the_header(header, meta, trace):
    assert trace_id_of(exchange(header, meta)) == trace


def test_only_mcp_has_a_trace_in_its_body():
    assert trace_id_of(exchange(meta=f"00-{TRACE}-{SPAN}-01", rpc=None)) is None


@pytest.mark.parametrize("place", ["header", "meta"])
def test_redaction_spares_a_traceparent_and_nothing_beside_it(place):
    settings = RedactionSettings(Mask([r"\d{4,}"], personal=True), FieldRules(also=("trace*",)))
    redactor = Redactor({}, settings)
    redactor.learn(TRACE)
    record = exchange(**{place: f"00-{TRACE}-{SPAN}-00"}, redactor=redactor)
    assert trace_context_of(record) == (TRACE, SPAN, False)
    assert "778899" not in record.request.body


def test_a_secret_that_is_only_named_traceparent_is_removed():
    key = "sk-ant-api03-" + "aB3dE6gH9j" * 5
    assert key not in exchange(key, key).model_dump_json()
