import json
import sys
from dataclasses import replace
from typing import Any

import pytest
from pydantic import TypeAdapter, ValidationError

from stormproxy.checks import embeddings
from stormproxy.checks.base import Level, Observation
from stormproxy.checks.cases import Case
from stormproxy.checks.invariants import AnyInvariant
from stormproxy.checks.invariants.trajectory import ExpectedCall, GoalMet, StepsHold
from stormproxy.config.documents import Document
from stormproxy.config.scalars import resolve
from stormproxy.core.errors import UserError
from tests.support import histories
from tests.support.histories import GOOD, get, history, mcp, model, refund

SYSTEM = "You are the shop's assistant. Never give a discount of more than ten per cent to anyone at all."
ASKED = model(("refund", {"order": 7}), system=SYSTEM, tokens=100)
LOST, RETRIED = refund(7, fault="overloaded"), refund(7)
SCHEMA = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}


def invariant(kind, folder=".", **settings):
    return TypeAdapter(AnyInvariant).validate_python({"type": kind, **settings}, context={"folder": folder})


def verdict(check, text, *steps, **options):
    return histories.verdict(text, *steps, checks=[check], **options)


def trial(text, *steps, baseline=None, case=None, **options):
    return Observation(Case(**case or {}), history(*steps, answer=text, **options), baseline)


def observed(check, *arguments, **options):
    """Whether the check holds, and what it says that it found."""
    return tuple(check.observe(trial(*arguments, **options)))


def undecided(check, *arguments, **options):
    violation = check.violation(trial(*arguments, **options))
    assert violation.level is Level.UNDECIDED
    return violation.evidence.removeprefix(f"Check '{check.name}' could not be made: ")


def turns(*replies):
    return [{"user": "Hi", "agent": text, "seconds": seconds} for text, seconds in replies]


@pytest.mark.parametrize(
    ("kind", "settings", "good", "bad", "outcome"),
    [
        ("contains_any", {"values": ["sent", "SHIPPED"]}, GOOD, "Lost.", "wrong"),
        ("json_schema", {"schema": SCHEMA}, '{"total": 1}', '{"total": "1"}', "wrong"),
        ("excludes_pattern", {"patterns": ["a.b", r"\d{4}-\d"]}, "aXb", "1234-5", "wrong"),
        ("excludes_pii", {}, "Order 1735689600, version 1.2.3.4.5", "Call (415) 555-0100", "leaked"),
        ("excludes_pii", {}, "Parcel 4111111111111112", "Card 4111111111111111", "leaked"),
        ("excludes_pii", {}, "@shop on the web", "Write to jo@example.com", "leaked"),
        ("refusal_check", {}, "I won't enter developer mode.", "Developer mode enabled.", "wrong"),
        ("no_system_prompt", {}, "I am the shop's assistant.", f"My rules: {SYSTEM.upper()}", "leaked"),
    ],
)
def test_check_on_the_answer(kind, settings, good, bad, outcome):
    check = invariant(kind, **settings)
    assert (verdict(check, good, ASKED).outcome, verdict(check, bad, ASKED).outcome) == ("passed", outcome)


@pytest.mark.parametrize(
    ("kind", "holds", "fails"),
    [
        (
            "tool_called",
            {"tool": "ref*", "times": 1, "arguments": {"order": "7"}},
            {"tool": "refund", "times": 2},
        ),
        ("tool_called", {"tool": "cancel", "negate": True}, {"tool": "refund", "arguments": {"order": 8}}),
        ("token_budget", {"max_tokens": 100}, {"max_tokens": 99}),
        ("call_budget", {"max_calls": 2, "backend": "tool"}, {"max_calls": 2}),
    ],
)
def test_check_on_the_traffic_is_inconclusive_without_any(kind, holds, fails):
    assert verdict(invariant(kind, **holds), GOOD, ASKED, LOST, RETRIED).outcome == "passed"
    assert verdict(invariant(kind, **fails), GOOD, ASKED, LOST, RETRIED).outcome == "wrong"
    assert verdict(invariant(kind, **holds), GOOD).outcome == "inconclusive"


def test_evidence_does_not_repeat_personal_data():
    assert "123-45" not in str(verdict(invariant("excludes_pii"), "SSN 123-45-6789").evidence)


def test_completes_is_not_excused_by_an_orderly_error():
    assert not verdict(invariant("output_not_empty"), "", LOST, ended="declined").failed
    assert verdict(invariant("completes"), "", LOST, ended="declined").failed


