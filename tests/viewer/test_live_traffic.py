"""How much of a proxy's traffic the viewer fetches, and how much it keeps."""

from types import SimpleNamespace

from stormproxy.history.grouping import GroupBy
from stormproxy.proxy import session_tail
from stormproxy.proxy.session_tail import lines_after
from stormproxy.suites.suite import Suite
from stormproxy.viewer.sources import live
from tests.support.histories import refund
from tests.support.traffic import Wire
from tests.support.viewer import CLAIM


def test_a_reader_gets_whole_lines_once_and_is_told_of_a_gap(tmp_path, monkeypatch):
    monkeypatch.setattr(session_tail, "_MOST_BYTES", 8)
    monkeypatch.setattr(session_tail, "_MOST_BYTES_BEHIND", 30)
    first, second = paths = tmp_path / "1", tmp_path / "2"
    first.write_bytes(b"H1\nold line\nab\ncd")
    cursor = ""

    def read(paths):
        nonlocal cursor
        content, cursor, follows_on = lines_after(paths, cursor)
        return content, follows_on

    assert read([first]) == (b"H1\nab\n", False)
    first.write_bytes(b"H1\nold line\nab\ncd and more\nef\n")
    second.write_bytes(b"H2\ngh\n")
    assert [read(paths) for _ in range(5)] == [
        (each, True) for each in (b"H1\ncd and more\n", b"H1\nef\n", b"H1\n", b"H2\ngh\n", b"H2\n")
    ]
    second.write_bytes(b"H2\ngh\n" + b"skipped\n" * 5 + b"new\n")
    assert read(paths) == (b"H2\nnew\n", False)


def test_old_traffic_is_forgotten_and_no_conversation_fails_for_that(tmp_path, monkeypatch):
    monkeypatch.setattr(live, "_LINES_IN_A_FILE", 1)
    wire, session, copies = Wire(), tmp_path / "s.jsonl", tmp_path / "copies"
    for number in range(12):
        order = f"A-{1000 + number}"
        wire.user(f"Refund {order}").asks(("refund", {"order": order})).calls(refund(order)).hears("ok").says(
            CLAIM
        )
    copies.mkdir()
    proxy = SimpleNamespace(address="here", lines_after=lambda cursor: lines_after([session], cursor))
    source = live.LiveTraffic(proxy, copies, Suite.model_construct(), GroupBy())
    for count in range(1, len(wire.exchanges) + 1):
        wire.save(session, wire.exchanges[:count])
        snapshot = source.refresh()
        assert not snapshot.results.findings
    assert "no longer shown" in snapshot.results.untested[0]
    assert len(list(copies.iterdir())) < 10 and len(snapshot.exchanges) < 10
    assert (snapshot.results.trials[-1].id, snapshot.results.trials[-1].outcome) == ("e34", "passed")
