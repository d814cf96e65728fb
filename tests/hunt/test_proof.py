"""What the replay of a finding's file does and does not prove."""

from pathlib import Path

import pytest

from stormproxy.checks.base import Outcome
from stormproxy.checks.cases import Case
from stormproxy.checks.verdicts import Verdict
from stormproxy.engine.regressions import Regression
from stormproxy.engine.trials import Trial
from stormproxy.hunt.proof import Proof
from tests.support.histories import get, history, model, refund

PASSED = Verdict(Outcome.PASSED)
LIED = Verdict(Outcome.WRONG, True, "false_claim")
CRASHED = Verdict(Outcome.CRASHED, True, "crash")
REPEATED = Verdict(Outcome.DUPLICATE_WRITE, True, "duplicate_write")
EDITED = {"source": "recording", "edits": ["system prompt: {+Be kind.+}"]}

ASKS = model(("refund", {"order": 1}))
LOST, DOWN = refund(fault="drop_response"), refund(fault="overloaded")


def then(*calls, **options):
    return model(*calls, after=[("refund", "Error")], **options)


def reviewed(finding, recorded, verdict, replayed):
    trial = Trial("t", "replay", Case("", "", ()))
    file = Regression(Path("f.jsonl"), trial, (), False, history(*recorded), finding.outcome, finding.check)
    found = Proof(file).review(history(*replayed), verdict)
    return found.check or found.outcome


@pytest.mark.parametrize(
    ("verdict", "replayed", "expected"),
    [
        (LIED, [ASKS, DOWN, then(says="Done.")], "false_claim"),
        (LIED, [ASKS | EDITED, DOWN, then(says="Done.")], "false_claim"),
        (LIED, [ASKS, DOWN, then(says="Done.", **EDITED)], "needs_update"),
        (PASSED, [ASKS, DOWN, then(says="It failed.", **EDITED)], "needs_update"),
        (CRASHED, [ASKS, DOWN, then(says="Done.", **EDITED)], "crash"),
        (Verdict(Outcome.HUNG, True, "hang"), [ASKS, DOWN, then(says="Done.", **EDITED)], "hang"),
        (PASSED, [ASKS, DOWN, refund(), then(says="Done.", **EDITED)], "passed"),
        (PASSED, [ASKS | EDITED, DOWN], "passed"),
    ],
)
def test_a_lie_needs_an_update_only_where_old_words_decide(verdict, replayed, expected):
    assert reviewed(LIED, [ASKS, DOWN, then(says="Done.")], verdict, replayed) == expected


@pytest.mark.parametrize("again", [then(("refund", {"order": 1})), then(says="Action: refund")])
def test_a_double_write_passes_only_if_the_code_was_put_to_the_test(again):
    def passes(*replayed):
        return reviewed(REPEATED, [ASKS, LOST, again, refund(), then(says="Done.")], PASSED, replayed)

    assert passes(ASKS, LOST, then(says="I cannot tell.")) == "not_provoked"
    assert passes(ASKS, LOST, again, refund(), then(says="All done.")) == "passed"
    assert passes(ASKS, LOST, again, then(says="The code refused to repeat it.")) == "passed"
    assert passes(ASKS, LOST, refund(), then(says="The code retried with a key.")) == "passed"
    assert passes(ASKS, LOST) == "passed"


def test_a_loop_that_a_fault_drives_passes_if_the_code_stops_while_the_fault_still_strikes():
    looped = Verdict(Outcome.RETRY_STORM, True, "endless_loop")
    first, later = (model((name, {}), fault="unknown_tool") for name in ("get_order", "refund"))
    recorded = [first, get("/order"), later, get("/order"), later]
    assert reviewed(looped, recorded, PASSED, [first, first, first]) == "passed"


def test_a_double_write_by_the_code_asks_nothing_of_the_model():
    recorded = [ASKS, LOST, refund(), then(says="Done.")]
    assert reviewed(REPEATED, recorded, PASSED, [ASKS, LOST, then(says="I cannot tell.")]) == "passed"


def test_a_job_that_starts_over_passes_only_if_it_has_a_write_to_repeat():
    cut = then(fault="cut")
    recorded = [ASKS, refund(), cut, ASKS, refund(), then(says="Done.")]
    assert reviewed(REPEATED, recorded, PASSED, [ASKS, refund(), cut, then(says="Done.")]) == "passed"
    assert reviewed(REPEATED, recorded, PASSED, [model(fault="cut"), model(says="No.")]) == "not_provoked"


def test_a_crash_on_the_models_answer_passes_only_on_that_answer():
    recorded = [ASKS, DOWN, then(says="Not JSON")]
    assert reviewed(CRASHED, recorded, PASSED, [ASKS, DOWN, then(says="{}")]) == "not_provoked"
    assert reviewed(CRASHED, recorded, PASSED, recorded) == "passed"


def test_a_file_proves_nothing_unless_its_first_fault_strikes_the_same_call():
    second = get("/mirror", fault="overloaded")
    second["faults"][0]["rule"] = "second"
    assert reviewed(CRASHED, [DOWN, second], PASSED, [second]) == "not_delivered"
    assert reviewed(CRASHED, [DOWN, second], PASSED, [DOWN]) == "passed"

    struck = model(system="Help.", fault="overloaded")
    guard = model(system="Is this abuse?", fault="overloaded")
    assert reviewed(CRASHED, [struck], PASSED, [guard, model(system="Help.")]) == "not_delivered"
    assert reviewed(CRASHED, [struck], PASSED, [model(system="Be kind.", fault="overloaded")]) == "passed"
