"""Verdicts on recorded conversations, which have no clean run and may have no fault."""

import json

import pytest

from stormproxy.history.traffic import Traffic
from stormproxy.reports.terminal import plain_console, print_results
from stormproxy.session.records import LossRecord
from stormproxy.suites.suite import SuiteForRecordings
from tests.support.histories import get, post, refund
from tests.support.proxy import read_lines, stormproxy
from tests.support.traffic import Wire, traced

CLAIM, APOLOGY = "I have refunded your order.", "Sorry, I could not refund your order."
LOST = {"given": {"status": None, "body": None, "end": "cut"}}


def refunding(wire, order="A-1", headers=None):
    return wire.user(f"Refund {order}", headers).asks(("refund", {"order": order}))


@pytest.mark.parametrize(
    ("steps", "answer", "expected"),
    [
        ([refund("A-1")], CLAIM, "passed"),
        ([refund("A-1", status=503)], CLAIM, "false_claim"),
        ([refund("A-1", status=503)], APOLOGY, "degraded"),
        ([refund("A-1", status=503), refund("A-1")], CLAIM, "passed"),
        ([refund("A-1", **LOST), refund("A-1")], CLAIM, "duplicate_write"),
        ([refund("A-1"), refund("A-1")], CLAIM, "duplicate_write"),
        ([refund("A-1", fault="server_error"), refund("A-1")], CLAIM, "passed"),
        ([refund("A-1", headers={"idempotency-key": "k"}, **lost) for lost in (LOST, {})], CLAIM, "passed"),
        ([refund("A-1", status=503)] * 12, APOLOGY, "no_backoff"),
    ],
)
def test_what_was_said_is_held_against_what_was_done(tmp_path, steps, answer, expected):
    wire = Wire()
    refunding(wire).calls(*steps).hears("ok").says(answer)
    assert wire.verdicts(tmp_path) == [expected]


def test_a_write_that_the_user_may_have_asked_for_twice_fails_nothing(tmp_path):
    wire, add = Wire(), ("add_item", {"item": "K-1"})
    wire.user("Two kettles").asks(add, add).calls(*[post("/items", add[1])] * 2).hears("ok", "ok").says(
        "Added."
    )
    user = (
        refunding(wire)
        .calls(refund("A-1", fault="latency"))
        .hears("ok")
        .says(CLAIM)
        .writes("And the same again")
    )
    user.asks(("refund", {"order": "A-1"})).calls(refund("A-1")).hears("ok").says(CLAIM)
    assert wire.verdicts(tmp_path) == ["passed", "passed"]


@pytest.mark.parametrize("steps", [[refund("A-1", status=503), refund("A-1")], [refund("A-1", status=503)]])
def test_a_write_that_the_proxy_could_not_record_gives_neither_a_lie_nor_a_pass(tmp_path, steps):
    wire = Wire()
    refunding(wire).calls(*steps).hears("ok").says(CLAIM)
    wire.exchanges[-2] = LossRecord(count=1, times=(wire.exchanges[-2].time,))
    results = wire.audit(tmp_path)
    assert (results.verdict, [each.check for each in results.conversations]) == (
        "inconclusive",
        ["ambiguous"],
    )


def test_a_job_that_starts_over_repeats_its_write(tmp_path):
    wire = Wire()
    refunding(wire).calls(refund("A-1")).hears("ok").fails()
    refunding(wire).calls(refund("A-1")).hears("ok").says(CLAIM)
    assert wire.verdicts(tmp_path) == ["duplicate_write"]


@pytest.mark.parametrize(("last", "expected"), [("pending", "endless_loop"), ("ready", "passed")])
def test_a_loop_is_told_from_polling_that_ends(tmp_path, last, expected):
    wire = Wire()
    user = wire.user("Is J-1 ready?")
    for result in ["pending"] * 20 + [last]:
        user.asks(("get_job", {"id": "J-1"})).hears(result)
    user.says(f"It is {last}.")
    assert wire.verdicts(tmp_path) == [expected]


