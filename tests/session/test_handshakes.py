import json

from stormproxy.session.handshakes import Handshakes
from stormproxy.session.records import ExchangeRecord, RequestRecord, ResponseRecord


def handshake(number, rpc, **params):
    body = json.dumps({"id": number, "method": rpc, "params": params})
    return ExchangeRecord(
        id=number,
        time="",
        at=0,
        backend="tool",
        dialect="mcp",
        rpc=rpc,
        handshake=True,
        source="backend",
        request=RequestRecord(method="POST", url="http://mcp.test/", body=body),
        response=ResponseRecord(status=200, end="complete", end_ms=1),
    )


def test_a_flood_of_one_kind_is_bounded_and_pushes_out_no_other():
    handshakes = Handshakes(10**6)
    handshakes.note(handshake(1, "initialize"), 0)
    for number in range(2, 300):
        handshakes.note(handshake(number, "resources/subscribe", uri=f"file:///{number}"), 0)
    assert [record.id for record, _ in handshakes.all()] == [1, *range(101, 300)]


def test_repeats_count_once_and_messages_about_a_call_not_at_all():
    handshakes = Handshakes(10**6)
    for number in range(1, 4):
        handshakes.note(handshake(number, "tools/list", _meta={"progressToken": number}), 0)
    handshakes.note(handshake(4, "notifications/cancelled", requestId=1), 0)
    assert [record.id for record, _ in handshakes.all()] == [3]
    assert not handshakes.has_dropped
