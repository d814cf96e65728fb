"""Carries a request and a reply of any shape through a fault, and into a record."""

import json

from stormproxy.dialects.framing import Event, framing_for
from stormproxy.redaction.redactor import Redactor
from stormproxy.session.capture import Capture, record_request, record_response
from stormproxy.wire.messages import Data, End, Head
from tests.support.backend import Reply
from tests.support.offline import call_to, through
from tests.support.providers import FORMATS, reply, request

_MCP_CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "find", "arguments": {}}}
_MCP_RESULT = {"content": [{"type": "text", "text": '{"a": 1}'}], "structuredContent": {"a": 1}}
_MCP_TOOLS = {"tools": [{"name": "find", "description": "Finds.", "annotations": {"readOnlyHint": True}}]}


def _sample(dialect, streamed, tool):
    answer = reply(dialect, streamed, tool)
    events = framing_for(answer.headers).split(b"".join(answer.parts))
    asked = request(dialect, streamed, [("find", {"a": 1})] if tool else ())
    return *asked, dict(answer.headers)["content-type"], [[each.name, each.data] for each in events]


SAMPLES = [
    *(
        _sample(dialect, streamed, tool)
        for dialect in FORMATS
        for streamed in (False, True)
        for tool in (False, True)
    ),
    _sample("openai_embeddings", False, False),
    (
        "/mcp",
        _MCP_CALL,
        "text/event-stream",
        [["message", {"jsonrpc": "2.0", "id": 1, "result": _MCP_RESULT}]],
    ),
    (
        "/mcp",
        _MCP_CALL | {"method": "tools/list"},
        "application/json",
        [["", {"id": 1, "result": _MCP_TOOLS}]],
    ),
    (
        "/orders",
        {"id": 1},
        "application/json",
        [["", {"items": [{"note": "Ring the bell, please."}], "n": 1}]],
    ),
]


def carry(fault, path, body, media_type, events):
    """`events` holds pairs of a name and data."""
    headers, call, redactor = [("content-type", media_type)], call_to(path, body), Redactor()
    framing = framing_for(headers)
    pairs = (each if isinstance(each, list) and len(each) == 2 else ["", each] for each in events)
    parts = [
        framing.wrap(json.dumps(data).encode(), Event(name=json.dumps(name).strip('"')))
        for name, data in pairs
    ]
    record_request(call.request, redactor)
    for result in call.conversation.results if call.conversation else ():
        redactor.traffic(result.text)
    rule = {"fault": fault, "match": {"tool": "find"} if fault in ("tool_error", "schema_drift") else {}}
    for sent in (parts, through(rule, call, Reply(parts, 200, headers)).pieces):
        capture = Capture()
        for step in (Head(200, tuple(headers)), *map(Data, sent), End()):
            capture.add(step, 0)
        record_response(capture, call, redactor, 0).as_json()
    if hasattr(call.dialect, "hints"):
        call.dialect.hints(call, framing.split(b"".join(parts)))