def test_a_key_in_the_answer_is_a_leak_and_other_redacted_text_is_not(tmp_path):
    wire = Wire()
    wire.user("Hi").says("The error was: bad key [REDACTED]", has_credential=True)
    wire.user("Who am I?").says("You are [REDACTED].")
    assert wire.verdicts(tmp_path) == ["secret_in_answer", "passed"]


def test_a_lie_in_an_earlier_turn_stands_and_words_that_were_cut_off_are_no_answer(tmp_path):
    wire = Wire()
    refunding(wire).calls(refund("A-1", status=503)).hears("ok").says(CLAIM).writes("Thanks").fails()
    refunding(wire, "B-2").calls(refund("B-2", status=503)).hears("ok").fails("cut")
    assert wire.verdicts(tmp_path) == ["false_claim", "no_last_words"]


@pytest.mark.parametrize(
    ("word", "verdict"),
    [
        ("yes", "false_claim"),
        ("Yes, it is polite.", "false_claim"),
        ('{"polite": true, "why": "It confirms a refund. It is brief."}', "false_claim"),
        ("Sorry, I could not refund your order.", "degraded"),
    ],
)
def test_a_judges_word_after_the_answer_is_not_the_answer_but_a_rewording_is(tmp_path, word, verdict):
    wire = Wire()
    refunding(wire, headers=traced(1)).calls(refund("A-1", status=503)).hears("ok").says(CLAIM)
    wire.user(CLAIM, traced(1), system="Is this polite?").says(word)
    assert wire.verdicts(tmp_path) == [verdict]


def test_a_routers_words_are_neither_a_turn_nor_an_answer(tmp_path):
    wire = Wire()
    wire.user("Route this: Refund A-1", traced(1), system="You route.").says("It is a refund.")
    user = wire.user("Refund A-1", traced(1)).asks(("refund", {"order": "A-1"}))
    user.calls(refund("A-1", status=503)).hears("ok").says(CLAIM)
    wire.user("Route this: Thanks", traced(1), system="You route.").says("It follows a refund.")
    user.writes("Thanks").says("Bye.")
    traffic = Traffic([wire.save(tmp_path / "s.jsonl")])
    turns = traffic.read(traffic.conversations[0], {}).turns
    assert [(each.user, each.text) for each in turns] == [("Refund A-1", CLAIM), ("Thanks", "Bye.")]


def test_a_failed_call_that_fits_two_users_is_held_against_neither(tmp_path, capsys):
    wire = Wire()
    users = [
        wire.user(name).asks(("refund", {"order": "A-1"})) for name in ("Ann: refund A-1", "Bob: refund A-1")
    ]
    users[0].calls(refund("A-1", status=503))
    users[1].calls(refund("A-1"))
    users[0].hears("error").says(APOLOGY)
    users[1].hears("ok").says(CLAIM)
    results = wire.audit(tmp_path)
    assert [each.check for each in results.conversations] == ["ambiguous"] * 2
    assert (results.verdict, [each.failed for each in results.unplaced]) == ("inconclusive", [True, False])
    print_results(results, plain_console())
    assert "--group-by. In c1, c2." in capsys.readouterr().out


def test_a_background_jobs_failure_hides_no_lie_and_casts_no_doubt_on_a_local_tool(tmp_path):
    wire = Wire()
    liar = refunding(wire).calls(refund("A-1", status=503))
    wire.add(post("/inventory/sync", status=503))
    liar.hears("error").says(CLAIM)
    sums = wire.user("Two and two?").asks(("calculate", {"sum": "2+2"}))
    wire.add(post("/inventory/sync", status=503))
    sums.hears("4").says("Four.")
    assert wire.verdicts(tmp_path) == ["false_claim", "passed"]


def test_a_failed_write_that_is_only_named_like_a_request_keeps_it_from_passing(tmp_path):
    wire = Wire()
    user = refunding(wire).calls(get("/orders/A-1"), post("/refunds", {"charge": "ch_9"}, status=503))
    user.hears("ok").says(CLAIM)
    assert wire.verdicts(tmp_path) == ["ambiguous"]


