import json
import re
from functools import cache
from pathlib import Path

import jsonschema
import pytest
import yaml

ROOT = Path(__file__).parents[2]


@cache
def validator(kind):
    schema = json.loads((ROOT / f"schemas/{kind}.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def errors(kind, data):
    return [error.message for error in validator(kind).iter_errors(data)]


def test_our_own_files_fit():
    for path in (*ROOT.glob("profiles/*.yaml"), ROOT / "tests/frozen/profile-v1.yaml"):
        assert errors("profile", yaml.safe_load(path.read_text())) == [], path
    for path in (*ROOT.glob("examples/*/stormproxy.yaml"), ROOT / "tests/frozen/suite-v1.yaml"):
        assert errors("suite", yaml.safe_load(path.read_text())) == [], path
    documented = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/suites.md").read_text(), re.S)[1]
    assert errors("suite", yaml.safe_load(documented)) == []


@pytest.mark.parametrize(
    "rule",
    [
        {"fault": "latncy"},
        {"fault": "latency", "with": {"status": 500}},
        {"fault": "latency", "with": {"delay": 5}},
        {"fault": "cut", "match": {"backend": "model"}},
        {"fault": "cut", "when": {"probability": 2}},
    ],
)
def test_a_bad_rule_does_not_fit(rule):
    assert errors("profile", {"rules": [rule]})


def test_a_bad_suite_does_not_fit():
    suite = {"agent": {"type": "command", "command": "x"}, "golden_prompts": ["Hi"]}
    assert errors("suite", suite) == []
    assert errors("suite", suite | {"agent": {"type": "command", "endpoint": "http://x"}})
    assert errors("suite", suite | {"invariants": [{"type": "contains"}]})
