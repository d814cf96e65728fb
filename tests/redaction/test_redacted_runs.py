"""Redaction, through the commands that users run."""

import json
import sys
from pathlib import Path

import pytest

from tests.redaction.samples import generated
from tests.support.backend import whole
from tests.support.proxy import Proxy, read_lines, stormproxy
from tests.support.suites import command_agent, http_agent, profile, run, run_suite, write_suite

pytestmark = pytest.mark.usefixtures("here")

A, B = generated(30), generated(31)
ONCE = profile("once", {"fault": "http_error", "when": {"first": 1}})


def written(done, *folders):
    files = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    assert files
    return done.stdout + done.stderr + "".join(path.read_text() for path in files)


def test_a_replay_keeps_the_rules_and_the_labels_of_its_session(backend):
    backend.answer = lambda seen: whole({"number": len(backend.seen)})
    with Proxy("--record", "s.jsonl", "--redact-also", "badge") as proxy, proxy.client() as client:
        for badge in ("B-1001", "B-1002"):
            client.get(backend.http, params={"badge": badge, "key": A})
    with Proxy("--replay", "s.jsonl", "--record", "again.jsonl") as proxy, proxy.client() as client:
        other, second = (
            client.get(backend.http, params={"badge": each, "key": "dummy"}) for each in ("B-1003", "B-1002")
        )
    assert (other.status_code, second.json()) == (400, {"number": 2})
    assert "differs at query.badge" in other.text
    assert "B-100" not in Path("s.jsonl").read_text() + Path("again.jsonl").read_text() + proxy.output


def test_a_finding_replays_under_the_rules_that_it_was_recorded_with(backend):
    backend.answer = whole({"authorization": B, "password": "sunshine"})
    code = """
    def door():
        return json.loads(call('/door', {'badge_number': 'B-48213', 'api_key': sys.argv[2]}))
    try: reply = door()
    except OSError:
        if not os.environ.get('FIXED'): raise
        time.sleep(0.3)
        reply = door()
    print('B-48213', sys.argv[2], reply['authorization'])
    """
    agent, checks = command_agent(backend, code), [{"type": "contains", "value": B}]
    with_key = agent | {"command": [*agent["command"], "--api-key", A]}
    options = ("--out", "out", "--redact-also", "badge_number")
    done = run_suite(with_key, *options, invariants=checks, profiles=[ONCE], redact={"keep": "authorization"})
    (finding,) = done.results["findings"]
    assert read_lines(finding["file"])[0]["redact"] == {"keep": ["authorization"], "also": ["badge_number"]}
    assert "--redact-also badge_number" in finding["command"]

    backend.stop()
    write_suite(agent | {"command": [*agent["command"], "--api-key", "dummy"]})
    again = run(finding["file"], "--out", "again", command="replay", env={"FIXED": "1"})
    assert list(again.outcomes.values()) == ["passed"]
    everything = written(done, "out") + written(again, "again")
    assert [each for each in (A, "48213", "sunshine") if each in everything] == []


def test_a_variable_in_any_header_of_a_suite_is_a_secret(backend):
    code = "def handle(request): return {'output': call('/orders/1', {'note': os.environ['SHOP']})}"
    agent = http_agent(backend, code, headers={"X-Shop": "v1 ${SHOP}"})
    done = run_suite(agent, "--out", "out", env={"SHOP": "open-sesame-please"})
    assert json.loads(backend.seen[0].body) == {"note": "open-sesame-please"}
    assert "sesame" not in written(done, "out")


def test_an_agent_that_fails_to_start_does_not_show_its_secret():
    start = [sys.executable, "-c", "import sys; sys.exit('refused ' + sys.argv[2])", "--token", A, "{port}"]
    done = run_suite({"start": start, "endpoint": "http://127.0.0.1:{port}/"})
    assert "refused [REDACTED]" in done.stderr


def test_a_name_that_could_match_no_field_is_refused():
    done = stormproxy("--redact-also", "$.user.badge")
    assert done.returncode == 2 and "--redact-also: '$.user.badge' is not a field's name" in done.stderr
    done = run_suite({"command": ["true"]}, redact={"also": ["user/badge"]})
    assert "stormproxy.yaml:" in done.stderr and "'user/badge' is not a field's name" in done.stderr
