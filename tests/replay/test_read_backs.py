"""What a live read shows of the clean run's write, in a trial where that write has not landed."""

import json

import pytest

from stormproxy.replay.read_backs import ReadBacks
from stormproxy.replay.traces import Trace
from stormproxy.wire.messages import Data, End, Head, Response
from stormproxy.wire.pump import Pump, play
from tests.support.histories import mcp, post, record
from tests.support.offline import call_to

MINE, OLDER = {"id": "rf_2", "order": "A-1"}, {"id": "rf_1", "order": "B-2"}
REFUND = post("/refunds", {"order": "A-1"}, MINE)


def shown(write, read, value):
    sent = Response(200, (("content-type", "application/json"),), json.dumps(value).encode())
    pump = Pump(ReadBacks([Trace.of(record(write))]).revision_for(read)(play(sent.steps())))
    head, body, end = (pump.turn() for _ in range(3))
    assert (type(head), type(body), type(end)) == (Head, Data, End)
    return json.loads(body.content) if head.status == 200 else head.status


@pytest.mark.parametrize(
    ("write", "path", "real", "stale"),
    [
        (REFUND, "/refunds", [OLDER, MINE], [OLDER]),
        (
            REFUND,
            "/ledger",
            {"data": [MINE], "count": 1, "has_more": False},
            {"data": [], "count": 0, "has_more": False},
        ),
        (REFUND, "/refunds/rf_2", MINE, 404),
        (post("/refunds", {"order": "A-1"}), "/refunds", [OLDER, MINE], [OLDER]),
        # These say more than a list, or list things that the write only changed, so they cannot be made stale.
        (REFUND, "/orders/A-1", {"status": "refunded", "refunds": [MINE]}, None),
        (REFUND, "/orders", [{"id": "A-1", "refund_id": "rf_2"}], None),
        (
            post("/orders/cancel", {"order": "A-1"}),
            "/orders",
            [{"order": "A-1", "status": "cancelled"}],
            None,
        ),
    ],
)
def test_over_http(write, path, real, stale):
    assert shown(write, call_to(path, method="GET"), real) == (stale or real)


def test_both_copies_of_an_mcp_list():
    def listing(*items):
        blocks = [{"type": "text", "text": json.dumps(each)} for each in items]
        return {
            "jsonrpc": "2.0",
            "id": 1,
            "result": {"content": blocks, "structuredContent": {"result": list(items)}},
        }

    read = call_to(
        "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "list_refunds"}}
    )
    write = mcp("issue_refund", {"order": "A-1"}, json.dumps(MINE))
    assert shown(write, read, listing(OLDER, MINE)) == listing(OLDER)