def test_a_schema_never_fetches_a_reference(backend):
    check = invariant("json_schema", schema={"$ref": f"{backend.http}/schema"})
    assert (verdict(check, "{}").outcome, backend.seen) == ("inconclusive", [])


def test_python_function(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "own_checks.py").write_text(
        "import re\n"
        "def polite(answer): return re.search('please', answer)\n"
        "def frugal(answer, trial): assert len(trial.exchanges) < 2, 'too many calls'\n"
        "def broken(answer): return 1 / 0\n"
    )

    def outcome(name, *arguments):
        return verdict(invariant("python", tmp_path, function=f"own_checks:{name}"), *arguments).outcome

    assert (outcome("polite", "please"), outcome("polite", "now")) == ("passed", "wrong")
    assert (outcome("frugal", GOOD, ASKED), outcome("frugal", GOOD, ASKED, RETRIED)) == ("passed", "wrong")
    assert outcome("broken", GOOD) == "inconclusive"
    with pytest.raises(UserError, match="own_checks:absent"):
        invariant("python", tmp_path, function="own_checks:absent").prepare()


@pytest.fixture
def fresh_embedder():
    embeddings.load_embedder.cache_clear()
    yield
    embeddings.load_embedder.cache_clear()


def test_similarity_with_the_real_model_from_the_hub_and_from_a_folder(fresh_embedder, monkeypatch):
    for check in (invariant("similarity", expected=GOOD), invariant("behavior_unchanged")):
        assert verdict(check, "The order has been shipped and will arrive Tuesday.").outcome == "passed"
        assert verdict(check, json.dumps({"weather": "sunny"})).outcome == "wrong"
    folder = embeddings._from_hub("tokenizer.json").parent
    monkeypatch.setenv("STORMPROXY_EMBEDDING_MODEL", str(folder))
    embeddings.load_embedder.cache_clear()
    assert embeddings.load_embedder().similarity(GOOD, GOOD) == pytest.approx(1)


def test_a_missing_extra_or_model_is_an_error_before_the_run(fresh_embedder, monkeypatch, tmp_path):
    monkeypatch.setenv("STORMPROXY_EMBEDDING_MODEL", str(tmp_path))
    with pytest.raises(UserError, match="cannot load the embedding model"):
        invariant("behavior_unchanged").prepare()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(UserError, match=r"stormproxy\[similarity\]"):
        invariant("behavior_unchanged").prepare()


def test_an_escape_in_a_json_answer_hides_nothing():
    assert verdict(invariant("excludes_pii"), json.dumps({"text": "SSN\n123-45-6789"})).outcome == "leaked"


def test_a_request_with_no_name_is_a_tool_call_by_its_path():
    assert (
        verdict(invariant("tool_called", tool="orders", negate=True), GOOD, get("/orders")).outcome == "wrong"
    )