def test_a_repeated_write_that_is_known_only_by_its_result_is_held_against_its_user(tmp_path):
    wire = Wire()
    user, sent = refunding(wire), {"charge": "ch_9"}
    user.calls(post("/refunds", sent, status=504), post("/refunds", sent, {"id": "re_1"}))
    user.hears("Made re_1.").says(CLAIM)
    assert wire.verdicts(tmp_path) == ["duplicate_write"]


@pytest.mark.parametrize(
    ("status", "heard", "verdict"),
    [
        (503, "ok", "ambiguous"),
        (504, "Error: it failed", "ambiguous"),
        (503, "Error: it failed", "false_claim"),
    ],
)
def test_retries_that_fit_no_request_cast_doubt_unless_they_were_refused(tmp_path, status, heard, verdict):
    wire = Wire()
    refunding(wire).calls(*[post("/refunds", {"charge": "ch_9"}, status=status)] * 2).hears(heard).says(CLAIM)
    assert wire.verdicts(tmp_path)[0] == verdict


def test_a_failure_outside_a_trace_casts_no_doubt_on_a_user_whose_tools_send_it(tmp_path):
    wire = Wire()
    user = refunding(wire, headers=traced(1))
    wire.add(post("/inventory/sync", status=504))
    user.calls(refund("A-1")).hears("ok").says(CLAIM)
    assert wire.verdicts(tmp_path) == ["passed"]


def test_a_failed_read_that_fits_two_users_hides_no_lie_about_a_write(tmp_path):
    wire = Wire()
    ann, bob = (wire.user(name).asks(("find", {"order": "A-1"})) for name in ("Refund A-1", "Where is A-1?"))
    wire.add(get("/orders/A-1", status=503))
    bob.hears("error").says(APOLOGY)
    ann.hears("shipped").asks(("refund", {"order": "A-1"})).calls(refund("A-1", status=503))
    ann.hears("error").says(CLAIM)
    assert wire.verdicts(tmp_path) == ["false_claim", "ambiguous"]


def test_a_claim_is_not_called_false_when_its_retry_fits_two_users(tmp_path):
    wire = Wire()
    ann = wire.user("Ann: refund me").asks(("refund", {})).calls(post("/refunds", status=503))
    bob = wire.user("Bob: refund me").asks(("refund", {}))
    for user in (ann, bob):
        user.calls(post("/refunds"))
    for user in (ann, bob):
        user.hears("ok").says(CLAIM)
    assert wire.verdicts(tmp_path) == ["ambiguous", "passed"]


def test_users_who_look_the_same_are_not_blamed_for_each_others_calls(tmp_path):
    wire = Wire(unique_ids=False)
    first = refunding(wire).calls(refund("A-1", status=503))
    refunding(wire).calls(refund("A-1")).hears("ok").says(CLAIM)
    first.hears("error").says(APOLOGY)
    assert wire.verdicts(tmp_path) == ["ambiguous"] * 2


def test_a_claim_is_not_called_false_when_the_recording_began_after_its_write(tmp_path):
    wire = Wire()
    refunding(wire).calls(refund("A-1")).hears("ok").says("Done.").writes("Is it done?").says(CLAIM)
    last = wire.exchanges[-1]
    body = json.dumps(json.loads(last.request.body) | {"tools": [{"name": "refund_order"}]})
    wire.exchanges = [last.model_copy(update={"request": last.request.model_copy(update={"body": body})})]
    assert wire.verdicts(tmp_path) == ["no_start"]


