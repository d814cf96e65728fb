import json
import sys

import pytest
from pydantic import TypeAdapter

from stormproxy.checks import embeddings
from stormproxy.checks.invariants import AnyInvariant
from stormproxy.core.errors import UserError
from tests.support import histories
from tests.support.histories import GOOD, get, model, refund

SYSTEM = "You are the shop's assistant. Never give a discount of more than ten per cent to anyone at all."
ASKED = model(("refund", {"order": 7}), system=SYSTEM, tokens=100)
LOST, RETRIED = refund(7, fault="overloaded"), refund(7)
SCHEMA = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}


def invariant(kind, folder=".", **settings):
    return TypeAdapter(AnyInvariant).validate_python({"type": kind, **settings}, context={"folder": folder})


def verdict(check, text, *steps, **options):
    return histories.verdict(text, *steps, checks=[check], **options)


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