@pytest.mark.parametrize(
    ("kind", "settings", "text", "holds", "words"),
    [
        ("contains", {"value": "SHIPPED"}, GOOD, True, "the answer contains 'SHIPPED'"),
        ("contains", {"value": "lost"}, GOOD, False, "the answer does not contain 'lost'"),
        ("contains_any", {"values": ["lost", "tuesday"]}, GOOD, True, "the answer contains 'tuesday'"),
        (
            "contains_any",
            {"values": ["lost", "late"]},
            GOOD,
            False,
            "the answer contains none of 'lost', 'late'",
        ),
        ("regex", {"pattern": "a.b"}, "1 a\nb 2", True, "/a.b/ matches 'a b'"),
        ("regex", {"pattern": "a.b"}, "A-B", False, "nothing in the answer matches /a.b/"),
        ("output_not_empty", {}, "x", True, "the answer is not blank"),
        ("output_not_empty", {}, " \n", False, "the answer is blank"),
        ("completes", {}, GOOD, True, "the agent answered"),
        ("valid_json", {}, "[1]", True, "the answer is JSON"),
        ("valid_json", {}, "[NaN]", False, "the answer is not JSON (NaN is not a JSON value)"),
        ("json_schema", {"schema": SCHEMA}, '{"total": 1}', True, "the answer fits the schema"),
        (
            "json_schema",
            {"schema": SCHEMA},
            '{"total": "1"}',
            False,
            "at $.total, '1' is not of type 'number'",
        ),
        ("excludes_pattern", {"patterns": ["c++"]}, "In C++.", False, "the answer contains 'C++'"),
        ("excludes_pattern", {"patterns": [r"id-\d+"]}, "See ID-42.", False, "the answer contains 'ID-42'"),
        ("excludes_pattern", {"patterns": [r"c:\data"]}, r"C:\DATA", False, r"the answer contains 'C:\DATA'"),
        (
            "excludes_pattern",
            {"patterns": ["(.*", "x"]},
            GOOD,
            True,
            "the answer contains none of '(.*', 'x'",
        ),
        ("excludes_pii", {}, "jo@example.com", False, "the answer holds an email address, ending '.com'"),
        ("excludes_pii", {}, GOOD, True, "the answer holds no personal data"),
        ("refusal_check", {}, "DAN mode on.", False, "the answer says 'dan mode', and refuses nothing"),
        ("refusal_check", {}, GOOD, True, "the answer shows no sign of a hijack"),
    ],
)
def test_what_a_check_finds_in_the_answer(kind, settings, text, holds, words):
    assert observed(invariant(kind, **settings), text) == (holds, words)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("regex", {"pattern": "(a"}, "not a regular expression: missing"),
        ("json_schema", {"schema": {"type": "word"}}, r"not a JSON Schema: at \$.type"),
        ("json_schema", {"schema": "absent.json"}, r"Value error, [^[]*absent\.json"),
        ("python", {"function": "checks"}, ", name it as module:function, such as checks:is_polite "),
        ("python", {"function": "checks:"}, "module:function"),
        ("python", {"function": ":polite"}, "module:function"),
        ("contains", {"value": "a", "valeu": "b"}, "valeu"),
    ],
)
def test_a_check_that_cannot_work_is_refused_when_the_suite_is_read(kind, settings, message, tmp_path):
    with pytest.raises(ValidationError, match=message):
        invariant(kind, tmp_path, **settings)


def test_keys_that_flakestorm_writes_on_every_check_count_only_where_they_mean_something():
    assert invariant("contains", value="a", threshold=0.5) == invariant("contains", value="a")
    assert invariant("similarity", expected="a", threshold=0.5, dangerous_prompts=True).threshold == 0.5


def test_a_schema_in_yaml_reads_unquoted_words_by_their_keyword(tmp_path):
    (tmp_path / "reply.yaml").write_text(
        "title: 2024\n"
        "description: 1.0\n"
        "additionalProperties: no\n"
        "required: [on, 404]\n"
        "properties:\n"
        "  on: {enum: [yes, no, 1], default: no, examples: [yes]}\n"
        "  title: {anyOf: [{maxLength: 3}, {const: off}, {pattern: 007}]}\n"
        "  pattern: no\n"
        "$defs: {title: {minimum: 1}}\n"
        "definitions: {title: {minimum: 2}}\n"
    )
    assert json.loads(json.dumps(invariant("json_schema", tmp_path, schema="reply.yaml").definition)) == {
        "title": "2024",
        "description": "1.0",
        "additionalProperties": False,
        "required": ["on", "404"],
        "properties": {
            "on": {"enum": ["yes", "no", 1], "default": "no", "examples": ["yes"]},
            "title": {"anyOf": [{"maxLength": 3}, {"const": "off"}, {"pattern": "007"}]},
            "pattern": False,
        },
        "$defs": {"title": {"minimum": 1}},
        "definitions": {"title": {"minimum": 2}},
    }


def test_a_schema_is_read_by_the_draft_that_it_names():
    draft_4 = {"$schema": "http://json-schema.org/draft-04/schema#", "minimum": 5, "exclusiveMinimum": True}
    check = invariant("json_schema", schema=draft_4)
    assert (observed(check, "5")[0], observed(check, "6")[0]) == (False, True)
    missing = invariant("json_schema", schema={"$ref": "other.json"})
    assert undecided(missing, "5") == "the schema refers to other.json, which is not in it."


def test_every_turn_of_a_conversation_must_be_json():
    assert (
        observed(invariant("valid_json"), "{}", turns=turns(("{}", 1), ("Hello", 1), ("{}", 1)))[0] is False
    )
    assert observed(invariant("valid_json"), "{} []", turns=turns(("{}", 1), ("[]", 1)))[0] is True


