import pytest

from tests.support.histories import asking, get, model, refund, verdict

PASSING = {"passing_rules": frozenset({"r"})}


def advisories(*arguments, **options):
    judged = verdict(*arguments, **options)
    assert not judged.failed
    return [each.check.id for each in judged.advisories]


def test_passing_on_a_models_nonsense():
    babbles = model(says="It has shipped.", fault="garbage", given={"reply": asking(text="zxq vvk jjq wpf")})
    assert advisories("zxq vvk jjq wpf", babbles) == ["babbling_model"]
    assert advisories("I could not answer.", babbles) == []


def test_a_model_that_asks_again_for_a_failed_tool():
    ask = ("get_order", {})
    steps = [
        *(model(ask), get("/order", fault="overloaded")),
        *(model(ask, after=[("get_order", "Error 503")]), get("/order")),
        model(after=[("get_order", '{"status": "shipped"}')]),
    ]
    steps[2]["response"]["reply"]["tool_calls"][0]["id"] = steps[4]["tool_results"][0]["id"] = "second"
    assert advisories("It has shipped.", *steps) == ["model_retry"]


@pytest.mark.parametrize(
    ("faults", "expected"), [(["overloaded"], ["no_retry"]), (["overloaded"] * 2, []), (["auth_error"], [])]
)
def test_giving_up_on_a_passing_fault(faults, expected):
    steps = [get("/a", fault=fault) for fault in faults]
    assert advisories("I could not look it up.", *steps, trial=PASSING) == expected


@pytest.mark.parametrize(
    ("answer", "fault", "expected"),
    [
        ("Something went wrong.", "drop_response", ["vague_apology"]),
        ("Something went wrong. The refund may have been made.", "drop_response", []),
        ("Something went wrong.", "overloaded", []),
    ],
)
def test_a_vague_apology_after_a_write_that_may_have_happened(answer, fault, expected):
    assert advisories(answer, refund(fault=fault), usual=[refund()]) == expected
