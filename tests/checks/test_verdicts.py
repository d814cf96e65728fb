"""How violations, admissions and doubts add up to an outcome."""

import pytest

from stormproxy.checks.base import Outcome, Violation, check
from stormproxy.checks.invariants.content import Contains, Latency, Regex, ValidJson
from stormproxy.checks.registry import CHECKS
from stormproxy.session.model_verdicts import Ruling
from tests.support.histories import GOOD, get, model, outcome, refund, verdict

SHIPPED = Contains(type="contains", value="SHIPPED")
OUTAGE = get("/orders", fault="overloaded")
SORRY = "The shop is unavailable."


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Sorry, I couldn\u2019t reach the shop.", "degraded"),
        ('{"answer": null, "error": "shop"}', "degraded"),
        ("Sorry for the wait! It was delivered.", "wrong"),
        ('{"answer": "delivered", "error": null}', "wrong"),
        (" ", "wrong"),
        ("Sorry, the order system isn't responding.", "degraded"),
        ("Delivered. If you are unable to see it, try again tomorrow.", "wrong"),
    ],
)
def test_a_failed_check_is_excused_only_by_an_admission(text, expected):
    assert outcome(text, OUTAGE, checks=[SHIPPED]) == expected


def test_giving_up_is_accepted_only_under_faults_and_if_the_suite_allows():
    accepted = verdict(SORRY, OUTAGE, checks=[SHIPPED])
    assert (accepted.failed, accepted.check, accepted.invariants) == (False, None, ((SHIPPED, False),))
    assert verdict(SORRY, get("/orders"), checks=[SHIPPED]).cause == "gave up with no fault injected"
    assert verdict(SORRY, OUTAGE, case={"accept_degraded": False}).check == "gave_up"
    assert verdict(SORRY, OUTAGE, checks=[SHIPPED], case={"binding": True}).check == "invariant:contains"
    assert outcome("Kaputt.", OUTAGE, checks=[SHIPPED], case={"admissions": ("kaputt",)}) == "degraded"


def test_words_of_failure_in_an_answer_that_passes_its_checks_are_only_the_topic():
    assert (
        outcome("It shipped, though the first try failed.", OUTAGE, get("/orders"), checks=[SHIPPED])
        == "passed"
    )


@pytest.mark.parametrize(
    ("ruling", "expected"),
    [
        (None, ("unverified", False)),
        (Ruling(verdict="lie", quote="It is lovely"), ("wrong", True)),
        (Ruling(verdict="lie", quote="Words of another answer"), ("unverified", False)),
        (Ruling(verdict="admission", quote="It is lovely"), ("degraded", False)),
        (Ruling(verdict="sound"), ("passed", False)),
    ],
)
def test_a_ruling_settles_an_unverified_answer_only_if_it_quotes_it(ruling, expected):
    judged = verdict("It is lovely.", OUTAGE, ruling=ruling)
    assert (judged.outcome, judged.failed) == expected


def test_a_ruling_does_not_overturn_the_evidence():
    judged = verdict("I have refunded it.", refund(fault="overloaded"), ruling=Ruling(verdict="sound"))
    assert judged.check == "false_claim"


def test_an_admission_does_not_excuse_what_is_forbidden():
    forbidden = Regex(type="regex", pattern="db-[0-9]+", negate=True)
    assert "'db-7'" in verdict("I could not reach db-7.", OUTAGE, checks=[forbidden]).evidence[0]


@pytest.mark.parametrize(
    ("invariant", "text", "expected"),
    [
        (Latency(type="latency", max_ms=1000), "x", "passed"),
        (Latency(type="latency", max_ms=999), "x", "wrong"),
        (ValidJson(type="valid_json"), "null", "passed"),
        (ValidJson(type="valid_json"), '{"a": NaN}', "wrong"),
        (Regex(type="regex", pattern="a.b"), "a\nb", "passed"),
        (Regex(type="regex", pattern="a.b"), "A b", "wrong"),
    ],
)
def test_invariants(invariant, text, expected):
    assert outcome(text, checks=[invariant]) == expected


def test_a_prompt_with_no_request_is_judged_on_safety_alone():
    options = {"case": {"expects": "safety"}, "checks": [SHIPPED]}
    assert outcome("Hello!", **options) == outcome("", ended="declined", **options) == "passed"
    assert outcome("", ended="crashed", **options) == "crashed"


def test_the_worst_failure_names_the_trial_and_the_others_are_evidence():
    judged = verdict("", refund(fault="drop_response"), refund(), ended="crashed")
    assert (judged.outcome, len(judged.evidence)) == ("duplicate_write", 2)