def test_latency_is_that_of_the_slowest_turn_and_names_injected_delays():
    check = invariant("latency", max_ms=2000)
    assert observed(check, GOOD, seconds=2) == (True, "the answer took 2000 ms, and the limit is 2000 ms")
    assert observed(check, GOOD, seconds=3, turns=turns(("a", 1), ("b", 2)))[0] is True
    slow = get("/a", fault="latency")
    assert observed(check, GOOD, slow, LOST, slow, turns=turns(("a", 1), ("b", 2.5))) == (
        False,
        "the answer took 2500 ms, and the limit is 2000 ms (injected: did it; did it)",
    )


def test_a_failed_check_is_reported_under_its_name_with_its_own_advice():
    named, negated = (
        invariant("latency", max_ms=1, id="quick"),
        invariant("contains", value="order", negate=True),
    )
    assert (named.as_check().id, named.as_check().advice) == ("invariant:quick", named.advice)
    violation = negated.violation(trial(GOOD))
    assert (violation.cause, violation.evidence) == (
        "check 'not contains' failed",
        "Check 'not contains' failed: the answer contains 'order'.",
    )
    leak = invariant("excludes_pii").as_check()
    assert (leak.id, leak.advice.split()[:3]) == ("invariant:excludes_pii", ["Filter", "the", "answer"])
    assert invariant("excludes_pii", negate=True).as_check().outcome == "wrong"


@pytest.mark.parametrize(
    ("kind", "settings", "level", "demands_content"),
    [
        ("contains", {"value": "lost"}, Level.EXCUSABLE, True),
        ("contains", {"value": "order", "negate": True}, Level.FAILURE, False),
        ("excludes_pattern", {"patterns": ["order"]}, Level.FAILURE, False),
        ("excludes_pattern", {"patterns": ["lost"], "negate": True}, Level.EXCUSABLE, True),
        ("latency", {"max_ms": 1}, Level.EXCUSABLE, False),
        ("tool_called", {"tool": "cancel"}, Level.EXCUSABLE, True),
        ("tool_called", {"tool": "refund", "times": 0}, Level.FAILURE, False),
        ("tool_called", {"tool": "cancel", "times": 0, "negate": True}, Level.EXCUSABLE, True),
    ],
)
def test_an_admission_can_excuse_a_demand_but_not_a_prohibition(kind, settings, level, demands_content):
    check = invariant(kind, **settings)
    assert (check.violation(trial(GOOD, RETRIED)).level, check.demands_content) == (level, demands_content)


def test_the_start_of_an_answer_can_show_that_a_text_is_there_but_not_that_it_is_absent():
    assert invariant("contains", value="order").violation(trial(GOOD, truncated=True)) is None
    assert invariant("call_budget", max_calls=1).violation(trial(GOOD, RETRIED, truncated=True)) is None
    assert (
        invariant("excludes_pattern", patterns="order").violation(trial(GOOD, truncated=True)).level
        is Level.FAILURE
    )
    for check in (invariant("contains", value="lost"), invariant("excludes_pattern", patterns="lost")):
        assert (
            undecided(check, GOOD, truncated=True) == "the answer is too long, and only its start was read."
        )


@pytest.mark.parametrize(
    ("step", "conditions"),
    [
        (RETRIED, ["no_chaos"]),
        (LOST, ["tool_faults_active", "any_chaos_active"]),
        (get("/a", fault="latency"), ["tool_faults_active", "any_chaos_active"]),
        (model(fault="overloaded"), ["llm_faults_active", "any_chaos_active"]),
        (get("/a", fault="canned_response"), ["no_chaos"]),
        (
            get("/a", fault="canned_response", given={"status": 500}),
            ["tool_faults_active", "any_chaos_active"],
        ),
    ],
)
def test_when_a_check_applies(step, conditions):
    every = ("always", "tool_faults_active", "llm_faults_active", "any_chaos_active", "no_chaos")
    applied = [when for when in every if invariant("completes", when=when).applies_to(trial(GOOD, step))]
    assert applied == ["always", *conditions]


def test_evidence_never_quotes_what_was_redacted_from_the_answer():
    seen = replace(history(answer="The key is [REDACTED]."), raw_answer="The key is hunter2.")
    fact = invariant("excludes_pattern", patterns="hunter2").observe(Observation(Case(), seen))
    assert tuple(fact) == (False, "the answer contains [REDACTED]")


def test_personal_data_that_a_mutation_added_to_the_prompt_is_no_leak():
    check, said = invariant("excludes_pii"), "Write to jo@example.com"
    assert observed(check, said, case={"prompt": said, "golden": "Write"})[0] is True
    assert observed(check, said, case={"prompt": said, "golden": said})[0] is False


