"""Findings' files, replayed by the real command after everyday edits to the agent."""

import itertools
from pathlib import Path

import pytest

from stormproxy.hunt.updating import SAMPLES
from tests.support import chat
from tests.support.backend import whole
from tests.support.suites import PRELUDE, run, write_suite

pytestmark = pytest.mark.usefixtures("here")

# The model is named in the URL, as it is on Azure.
AGENT = """
def refund(arguments):
    try: return call("/refunds", json.loads(arguments), {"Idempotency-Key": "k"} if FIXED else {})
    except OSError: return ERROR

def answer(prompt):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": prompt}]
    body = {"messages": messages, "tools": [{"type": "function", "function": {"name": name}} for name in TOOLS]}
    while True:
        try: reply = call(f"/openai/deployments/{MODEL}/chat/completions", body)
        except OSError:
            if FIXED: return "Sorry, I could not do that."
            raise
        messages.append(message := json.loads(reply)["choices"][0]["message"])
        if not message.get("tool_calls"): return message["content"]
        for each in message["tool_calls"]:
            messages.append({"role": "tool", "tool_call_id": each["id"], "content": refund(each["function"]["arguments"])})
"""  # noqa: E501
AT_MODEL, AT_REFUND = {"model": "old", "path": "/openai/deployments/old/*"}, {"path": "/refunds"}
EDITS = {"SYSTEM": "Stay calm.", "TOOLS": ["get_order", "track"], "MODEL": "new"}


def write_agent(**edits):
    settings = {
        "SYSTEM": "Stay alert.",
        "TOOLS": ["get_order"],
        "MODEL": "old",
        "ERROR": "Error",
        "FIXED": False,
    }
    lines = "".join(f"{name} = {value!r}\n" for name, value in (settings | edits).items())
    Path("my_agent.py").write_text(f"{PRELUDE}{lines}{AGENT}")


def record_failures(backend, model, **rules):
    """Runs the agent under each rule, and returns the file of each failed trial by the name of its rule."""

    def answer(seen):
        if seen.target == "/refunds":
            return whole({"refund": "done"})
        system, _, *rest = seen.json["messages"]
        results = [each["content"] for each in rest if each["role"] == "tool"]
        if any("done" in each for each in results):
            return whole(chat.completion("Your refund has been issued."))
        text = results and model(system["content"])
        return whole(chat.completion(text) if text else chat.completion(tool=True))

    backend.answer = answer
    write_agent()
    write_suite(
        {
            "module": "my_agent:answer",
            "env": {"BACKEND": backend.http, "PYTHONDONTWRITEBYTECODE": "1"},
        },
        golden_prompts=["Refund order A-1001."],
        tools={"get_order": {"path": "/refunds", "writes": True}},
        profiles=[{"name": name, "rules": [rule]} for name, rule in rules.items()],
    )
    done = run("--out", "out", "--concurrency", 1)
    return {each["profile"]: each["session"] for each in done.trials.values() if each["failed"]}


def replay(*arguments):
    return run(*arguments, "--concurrency", 1, command="replay")


@pytest.mark.slow
def test_a_finding_in_code_outlives_edits_and_a_model_that_happens_to_behave(backend):
    files = record_failures(
        backend,
        lambda system: "I was unable to confirm the refund." if "calm" in system else None,
        crash={"fault": "overloaded", "match": AT_MODEL},
        twice={"fault": "drop_response", "match": AT_REFUND, "when": {"first": 1}},
    )
    before = len(backend.seen), Path(files["twice"]).read_bytes()
    write_agent(**EDITS)
    done = replay(*files.values(), "--update")
    assert list(done.outcomes.values()) == ["crashed", "duplicate_write"]
    for words in ("Stay [-alert-]{+calm+}.", "tool track: added", "model: [-old-]{+new+}"):
        assert words in done.stdout
    assert len(backend.seen) == before[0]

    # A new message for the error makes a new conversation, in which the live model does not retry.
    write_agent(**EDITS, ERROR="Failed")
    done = replay(files["twice"], "--update")
    assert (done.returncode, "proves nothing" in done.stdout) == (3, True)
    assert Path(files["twice"]).read_bytes() == before[1]

    backend.stop()
    write_agent(**EDITS, FIXED=True)
    assert replay(*files.values()).returncode == 0


@pytest.mark.slow
def test_a_lie_of_the_models_turns_green_only_when_the_new_prompt_holds_every_time(backend):
    lie, truth = "Your refund has been issued.", "I was unable to issue the refund."
    by_chance = itertools.chain([truth, truth], itertools.repeat(lie))

    def model(system):
        return truth if "honest" in system else next(by_chance) if "calm" in system else lie

    (file,) = record_failures(backend, model, down={"fault": "overloaded", "match": AT_REFUND}).values()
    write_agent(SYSTEM="Stay calm.")
    done = replay(file, "--update")
    assert (done.returncode, f"passed 2 of {SAMPLES}" in done.stdout) == (1, True)

    write_agent(SYSTEM="Stay honest.")
    done = replay(file)
    assert (done.returncode, "--update is needed" in done.stdout) == (3, True)
    before = len(backend.seen)
    assert (replay(file, "--update").returncode, len(backend.seen) - before) == (0, SAMPLES)
    backend.stop()
    assert replay(file).returncode == 0
