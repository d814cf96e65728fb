import json
from collections import Counter

import pytest

from stormproxy.core.errors import UserError
from stormproxy.dialects import recognise
from stormproxy.rules.loading import built_in_profiles, load_profile
from stormproxy.rules.profile import Profile
from stormproxy.rules.schedule import Schedule
from stormproxy.wire.messages import Request

BODY = json.dumps({"model": "gpt-5-mini", "messages": [], "stream": True}).encode()
LLM = recognise(Request("POST", "https", "api.example.com", 443, "/v1/chat/completions?x=1", body=BODY))
TOOL = recognise(Request("GET", "http", "shop", 81, "/orders/1/items"))


def schedule(*rules, seed=1):
    return Schedule(
        [Profile(name="p", rules=[{"fault": "overloaded", **rule} for rule in rules])], seed, now=0
    )


@pytest.mark.parametrize(
    ("when", "numbers"),
    [
        ({"first": 2}, [1, 2]),
        ({"skip": 4}, [5, 6]),
        ({"every": 3}, [3, 6]),
        ({"calls": [2, 5]}, [2, 5]),
        ({"first": 5, "skip": 1, "every": 2}, [2, 4]),
        ({"after": "5s"}, [5, 6]),
        ({"for": "2.5s"}, [1, 2]),
        ({"after": "2s", "for": "2s"}, [2, 3]),
        ({"probability": 0}, []),
    ],
)
def test_when(when, numbers):
    rules = schedule({"when": when})
    assert [second for second in range(1, 7) if rules.fire(LLM, second)] == numbers


@pytest.mark.parametrize(
    ("match", "expected"),
    [
        ({"backend": "LLM"}, [LLM]),
        ({"backend": "tool"}, [TOOL]),
        ({"dialect": "openai_*"}, [LLM]),
        ({"host": "*.EXAMPLE.com"}, [LLM]),
        ({"host": "shop:81"}, [TOOL]),
        ({"path": "/orders/*"}, [TOOL]),
        ({"path": "*/completions"}, [LLM]),
        ({"method": ["get", "put"]}, [TOOL]),
        ({"model": "gpt-*"}, [LLM]),
        ({"stream": True}, [LLM]),
        ({"backend": "llm", "method": "GET"}, []),
    ],
)
def test_match(match, expected):
    assert [call for call in (LLM, TOOL) if schedule({"match": match}).fire(call, 0)] == expected


def test_other_traffic_does_not_change_a_rules_draws():
    def draws(noise):
        rules = schedule(
            *({"match": {"backend": name}, "when": {"probability": 0.5}} for name in ("llm", "tool"))
        )
        return [[rules.fire(TOOL, 0) for _ in range(noise)] and bool(rules.fire(LLM, 0)) for _ in range(40)]

    assert draws(1) == draws(3)


def test_api_outage_fails_every_tool_call_and_half_of_the_llm_calls():
    rules = Schedule([load_profile("api_outage")], 1, 0)
    assert all(rules.fire(TOOL, 0)[0].fault.status == 503 for _ in range(50))
    counts = Counter(shot.fault.name for _ in range(4000) for shot in rules.fire(LLM, 0))
    assert counts == {"overloaded": pytest.approx(1000, rel=0.1), "http_error": pytest.approx(1000, rel=0.1)}


@pytest.mark.parametrize("name", built_in_profiles())
def test_built_in_profile_reads_back_and_never_drops_a_response(name):
    profile = load_profile(name)
    assert (profile.name, Profile.model_validate(profile.as_written())) == (name, profile)
    assert "drop_response" not in {rule.kind for rule in profile.rules}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ":1: the file is empty"),
        ("rules: []", ":1: rules: is empty"),
        (
            "rules:\n- fault: stall\n  with: {duration: 5}",
            ":3: rules[0].with.duration: '5' is not a duration",
        ),
        ("rules:\n- fault: stall\n  with: {duraton: 5s}", "did you mean 'duration'?"),
        (
            "rules:\n- fault: cut\n  when: {probability: 50}",
            ":3: rules[0].when.probability: should be less than",
        ),
        ("rules:\n- fault: cut\n  match: {host: 'https://a.com'}", "a host has no scheme"),
        ("rules:\n- fault: cut\n  match: {path: orders}", "write '/orders'"),
        (
            "rules:\n- fault: cut\nrules:\n- fault: hang",
            ":3:1: not valid YAML: the key 'rules' is given twice",
        ),
        ("rules:\n\t- fault: cut", ":2:1: not valid YAML"),
        ("version: 2\nrules: [{fault: cut}]", "upgrade it"),
    ],
)
def test_bad_profile_names_the_place_and_the_cure(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(UserError) as raised:
        load_profile("bad.yaml", tmp_path)
    assert message in str(raised.value)
