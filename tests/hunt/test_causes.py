"""Which failed trials make one finding."""

from types import SimpleNamespace

from stormproxy.checks.base import Outcome
from stormproxy.checks.cases import Case
from stormproxy.engine.trials import Trial, TrialRun
from stormproxy.hunt.causes import causes_of, variants_of
from stormproxy.hunt.points import PlannedFault, points_of
from stormproxy.hunt.targets import Attempt
from stormproxy.session.stacks import Frame, Stack
from tests.support.histories import get, history, model, post

STEPS = {
    "model": model(says="Hello."),
    "orders": get("/orders"),
    "stock": get("/stock"),
    "refund": post("/refunds"),
}


def attempt(fault, at, outcome, check=None, exception=None, frames=(), steps=STEPS):
    """Each of `frames` is `function:line`, and those of a library start with `lib`."""
    parts = (each.split(":") for each in frames)
    stack = Stack(
        exception=exception,
        frames=[
            Frame(file="a.py", function=name, line=line, library=name.startswith("lib"))
            for name, line in parts
        ],
    )
    made = history(*steps.values(), answer="", stack=stack)
    points = dict(zip(STEPS, points_of(made), strict=True))
    result = SimpleNamespace(
        failed=True, outcome=Outcome(outcome), check=check, cause=exception or check, location=stack.location
    )
    run = TrialRun(Trial("t", "fault", Case()), made, result, (), subject=points["refund"].call)
    return Attempt(None, (PlannedFault(points[at], fault, {}),), run)


def crash(fault, at, exception, *frames):
    return attempt(fault, at, "crashed", "crash", exception, frames)


def grouped(*attempts):
    return sorted(sorted(map(attempts.index, cause.attempts)) for cause in causes_of(attempts))


def test_one_missing_try_is_one_cause_whatever_the_library_raises():
    attempts = (
        crash("overloaded", "orders", "StatusError", "main:9", "look_up:3", "lib_check:1"),
        crash("unreachable", "orders", "ConnectError", "main:9", "look_up:2", "lib_send:1"),
        crash("server_error", "orders", "StatusError", "main:9", "look_up:3", "lib_check:1"),
    )
    (cause,) = causes_of(attempts)
    assert variants_of(cause.attempts[0], cause.attempts) == [attempts[1]]


def test_crashes_that_need_fixes_of_their_own_stay_apart():
    assert grouped(
        crash("overloaded", "orders", "StatusError", "main:2", "lib:1"),
        crash("overloaded", "stock", "StatusError", "main:3", "lib:1"),
        crash("garbage", "orders", "KeyError", "main:5"),
        crash("empty_response", "orders", "IndexError", "main:2", "lib_parse:7"),
        crash("overloaded", "model", "StatusError", "main:7", "helper:1", "lib:1"),
        crash("overloaded", "model", "StatusError", "main:8", "helper:1", "lib:1"),
    ) == [[0], [1], [2], [3], [4], [5]]


def test_one_line_that_runs_every_tool_is_one_cause():
    frames = ("dispatch:4", "lib:1")
    assert grouped(*(crash("overloaded", at, "McpError", *frames) for at in ("orders", "stock"))) == [[0, 1]]


def test_a_title_names_the_tool_if_only_one_was_struck():
    attempts = [crash("overloaded", at, "McpError", "dispatch:4", "lib:1") for at in ("orders", "stock")]
    by_the_model = crash("bad_tool_arguments", "model", "McpError", "dispatch:4", "lib:1")
    assert causes_of([attempts[0], by_the_model])[0].words == "crashes when GET /orders goes wrong"
    assert causes_of(attempts)[0].words == "crashes when a tool call goes wrong"


def test_a_repeated_write_is_told_apart_by_what_the_fault_struck():
    places = [
        ("drop_response", "refund"),
        ("cut", "refund"),
        ("overloaded", "stock"),
        ("overloaded", "model"),
    ]
    attempts = [attempt(*each, "duplicate_write", "duplicate_write") for each in places]
    attempts.append(attempt("duplicate_tool_call", "model", "duplicate_write", "duplicate_write"))
    assert grouped(*attempts) == [[0, 1], [2], [3], [4]]


def test_wrong_answers_are_told_apart_by_the_call_and_by_the_fix():
    assert grouped(
        attempt("overloaded", "refund", "wrong", "false_claim"),
        attempt("auth_error", "refund", "wrong", "contains"),
        attempt("overloaded", "orders", "wrong", "contains"),
        attempt("early_end", "model", "wrong", "contains"),
        attempt("max_tokens", "model", "wrong", "corrupted_text"),
        attempt("empty_response", "model", "wrong", "blank_answer"),
    ) == [[0, 1], [2], [3, 4], [5]]


def test_a_tool_call_that_ran_out_of_tokens_is_one_more_reply_that_was_cut_short():
    ran_out = model(says="Hello.", fault="truncated_tool_call", given={"reply": {"finish": "length"}})
    assert grouped(
        attempt("max_tokens", "model", "wrong", "contains"),
        attempt("truncated_tool_call", "model", "wrong", "contains", steps=STEPS | {"model": ran_out}),
        attempt("unknown_tool", "model", "wrong", "contains"),
    ) == [[0, 1], [2]]


def test_a_swallowed_error_a_blank_reply_and_a_silent_step_limit_are_three_causes():
    faults = ("overloaded", "error_in_200", "empty_response", "stuck_model")
    assert grouped(*(attempt(each, "model", "wrong", "contains") for each in faults)) == [[0, 1], [2], [3]]


def test_one_call_with_no_timeout_is_one_cause_whoever_asks_for_it():
    def hang(at, *frames):
        waiting = STEPS | {at: STEPS[at] | {"response": {"end": "abandoned", "end_ms": 9000}}}
        return attempt("hang", at, "hung", "hang", frames=frames, steps=waiting)

    assert grouped(
        hang("orders", "look_up:20", "send:3"),
        hang("refund", "refund:30", "send:3"),
        hang("stock", "count:40"),
        hang("model", "ask:50", "send:3"),
    ) == [[0, 1], [2], [3]]
