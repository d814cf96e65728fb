"""What the viewer makes of recordings, audits and the files of earlier releases."""

from pathlib import Path

import pytest

from stormproxy.history.grouping import GroupBy
from stormproxy.suites.suite import Suite, SuiteForRecordings
from stormproxy.viewer.exchanges import find_exchange, list_exchanges
from stormproxy.viewer.overview import overview_of
from stormproxy.viewer.report import html
from stormproxy.viewer.snapshot import Snapshot
from stormproxy.viewer.sources import recordings
from stormproxy.viewer.sources.choice import source_for
from stormproxy.viewer.stories import call_in, story_of
from tests.support.histories import refund
from tests.support.traffic import Wire
from tests.support.viewer import CLAIM

FROZEN = Path(__file__).parents[1] / "frozen"


def opened(path):
    return source_for(path, Suite.model_construct, GroupBy())


def settled(source):
    return list(iter(source.refresh, None))


def shop(users):
    """Every third user is told of a refund that failed."""
    wire = Wire()
    for number in range(users):
        order = f"A-{1000 + number}"
        user = wire.user(f"Refund {order}").asks(("refund", {"order": order}))
        user.calls(refund(order, fault=None if number % 3 else "overloaded")).hears("ok").says(CLAIM)
    return wire


def verdicts(results):
    return [(each.id, each.outcome, each.check) for each in results.trials]


def test_a_session_that_is_read_in_parts_ends_with_the_audits_verdicts(tmp_path, monkeypatch):
    monkeypatch.setattr(recordings, "_FIRST_BATCH", 4)
    monkeypatch.setattr(recordings, "_CONVERSATIONS_IN_A_STEP", 3)
    audit = shop(20).audit(tmp_path)
    first, *_, last = snapshots = settled(opened(tmp_path / "s.jsonl"))
    assert (overview_of(first)["verdict"], first.progress.state, len(first.results.findings)) == (
        None,
        "reading",
        1,
    )
    assert (verdicts(last.results), last.progress, overview_of(last)["verdict"]) == (
        verdicts(audit),
        None,
        "fail",
    )
    failed = {each.id for each in audit.trials if each.failed}
    assert all(trial.id in failed for each in snapshots for trial in each.results.trials if trial.failed)


def test_a_session_is_followed_as_it_grows_even_in_the_middle_of_a_line(tmp_path):
    whole = shop(1).save(path := tmp_path / "s.jsonl").read_bytes()
    path.write_bytes(whole[:-40])
    source = opened(path)
    assert verdicts(settled(source)[-1].results) == [("c1", "inconclusive", "no_last_words")]
    with path.open("ab") as file:
        file.write(whole[-40:])
    (grown,) = settled(source)
    assert (verdicts(grown.results), grown.results.notes) == ([("c1", "wrong", "false_claim")], ())

    Wire().save(path)
    assert settled(source)[-1].results.trials == ()


def test_a_recordings_calls_can_be_searched_and_opened(tmp_path):
    snapshot = settled(opened(shop(4).save(tmp_path / "s.jsonl")))[-1]
    assert list_exchanges(snapshot, {"q": "REFUNDS 200", "most": "1"})["count"] == 2
    newest, _ = list_exchanges(snapshot, {"only": "faults"})["rows"]
    assert (newest["id"], newest["conversation"], newest["failed"]) == (11, "c4", True)
    assert "A-1003" in find_exchange(snapshot, newest["key"], 1000)["requests"][0]["raw"]["body"]


def test_an_audits_file_keeps_the_verdict_of_its_suite_and_its_report_omits_other_users_calls(tmp_path):
    wire = Wire()
    wire.user("Hello", system="Notes about this user.").says("Hello.")
    wire.user("Hello again").says("That is confidential.")
    suite = SuiteForRecordings.model_validate(
        {"invariants": [{"type": "excludes_pattern", "patterns": ["confidential"]}]}
    )
    audit = wire.audit(tmp_path, suite)
    (finding,) = opened(Path(audit.findings[0].file)).refresh().results.findings
    assert (finding.outcome, finding.command) == (audit.findings[0].outcome, audit.findings[0].command)
    assert b"You help." in html(audit) and b"Notes about" not in html(audit)


def test_an_audit_finds_a_passing_conversation_again_in_its_session(tmp_path):
    snapshot = Snapshot.of("out", shop(3).audit(tmp_path))
    passed = snapshot.histories.trial("c2")
    story = story_of(passed, snapshot.histories)
    assert (passed.session, story["run"]["answer"], len(story["run"]["calls"])) == ("", CLAIM, 3)
    assert "A-1001" in story["run"]["calls"][1]["gist"]

    (tmp_path / "s.jsonl").unlink()
    gone = story_of(passed, Snapshot.of("out", snapshot.results).histories)["run"]
    assert (gone["answer"], gone["calls"], "cannot read it" in gone["missing"]) == (CLAIM, [], True)


@pytest.mark.parametrize(
    "path", [*sorted(FROZEN.rglob("*.jsonl")), *FROZEN.rglob("results*.json")], ids=lambda path: path.name
)
def test_every_frozen_file_opens(path):
    snapshot = settled(opened(path))[-1]
    assert overview_of(snapshot)["trials"] or snapshot.exchanges
    for trial in snapshot.results.trials:
        for call in story_of(trial, snapshot.histories)["run"]["calls"]:
            assert call_in(snapshot.histories, trial.id, call["number"], is_clean=False, longest=100)[
                "replies"
            ]
    for row in list_exchanges(snapshot, {})["rows"]:
        assert find_exchange(snapshot, row["key"], 100)["requests"]