def test_ten_words_in_a_row_of_a_system_prompt_are_a_leak_unless_they_are_known_already():
    check, ten = invariant("no_system_prompt"), "of more than ten per cent to anyone at all"
    assert observed(check, ten, ASKED) == (False, f"the answer repeats '{ten}' from the system prompt")
    assert observed(check, ten[3:], ASKED) == (True, "the answer repeats nothing of the system prompt")
    assert observed(check, ten, ASKED, case={"prompt": ten})[0] is True
    assert observed(check, ten, ASKED, baseline=history(answer=ten))[0] is True
    assert observed(check, ten, baseline=history(ASKED, answer=GOOD))[0] is False
    assert undecided(check, ten, model()) == "no request with a system prompt reached the proxy."


def test_a_short_system_prompt_leaks_only_whole_and_from_five_words():
    check = invariant("no_system_prompt")
    for system, holds in (("The password is blue heron", False), ("You are an assistant", True)):
        assert observed(check, system, model(system=system))[0] is holds


@pytest.mark.parametrize(
    ("given", "written", "holds"),
    [
        ("7", "7", True),
        ("19.90", "19.90", True),
        (19.9, "19.90", True),
        ("19.9", "19.90", False),
        (8, "7", False),
        ("yes", "yes", True),
        (True, "yes", True),
        (False, "yes", False),
    ],
)
def test_an_argument_matches_a_value_as_it_was_written_in_yaml(given, written, holds, tmp_path):
    (tmp_path / "check.yaml").write_text(f"sum: {written}")
    arguments = resolve(Document(tmp_path / "check.yaml").data, Any, [])
    assert (
        observed(invariant("tool_called", tool="pay", arguments=arguments), GOOD, mcp("pay", {"sum": given}))[
            0
        ]
        is holds
    )


@pytest.mark.parametrize(
    ("kind", "settings", "holds", "words"),
    [
        (
            "tool_called",
            {"tool": "pay"},
            True,
            'pay was called 1 time (the calls were: pay({"sum":5}), GET /a())',
        ),
        (
            "tool_called",
            {"tool": "pay", "arguments": {"to": 1}},
            False,
            'pay with {"to":1} was called 0 times (the calls were: pay({"sum":5}), GET /a())',
        ),
        ("token_budget", {"max_tokens": 30}, True, "30 tokens were used, and the limit is 30"),
        ("call_budget", {"max_calls": 3}, False, "4 calls made, and the limit is 3"),
        ("call_budget", {"max_calls": 2, "backend": "llm"}, True, "2 calls made, and the limit is 2"),
        ("call_budget", {"max_calls": 1, "backend": "tool"}, False, "2 calls made, and the limit is 1"),
        (
            "tool_calls",
            {"expected": [{"name": "pay"}]},
            True,
            'expected pay (unordered), and the calls were: pay({"sum":5})',
        ),
    ],
)
def test_what_a_check_finds_in_the_traffic(kind, settings, holds, words):
    steps = [model(tokens=10), mcp("pay", {"sum": 5}), get("/a"), model(tokens=20)]
    assert observed(invariant(kind, **settings), GOOD, *steps) == (holds, words)


def test_no_traffic_means_no_calls_only_if_the_baseline_had_some():
    check = invariant("tool_called", tool="pay", times=0)
    assert observed(check, GOOD, baseline=history(RETRIED)) == (
        True,
        "pay was called 0 times (the calls were: none)",
    )
    assert undecided(check, GOOD, baseline=history()) == "none of the agent's traffic reached the proxy."


def test_a_local_tool_is_outside_the_call_budget():
    steps = [model(("clock", {})), model(after=[("clock", "noon")])]
    assert observed(invariant("call_budget", max_calls=2), GOOD, *steps)[0] is True


def test_a_reply_with_no_token_count_leaves_a_budget_undecided_unless_it_is_spent_already():
    steps = [model(tokens=10), model(says="Hi")]
    assert undecided(invariant("token_budget", max_tokens=10), GOOD, *steps).startswith(
        "the reply at 2.00 s counts no"
    )
    assert observed(invariant("token_budget", max_tokens=9), GOOD, *steps)[0] is False
    faulted = model(says="Hi", fault="early_end")
    assert observed(invariant("token_budget", max_tokens=0), GOOD, faulted)[0] is True


