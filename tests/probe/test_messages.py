import collections
import datetime
import decimal
import enum
import json
import pathlib
import sys
import types
import uuid
from dataclasses import dataclass

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from stormproxy.probe.messages import describe_arguments, describe_exception, describe_result, read_reply
from stormproxy.probe.values import Unrecordable

Pair = collections.namedtuple("Pair", "left right")


class State(enum.Enum):
    PAID = "paid"
    SPLIT = (1, 2)


@dataclass(slots=True)
class Line:
    price: decimal.Decimal
    state: State


class Order(BaseModel):
    order_id: str = Field(alias="orderId")
    lines: list[Line] = []


class Account:
    def __init__(self):
        self.account_id, self.opened, self.client = 7, datetime.date(2026, 1, 2), None

    def __eq__(self, other):
        return vars(self) == vars(other)


_KEYS = st.one_of(st.text(), st.integers(), st.dates(), st.uuids(), st.binary())
_LEAVES = st.one_of(_KEYS, st.none(), st.booleans(), st.floats(allow_nan=False), st.datetimes(), st.times())
_VALUES = st.recursive(
    _LEAVES, lambda inner: st.one_of(st.lists(inner), st.tuples(inner, inner), st.dictionaries(_KEYS, inner))
)


@given(st.one_of(_VALUES, st.frozensets(_KEYS)))
def test_built_in_values_come_back_equal(value):
    assert read_reply(describe_result(value)) == (value, None)


@pytest.mark.parametrize(
    "value",
    [
        Order(orderId="A-1", lines=[Line(decimal.Decimal("18.50"), State.PAID)]),
        Pair(State.SPLIT, uuid.UUID(int=1)),
        types.SimpleNamespace(file=pathlib.Path("a/b"), wait=datetime.timedelta(seconds=1.5)),
        Account(),
    ],
)
def test_records_come_back_with_their_types(value):
    rebuilt, _ = read_reply(describe_result(value))
    assert (rebuilt, type(rebuilt)) == (value, type(value))


def test_a_result_is_readable_json():
    shown = json.loads(describe_result(Line(decimal.Decimal("18.50"), State.PAID)))
    assert shown["result"] == {"price": "18.50", "state": "paid"}


def test_what_is_more_than_data_is_named():
    loop = []
    loop.append(loop)
    assert "httpx.Response" in json.loads(describe_result({"reply": httpx.Response(200)}))["unrecordable"]
    assert "holds itself" in json.loads(describe_result(loop))["unrecordable"]


@pytest.mark.parametrize("name", ["this:Zen", "subprocess:Popen", "tempfile:TemporaryDirectory", "os:system"])
def test_a_file_cannot_import_a_module_or_build_any_object(name):
    with pytest.raises(Unrecordable):
        read_reply(json.dumps({"result": {"args": "true"}, "types": [[["result"], name]]}).encode())
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    "raised", [KeyError("eta"), ConnectionResetError(104, "reset"), json.JSONDecodeError("bad", "{", 1)]
)
def test_an_exception_comes_back_as_it_was(raised):
    _, rebuilt = read_reply(describe_exception(raised))
    assert (type(rebuilt), str(rebuilt), vars(rebuilt)) == (type(raised), str(raised), vars(raised))


def test_arguments_leave_out_what_is_not_asked():
    @dataclass
    class Local:
        pass

    given = {
        "self": Account(),
        "order": Order(orderId="A-1"),
        "client": httpx.Request("GET", "http://shop.test"),
        "mark": pytest.mark.skip.mark,
        "state": Local(),
        "tool_call_id": "call_1",
    }
    described = {"self": {"account_id": 7}, "order": {"order_id": "A-1", "lines": []}}
    assert json.loads(describe_arguments(given)) == described
