"""Which trials a clean run calls for."""

import json

import pytest

from stormproxy.faults import FAULTS
from stormproxy.hunt.candidates import faults_at
from stormproxy.hunt.points import points_of
from stormproxy.rules.matching import Tool
from tests.support import providers
from tests.support.histories import get, history, model, post
from tests.support.offline import call_to, through

JSON = {"told": {"content-type": "application/json"}}


def planned(fault, *steps, **options):
    others = tuple(name for name in FAULTS if name != fault)
    return [each for point in points_of(history(*steps, **options)) for each in faults_at(point, others)]


def spoken(dialect, *, tool, results=()):
    path, body = providers.request(dialect, True, results)
    sent = providers.reply(dialect, True, tool=tool)
    read = through({"fault": "latency"}, call_to(path, body), sent).reply
    step = model(*((call.name, json.loads(call.arguments)) for call in read.tool_calls), says=read.text)
    step["request"] |= {"url": f"http://model{path}", "body": json.dumps(body)}
    step["response"] |= {"headers": list(sent.headers), "body": b"".join(sent.parts).decode()}
    return step


@pytest.mark.parametrize(
    ("dialect", "tool", "places"),
    [
        ("openai_chat", False, [None, "finish"]),
        ("openai_responses", False, [None, "text", "finish"]),
        ("openai_responses", True, [None, "tool_call", "finish"]),
    ],
)
def test_a_stream_is_cut_once_at_each_place_that_it_has(dialect, tool, places):
    trials = planned("early_end", spoken(dialect, tool=tool))
    assert [(each.parameters.get("at"), each.alone) for each in trials] == [(at, bool(at)) for at in places]


def test_a_tool_call_is_also_cut_inside_its_last_value():
    trials = planned("truncated_tool_call", spoken("openai_chat", tool=True))
    assert [(each.parameters, each.alone) for each in trials] == [({}, False), ({"at": "last_value"}, True)]
    call, sent = (
        call_to(*providers.request("openai_chat", True, ())),
        providers.reply("openai_chat", True, tool=True),
    )
    (cut,) = through(
        {"fault": "truncated_tool_call", "with": trials[1].parameters}, call, sent
    ).reply.tool_calls
    assert cut.arguments == '{"order_id": "A-1001", "detail": tru'


def test_a_wrong_value_is_tried_on_the_fields_that_reach_a_write():
    order = {"id": "A-7", "total": 42.5, "weight": 3, "card": {"token": "c-11"}}
    steps = get("/orders/A-7", order, **JSON), post("/refunds", {"order": "A-7", "cents": 4250, "to": "c-11"})
    assert list(map(str, planned("wrong_value", *steps))) == [
        "wrong_value (field: total) at GET /orders/A-7",
        "wrong_value (field: card.token) at GET /orders/A-7",
    ]


@pytest.mark.parametrize(("writes", "number"), [(False, 1), (True, 2)])
def test_a_model_gets_stuck_once_and_not_between_two_writes(writes, number):
    asks = spoken("openai_chat", tool=True)
    fed = {
        "tool_results": [
            {"id": "get_order-0", "name": "get_order", "text": '{"status": "shipped", "ok": true}'}
        ]
    }
    used, tools = post("/orders/A-1001", tool="get_order"), {"get_order": Tool(writes=writes)}
    steps = asks, used, asks | fed, used, spoken("openai_chat", tool=False) | fed
    assert [each.point.number for each in planned("stuck_model", *steps, tools=tools)] == [number]