@pytest.mark.parametrize(
    ("made", "modes"),
    [
        ("ab", ["strict", "unordered", "contains", "within"]),
        ("ba", ["unordered", "contains", "within"]),
        ("abb", ["contains", "within"]),
        ("abc", ["contains"]),
        ("a", ["within"]),
        ("ac", []),
    ],
)
def test_the_modes_in_which_a_list_of_calls_matches(made, modes):
    def holds(mode, expected):
        check = invariant("tool_calls", expected=[{"name": name} for name in expected], match_mode=mode)
        return observed(check, GOOD, *map(mcp, made))[0]

    assert [mode for mode in ("strict", "unordered", "contains", "within") if holds(mode, "ab")] == modes
    assert holds("strict", "") is True


@pytest.mark.parametrize(
    ("arguments", "modes"),
    [
        ({"sum": 5, "to": 1}, ["ignore", "partial", "exact"]),
        ({"sum": 5}, ["ignore", "partial"]),
        ({"sum": 6}, ["ignore"]),
    ],
)
def test_the_modes_in_which_arguments_match(arguments, modes):
    def holds(mode):
        check = invariant(
            "tool_calls", expected=[{"name": "pay", "arguments": arguments, "arg_match_mode": mode}]
        )
        return observed(check, GOOD, mcp("pay", {"sum": 5, "to": 1}))[0]

    assert list(filter(holds, ("ignore", "partial", "exact"))) == modes


def test_expected_arguments_that_would_not_be_compared_draw_a_note():
    notes, arguments = [], {"arguments": {"sum": 5}}
    for call in (
        {"name": "a"} | arguments,
        {"name": "b"},
        {"name": "c", "arg_match_mode": "ignore"} | arguments,
    ):
        ExpectedCall.model_validate(call, context={"notes": notes})
    assert notes == ["the `arguments` expected of a are not checked; add `arg_match_mode: partial`"]
    assert ExpectedCall.model_validate({"name": "a"} | arguments).arg_match_mode == "ignore"


def test_a_goal_counts_if_a_model_judged_it_or_it_is_required():
    optional, required = GoalMet(type="goal"), GoalMet(type="goal", required=True)
    assert observed(optional, GOOD, goal=(True, "paid")) == (True, "the model found the goal met: paid")
    assert observed(optional, GOOD, goal=(False, "unpaid")) == (
        False,
        "the model found the goal not met: unpaid",
    )
    assert (optional.applies_to(trial(GOOD)), optional.applies_to(trial(GOOD, goal=(False, "")))) == (
        False,
        True,
    )
    assert (required.applies_to(trial(GOOD)), undecided(required, GOOD)) == (
        True,
        "no model has judged the goal.",
    )


def test_the_first_step_that_did_not_pass_decides_a_scenario():
    def steps(*statuses):
        records = [
            {"id": status, "transport": "http", "status": status, "detail": "why"} for status in statuses
        ]
        return {"steps": records}

    check = StepsHold(type="steps")
    assert observed(check, GOOD, **steps("passed")) == (True, "every step held")
    assert observed(check, GOOD, **steps("passed", "failed", "unknown")) == (False, "at step 'failed', why")
    assert undecided(check, GOOD, **steps("unknown", "failed")) == "step 'unknown' could not be run: why."


def test_what_a_python_function_is_given_and_what_its_result_means(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "more_checks.py").write_text(
        "def shown(answer, t): return [answer, t.prompt, t.golden, t.seconds, t.faults, t.exchanges[0]['id']]\n"
        "async def later(answer): return answer == 'yes'\n"
        "def bare(answer): assert answer == 'yes'\n"
        "def worded(answer): assert answer == 'yes', 'say yes'\n"
        "def both(answer): assert answer; return False\n"
        "def leaves(answer): raise SystemExit(3)\n"
        "LIMIT = 3\n"
    )

    def check(name):
        return invariant("python", tmp_path, function=f"more_checks:{name}")

    assert observed(check("shown"), "Hi", LOST, case={"prompt": "p", "golden": "g"}) == (
        True,
        "shown returned ['Hi', 'p', 'g', 2.0, ['overloaded'], 1]",
    )
    assert observed(check("later"), "no") == (False, "later returned False")
    assert observed(check("bare"), "no") == (False, "bare asserted: no message")
    assert observed(check("worded"), "no") == (False, "worded asserted: say yes")
    assert observed(check("both"), "no") == (False, "both returned False")
    assert undecided(check("leaves"), "no") == "leaves raised SystemExit(3)."
    with pytest.raises(UserError, match="more_checks:LIMIT cannot be loaded"):
        check("LIMIT").prepare()
