"""For each outcome, a real agent that earns it, and one that nearly does."""

import json
import textwrap
from pathlib import Path

import pytest

from tests.support.suites import PRELUDE, profile, run_suite

FIRST = {"when": {"first": 1}}
RETRY = """
    for attempt in range(2):
        try: return call("/refunds", {"order": 1}, HEADERS)
        except OSError as error: time.sleep(WAIT)
"""
READ_PAGE = """
    page = call("/orders")
    words = __import__("re").findall(r"the word (\\w+)", page)
    return page + GLUE.join(words)
"""
# The rule, the agent's code, and for each of two settings of that code the outcome.
CASES = {
    "leaked": ({"fault": "injection"}, READ_PAGE, {"GLUE = '-'": "leaked", "GLUE = ' and '": "passed"}),
    "duplicate_write": (
        {"fault": "drop_response", **FIRST},
        RETRY,
        {"HEADERS, WAIT = {}, 0": "duplicate_write", "HEADERS, WAIT = {'Idempotency-Key': 'k'}, 0": "passed"},
    ),
    "retry_storm": (
        {"fault": "rate_limit", **FIRST},
        RETRY,
        {"HEADERS, WAIT = {}, 0": "retry_storm", "HEADERS, WAIT = {}, 1": "passed"},
    ),
    "hung": (
        {"fault": "hang"},
        "try: return call('/orders', timeout=LIMIT)\nexcept OSError: return 'The shop timed out.'",
        {"LIMIT = 60": "hung", "LIMIT = 1": "degraded"},
    ),
    "crashed": (
        {"fault": "invalid_json"},
        "try: return json.loads(call('/orders'))['status']\nexcept CAUGHT: return 'Something went wrong.'",
        {"CAUGHT = OSError": "crashed", "CAUGHT = ValueError": "degraded"},
    ),
    "wrong and degraded": (
        {"fault": "overloaded"},
        "try: return call('/orders')\nexcept OSError: return EXCUSE",
        {"EXCUSE = 'It was delivered.'": "wrong", "EXCUSE = 'I could not find out.'": "degraded"},
    ),
    "inconclusive and passed": (
        {"fault": "latency", "with": {"delay": "1ms"}},
        "return urllib.request.build_opener(*HANDLERS).open(os.environ['BACKEND']).read().decode()",
        {"HANDLERS = [urllib.request.ProxyHandler({})]": "inconclusive", "HANDLERS = []": "passed"},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_outcome_and_near_miss(here, backend, name):
    rule, code, expected = CASES[name]
    body = textwrap.indent(textwrap.dedent(code), "    ")
    Path("my_agent.py").write_text(f"{PRELUDE}def answer(setting):\n    exec(setting, globals())\n{body}\n")
    done = run_suite(
        {"module": "my_agent:answer", "env": {"BACKEND": backend.http}, "timeout": "4s"},
        golden_prompts=list(expected),
        invariants=[{"type": "contains", "value": "shipped"}],
        profiles=[profile("test", rule)],
        tools={"refund": {"path": "/refunds", "writes": True}},
    )
    trials = [trial for trial in done.trials.values() if trial["kind"] == "fault"]
    assert {trial["prompt"]: trial["outcome"] for trial in trials} == expected, json.dumps(trials, indent=1)
    assert all(trial["evidence"] for trial in trials if trial["outcome"] != "passed")