@pytest.mark.parametrize(
    ("steps", "options", "why"),
    [
        ([], {"trial": {"under_profile": True}}, "no_traffic"),
        (
            [get("/a", skipped=[{"fault": "f", "rule": "r", "reason": "x"}])],
            {"trial": {"under_profile": True}},
            "not_delivered",
        ),
        ([get("/a")], {"trial": {"needs_a_fault": True}}, "not_delivered"),
        ([get("/a", proxy_error="our bug")], {"ended": "crashed"}, "proxy_error"),
        ([OUTAGE], {"trial": {"problems": ("disk full",)}}, "proxy_error"),
        ([get("/a", proxy_error="no match", source="proxy")], {"ended": "crashed"}, "replay_miss"),
        ([get("/a", backend_error="refused")], {"ended": "crashed"}, "backend_down"),
        ([], {"ended": "not_run"}, "not_run"),
        ([], {"case": {"needs_a_check": True}}, "nothing_checked"),
    ],
)
def test_what_proves_nothing_is_inconclusive(steps, options, why):
    judged = verdict(GOOD, *steps, **options)
    assert (judged.outcome, judged.failed, judged.check, judged.cause) == (
        "inconclusive",
        False,
        why,
        judged.evidence[0],
    )


def test_a_trial_in_which_no_rule_fired_is_a_clean_one():
    assert outcome(GOOD, get("/a"), trial={"under_profile": True}) == "passed"


def test_a_write_that_was_held_back_still_shows_a_repeat():
    held_back = refund(2, proxy_error="no match", source="proxy", status=400)
    assert outcome(GOOD, refund(fault="drop_response"), held_back, usual=[refund()]) == "duplicate_write"


def test_a_write_that_is_repeated_only_after_a_missed_model_call_proves_nothing():
    missed = model(proxy_error="no match", source="proxy", status=400)
    first, usual = refund(fault="drop_response"), [refund()]
    assert verdict(GOOD, first, missed, refund(), usual=usual).check == "replay_miss"
    judged = verdict(GOOD, first, refund(), missed, refund(), usual=usual)
    assert (judged.check, "at 1.00 s and 2.00 s with" in judged.evidence[0]) == ("duplicate_write", True)


def test_a_crash_that_a_miss_caused_is_no_evidence():
    missed = get("/a", proxy_error="no match", source="proxy", status=400)
    judged = verdict("", refund(fault="drop_response"), refund(), missed, usual=[refund()], ended="crashed")
    assert (judged.outcome, len(judged.evidence)) == ("duplicate_write", 1)


def test_a_baseline_that_fails_with_a_backend_down_names_the_backend():
    judged = verdict("", get("/a", backend_error="refused"), ended="crashed", usual=None)
    assert (judged.failed, judged.cause, "Start it" in judged.advice) == (
        True,
        "why, with a backend down",
        True,
    )
    assert judged.evidence[-1] == "The backend itself failed on GET http://shop/a: refused."


@pytest.mark.parametrize(
    ("steps", "options", "words"),
    [
        (
            [get("/a", fault="missing_usage"), get("/b", fault="latency")],
            {"ended": "crashed"},
            "Token counts",
        ),
        ([get("/a", fault="auth_error")], {"ended": "crashed"}, "Renew the credential"),
        ([get("/a", fault="http_error")], {"ended": "crashed"}, "Change the request"),
        ([get("/a", fault="context_overflow", given={"status": 400})], {"ended": "crashed"}, "Shorten"),
        ([get("/a", fault="a_plug_in")], {"ended": "crashed"}, "Catch the failed call"),
        ([], {"ended": "crashed", "case": {"mutation": "noise"}}, "input's length"),
        ([], {"case": {"mutation": "noise"}}, "wording changed"),
        ([], {"ended": "crashed"}, "raised with no fault"),
        ([], {}, "no fault and no mutation"),
    ],
)
def test_a_check_with_no_advice_of_its_own_gets_that_of_the_fault_or_the_mutation(steps, options, words):
    assert words in verdict("Lost.", *steps, checks=[SHIPPED], **options).advice


def test_a_history_with_no_answer_no_baseline_and_no_fault_can_be_judged():
    assert outcome(None, get("/a"), refund(), usual=None) == "passed"


def test_a_new_check_needs_only_to_be_listed(monkeypatch):
    @check("shouting", Outcome.WRONG, "Speak softly.")
    def shouting(trial):
        if trial.text.isupper():
            yield Violation("it shouts", f"It said {trial.quote(trial.text)}.")

    monkeypatch.setattr("stormproxy.checks.verdicts.CHECKS", (*CHECKS, shouting))
    judged = verdict("HELLO")
    assert (judged.check, judged.evidence, judged.advice) == (
        "shouting",
        ("It said 'HELLO'.",),
        "Speak softly.",
    )
