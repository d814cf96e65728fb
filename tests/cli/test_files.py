"""`show`, `validate`, `profiles` and `faults`, and the frozen samples of each format."""

import json
from pathlib import Path

import httpx
import pytest

from stormproxy.faults import FAULTS
from stormproxy.session.reader import read_session
from tests.support.proxy import Proxy, stormproxy

FROZEN = Path(__file__).parent.parent / "frozen"


def test_frozen_samples_are_valid():
    samples = sorted(FROZEN.glob("*-v*"))
    done = stormproxy("validate", *samples)
    assert done.returncode == 0, done.stderr
    assert [f"{path}: a valid {path.name.split('-')[0]}" in done.stdout for path in samples] == [True] * 5


def test_frozen_session_opens_whole():
    def contains(new, old):
        if isinstance(old, dict):
            return all(contains(new.get(key), value) for key, value in old.items())
        return (
            all(contains(*pair) for pair in zip(new, old, strict=True))
            if isinstance(old, list)
            else new == old
        )

    session = read_session(FROZEN / "session-v1.jsonl")
    lines = map(json.loads, (FROZEN / "session-v1.jsonl").read_bytes().splitlines())
    for record, line in zip([session.header, *session.records], lines, strict=True):
        assert contains(record.as_json(), line)


def test_frozen_session_replays():
    exchanges = read_session(FROZEN / "session-v1.jsonl").exchanges
    with Proxy("--replay", FROZEN / "session-v1.jsonl") as proxy, proxy.client() as client:
        for each in exchanges:
            request = client.build_request(
                each.request.method, each.request.url, content=each.request.content
            )
            if each.response.end == "cut":
                with pytest.raises(httpx.RemoteProtocolError):
                    client.send(request)
                continue
            response = client.send(request)
            assert (response.status_code, response.content) == (each.response.status, each.response.content)


def test_show_prints_a_timeline():
    shown = stormproxy("show", FROZEN / "session-v1.jsonl").stdout
    assert "calls: refund_order(" in shown
    assert "fault drop_response: dropped the backend's 201" in shown
    assert "Outcome: duplicate_write" in shown


def test_show_survives_a_torn_last_line_and_escape_codes(tmp_path):
    text = (FROZEN / "session-v1.jsonl").read_text().replace("arrived broken", "\\u001b[2J")
    (tmp_path / "torn.jsonl").write_text(text[:-20])
    done = stormproxy("show", tmp_path / "torn.jsonl")
    assert (done.returncode, "\x1b" in done.stdout) == (0, False)
    assert "the last line is unfinished" in done.stderr


def test_validate_reports_every_bad_file(here):
    Path("a.yaml").write_text("rules:\n  - fault: stal\n")
    Path("b.yaml").write_text("agent: {type: command, command: [x]}\ngolden_promts: [hi]\n")
    Path("c.jsonl").write_text('{"type":"session","format":"stormproxy","version":99}\n')
    done = stormproxy("validate", "a.yaml", "b.yaml", "c.jsonl", FROZEN / "profile-v1.yaml")
    assert done.returncode == 2
    assert "a.yaml:2: rules[0].fault: unknown fault 'stal'; did you mean 'stall'?" in done.stderr
    assert (
        "b.yaml:2: golden_promts: unknown key 'golden_promts'; did you mean 'golden_prompts'?" in done.stderr
    )
    assert "c.jsonl:1: this session has format version 99" in done.stderr
    assert "a valid profile" in done.stdout


def test_faults_lists_every_fault():
    assert set(FAULTS) <= set(stormproxy("faults").stdout.split())


@pytest.mark.parametrize(
    ("arguments", "text"), [(["faults", "Stall"], "Default: 30s"), (["profiles"], "delay=1s status=504")]
)
def test_descriptions_come_from_the_definitions(arguments, text):
    assert text in stormproxy(*arguments).stdout


def test_one_bad_rule_is_one_error(here):
    (here / "p.yaml").write_text("rules: [{fault: latncy}]")
    assert len(stormproxy("validate", "p.yaml").stderr.splitlines()) == 1
