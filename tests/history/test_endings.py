import contextlib
import threading

import httpx
import pytest

from stormproxy.history.endings import ending_of
from stormproxy.session.records import ExchangeRecord
from tests.support import chat
from tests.support.backend import CUT, RESET, Reply, stream, whole

MODEL = "/v1/chat/completions", chat.QUESTION | {"stream": True}
TOOL = "/orders", {"id": 1}
MCP = "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "get"}}
DISCOVER = "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "server/discover"}
EVENTS = chat.events()
ERROR = {"error": {"message": "Overloaded"}}
SLOW = {"fault": "latency", "with": {"delay": "1ms"}}


@pytest.mark.parametrize(
    ("call", "answer", "rule", "ending"),
    [
        (MODEL, stream(EVENTS), None, "ok backend"),
        (MODEL, stream(EVENTS), SLOW, "ok backend"),
        (MODEL, stream([*EVENTS[:3], EVENTS[-1]]), None, "ok backend"),
        (MODEL, stream([*EVENTS[:3], CUT]), None, "broken backend"),
        (MODEL, stream([*EVENTS[:3], CUT]), SLOW, "broken backend"),
        (MODEL, stream(EVENTS[:3]), None, "broken backend"),
        (MODEL, stream(EVENTS), {"fault": "cut"}, "broken fault"),
        (MODEL, stream([*EVENTS[:3], chat.event(ERROR)]), None, "error_in_body backend"),
        (MODEL, stream(EVENTS), {"fault": "stream_error"}, "error_in_body fault"),
        (MODEL, stream(EVENTS), {"fault": "invalid_json"}, "corrupted fault"),
        (MODEL, whole(ERROR, 503), None, "server_error backend"),
        (MODEL, whole(ERROR, 503), SLOW, "server_error backend"),
        (MODEL, stream(EVENTS), {"fault": "overloaded"}, "server_error fault"),
        (MODEL, whole(ERROR, 429), None, "rate_limited backend"),
        (MODEL, stream(EVENTS), {"fault": "auth_error"}, "client_error fault"),
        (MODEL, Reply([RESET], 0), None, "no_response backend"),
        (MODEL, stream(EVENTS), {"fault": "hang"}, "abandoned fault"),
        (MODEL, stream([EVENTS[0], threading.Event()]), None, "abandoned backend"),
        (TOOL, whole({"status": "shipped", "error": None}), None, "ok backend"),
        (TOOL, whole({"ok": False}), None, "error_in_body backend"),
        (TOOL, whole({}, 404), None, "client_error backend"),
        (MCP, whole({"id": 1, "result": {"isError": True}}), None, "error_in_body backend"),
        (MCP, whole({"id": 1, "result": {}}), {"fault": "tool_error"}, "error_in_body fault"),
        (DISCOVER, whole({"id": 1, **ERROR}, 400), None, "ok backend"),
    ],
)
def test_how_an_exchange_ended_and_who_caused_it(proxy, backend, call, answer, rule, ending):
    backend.answer, (path, body) = answer, call
    with proxy.trial(*filter(None, [rule])) as trial:
        with proxy.client(timeout=0.3 if "abandoned" in ending else 30) as client:
            with contextlib.suppress(httpx.TransportError):
                client.post(backend.http + path, json=body)
    found = ending_of(ExchangeRecord.model_validate(trial.exchanges[0]))
    assert " ".join(found) == ending
    assert found.failed == (not ending.startswith("ok"))
