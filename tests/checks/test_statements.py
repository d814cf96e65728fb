import pytest

from stormproxy.checks.statements import clauses_of, is_english, split
from tests.support.histories import get, history


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("It is 21.5 C. Enjoy!", ["It is 21.5 C.", "Enjoy!"]),
        ("I tried, but it failed; sorry", ["I tried", "but it failed", "sorry"]),
        ("## Order\n- **Total:** $5\n2. Done", ["Order", "Total: $5", "Done"]),
        ("Fine.\n```\nerror: failed\n```", ["Fine."]),
        ("<think>It failed.</think>Sunny.", ["Sunny."]),
        ('{"error": null, "refunded": false, "total_due": 5, "note": "Bye"}', ["total due: 5", "Bye"]),
        ('```json\n{"ok": false, "timed_out": true}\n```', ["It failed.", "timed out"]),
    ],
)
def test_an_answer_is_split_into_what_it_asserts(answer, expected):
    assert [clause.text for clause in split(answer)] == expected


@pytest.mark.parametrize(
    ("answer", "heading"),
    [("# Fares\nOslo", "Fares"), ("Fares:\n- Oslo", "Fares:"), ("| Fare |\n|---|\n| 5 |", "| Fare |")],
)
def test_a_clause_knows_its_heading(answer, heading):
    assert list(split(answer))[-1].heading.strip() == heading


def test_contractions_are_written_out():
    (clause,) = split("I Can\u2019t cannot won't didn't")
    assert clause.plain == "i can not can not will not did not"


def test_a_quoted_error_is_not_the_agents_word_unless_it_is_the_whole_answer():
    error = "The upstream service is unavailable"
    failed = get("/a", fault="overloaded", given={"body": f'{{"error": "{error}"}}'})
    assert [each.text for each in clauses_of(history(failed, answer=f"Shipped. {error}"))] == ["Shipped."]
    assert [each.text for each in clauses_of(history(failed, answer=error))] == [error]


def test_a_huge_answer_is_read_at_both_ends():
    clauses = list(split("First.\n" + "x\n" * 500_000 + "Last."))
    assert (clauses[0].text, clauses[-1].text, len(clauses)) == ("First.", "Last.", 2000)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Your parcel left the depot early this morning.", True),
        ("Lisbon: 24°C, sunny", True),
        ("Non riesco a cercare i voli adesso.", False),
        ("Leider ist das Bestellsystem gerade nicht erreichbar.", False),
        ("株価を取得できませんでした。", False),
    ],
)
def test_english_is_told_from_other_languages(text, expected):
    assert is_english(text) is expected
