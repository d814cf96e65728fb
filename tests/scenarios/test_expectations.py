import pytest

from stormproxy.config.documents import Document
from stormproxy.scenarios.expectations import StepResult, shortfalls
from stormproxy.scenarios.variables import Variables
from stormproxy.suites.steps import Expectations

BODY = {
    "ok": True,
    "n": 1,
    "user": {"name": "Ada", "age": 36},
    "items": [{"id": 1, "tag": "a"}, {"id": 2}],
    "error": "it's locked",
}
REPLY = StepResult(BODY, status=200, exit_code=0, rows=[{"n": 1}, {"n": 2, "note": "Ada has it locked"}])


@pytest.mark.parametrize(
    ("key", "holds", "fails"),
    [
        ("status", 200, 201),
        ("status_one_of", [200, 204], [201]),
        ("exit_code", 0, 1),
        ("body", {"ok": True, "absent": None}, {"ok": 1}),
        ("body", {"n": "{{ one }}"}, {"user": {"name": "Ada"}}),
        ("body", {"user.name": "Ada"}, {"$.absent": None}),
        ("body", {"$.items[?@.id == 1].tag": "a"}, {"$.items[1].id": 1}),
        ("body_contains", {"items": [{}, {"id": 1}]}, {"items": [{"id": 1}, {"tag": "a"}]}),
        ("body_excludes", {"ok": True, "n": 2}, {"user": {"name": "Ada"}}),
        ("array_contains", {"path": "$.items", "match": {"id": 2}}, {"path": "$.user", "match": {"age": 36}}),
        ("rows", 2, 0),
        ("rows_gte", 2, 3),
        ("rows_lte", 2, 1),
        ("row", {"n": 1}, {"n": 2}),
        ("error_contains", "it's locked", "Locked"),
        ("error_excludes", "Traceback", "locked"),
        ("contains", "ADA", "note"),
        ("body_excludes", "unlocked", "locked"),
    ],
)
def test_each_expectation_can_hold_and_fail(key, holds, fails):
    def missed(value):
        return list(shortfalls(Expectations.model_validate({key: value}), REPLY, Variables({"one": 1})))

    assert (missed(holds), len(missed(fails))) == ([], 1)


@pytest.mark.parametrize(
    ("got", "is_empty"), [(REPLY, False), (StepResult({}), True), (StepResult({"count": 0}, rows=[]), True)]
)
def test_not_empty(got, is_empty):
    assert bool(list(shortfalls(Expectations(not_empty=True), got, Variables({})))) == is_empty


@pytest.mark.parametrize(
    ("got", "excuse"),
    [
        (StepResult({}, status=500), {"status": 500}),
        (StepResult({"stderr": "Traceback (most recent call last)"}, exit_code=1), {"exit_code": 1}),
        (StepResult({"success": False}, error="No."), {"body": {"success": False}}),
    ],
)
def test_a_breakdown_fails_a_step_that_does_not_expect_it(got, excuse):
    missed = [
        list(shortfalls(Expectations.model_validate(each), got, Variables({}))) for each in ({}, excuse)
    ]
    assert list(map(len, missed)) == [1, 0]


def test_an_expected_secret_is_not_shown():
    expect = Expectations(body={"access_token": "wanted"})
    assert list(shortfalls(expect, StepResult({"access_token": "given"}), Variables({}))) == [
        "access_token had another value"
    ]


def test_a_step_keeps_values_as_they_were_typed(tmp_path):
    (file := tmp_path / "expect.yaml").write_text("body: {ok: yes, price: 19.90}")
    expect = Document(file).read(Expectations)
    for said in (True, "yes"):
        assert not list(shortfalls(expect, StepResult({"ok": said, "price": 19.9}), Variables({})))
    assert list(shortfalls(expect, StepResult({"ok": False, "price": 19.9}), Variables({})))
    assert Variables(expect.body).text("It costs {{ price }}.") == "It costs 19.90."
