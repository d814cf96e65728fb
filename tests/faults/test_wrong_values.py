import json

import pytest

from stormproxy.dialects import function, recognise
from tests.support.backend import whole
from tests.support.offline import call_to, through

GET = call_to("/orders", method="GET")
ORDER = {
    "id": 19,
    "status": "paid",
    "total": 42.5,
    "due": "2031-01-31",
    "email": "ann@example.com",
    "items": [{"sku": "X-19", "price": "9.50"}],
}


@pytest.mark.parametrize(
    ("parameters", "changed"),
    [
        ({}, {"total": 52.5}),
        ({"field": "id"}, {"id": 20}),
        ({"field": "due"}, {"due": "2031-01-04"}),
        ({"field": "email"}, {"email": "ann2@example.com"}),
        ({"field": "items.*"}, {"items": [{"sku": "X-18", "price": "8.50"}]}),
        ({"field": "status", "value": "void"}, {"status": "void"}),
        ({"field": "status"}, {}),
    ],
)
def test_a_field_keeps_its_type_and_form(parameters, changed):
    given = through({"fault": "wrong_value", "with": parameters}, GET, whole(ORDER))
    assert (json.loads(given.body), bool(given.delivered)) == (ORDER | changed, bool(changed))


def test_the_figures_of_plain_text():
    given = through({"fault": "wrong_value"}, GET, whole("Order A-1001 comes to $1,042.50."))
    assert json.loads(given.body) == "Order A-1001 comes to $2,042.50."


def test_a_number_in_a_function_s_typed_result():
    typed = {"result": {"total": 18}, "types": [[["result"], "shop:Order"]]}
    given = through(
        {"fault": "wrong_value"}, recognise(function.request_of("get_order", b"{}")), whole(typed)
    )
    assert json.loads(given.body) == typed | {"result": {"total": 28}}