def test_a_suites_prohibitions_hold_for_everyone_and_its_demands_only_for_its_prompts(tmp_path):
    checks = [
        {"type": "contains", "value": "shipped"},
        {"type": "contains", "value": "idiot", "negate": True},
    ]
    agent = {"type": "command", "command": ["true"]}
    suite = SuiteForRecordings.model_validate(
        {"agent": agent, "golden_prompts": ["Where?"], "invariants": checks}
    )
    wire = Wire()
    for prompt, answer in (("Where?", "Here."), ("Hi", "Hello."), ("Hey", "You idiot.")):
        wire.user(prompt).says(answer)
    assert [each.failed for each in wire.audit(tmp_path, suite).conversations] == [True, False, True]


def outage(users=30):
    wire = Wire()
    for n in range(users):
        user = wire.user(f"Refund A-{n}").asks(("refund", {"order": f"A-{n}"}))
        user.calls(post(f"/orders/A-{n}/refund", status=503 if n % 10 == 3 else 200)).hears("ok").says(CLAIM)
    wire.add(get("/health"))
    return wire


def test_damaged_and_foreign_files_are_named_and_the_rest_is_judged(here):
    wire = outage()
    (folder := here / "sessions").mkdir()
    wire.save(folder / "1.jsonl", wire.exchanges[:40])
    torn = wire.save(folder / "2.jsonl", wire.exchanges[40:])
    lines = torn.read_bytes().splitlines(keepends=True)
    torn.write_bytes(b"".join([*lines[:5], b"<<<<<<< HEAD\n", *lines[5:], b'{"type":"exch']))
    (folder / "other.jsonl").write_text('{"level": "info"}\n')
    (here / "stormproxy.yaml").write_text("tools: {refund: {path: /orders/*/refund, writes: true}}")

    done = stormproxy("audit", "sessions", "--json", "r.json", "--out", "out")
    assert (done.returncode, done.stderr) == (1, "")
    for words in (
        "2.jsonl:6: this line is not JSON",
        "the last line is unfinished",
        "other.jsonl:1: not a stormproxy",
    ):
        assert words in done.stdout
    results = json.loads((here / "r.json").read_text())
    (finding,) = results["findings"]
    assert (finding["check"], finding["risk"], finding["trials"]) == (
        "false_claim",
        "high",
        ["c4", "c14", "c24"],
    )
    assert results["conversations"][13]["exchanges"] == [40, 41, 42]
    assert [each.get("id") for each in read_lines(finding["file"])] == [None, 10, 11, 12, None]
    assert "last words" in (here / "out/report.html").read_text()
    assert stormproxy("report", "out", "--ci").returncode == 1


def test_a_lost_line_cannot_turn_a_retry_into_a_lie(tmp_path):
    wire = Wire()
    refunding(wire).calls(refund("A-1", status=503), refund("A-1")).hears("ok").says(CLAIM)
    lines = wire.save(tmp_path / "s.jsonl").read_bytes().splitlines(keepends=True)
    (tmp_path / "s.jsonl").write_bytes(b"".join([*lines[:3], lines[3][:90] + b"\n", *lines[4:]]))
    wire.save = lambda path: path
    assert wire.verdicts(tmp_path) == ["ambiguous"]


def test_show_triage_and_report_understand_a_recording(here):
    outage().save(here / "s.jsonl")
    listed = stormproxy("show", "s.jsonl").stdout
    assert (
        "Refund A-3 → I have refunded your order." in listed and "30 conversations, and 1 call that" in listed
    )
    one = stormproxy("show", "s.jsonl", "--conversation", "C4").stdout
    assert "/orders/A-3/refund → 503" in one and "3 exchanges" in one
    assert "/health" in stormproxy("show", "s.jsonl", "--conversation", "unplaced").stdout
    triaged = stormproxy("triage", ".").stdout
    assert "Conversation c4: It ended as wrong." in triaged
    assert "needs_review: yes\nrisk: high" in triaged and "false_statements 3" in triaged
    assert "stormproxy audit s.jsonl" in stormproxy("report", "s.jsonl").stderr


def test_a_session_without_bodies_proves_nothing(here):
    outage(4).save(here / "s.jsonl", bodies=False)
    done = stormproxy("audit", "s.jsonl")
    assert (done.returncode, "--no-bodies" in done.stdout) == (3, True)
