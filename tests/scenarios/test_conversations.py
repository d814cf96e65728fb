"""Conversations, with a scripted user, a model's, or literal turns."""

import json
import re
from pathlib import Path

import pytest

from stormproxy.checks.invariants.trajectory import ExpectedCall, calls_match
from stormproxy.history.calls import ToolUse
from tests.support import chat
from tests.support.backend import whole
from tests.support.corpus import corpus
from tests.support.proxy import read_lines
from tests.support.suites import command_agent, http_agent, profile, run, run_suite

pytestmark = pytest.mark.usefixtures("here")

# A tool loop around whatever the model asks for. Its tools are local, so they show only in the model's traffic.
TOOL_LOOP = """
chats = {}

def handle(request):
    messages = chats.setdefault(request["chat"], [])
    messages.append({"role": "user", "content": request["say"]})
    while True:
        reply = json.loads(call("/v1/chat/completions", {"model": "m", "messages": messages}))
        message = reply["choices"][0]["message"]
        messages.append(message)
        if not message.get("tool_calls"):
            return {"output": message["content"]}
        messages += [{"role": "tool", "tool_call_id": each["id"], "content": "ok"} for each in message["tool_calls"]]
"""
ASKS_FOR_NUMBER = """
number = [word for word in prompt.replace(".", " ").split() if word.startswith("A-")]
print(call("/orders/" + number[0]) if number else "What is your order number?")
"""
TOOLS = {"get_order": {"path": "/orders/*", "writes": False}}
LOOKS_UP = {"type": "tool_calls", "expected": [{"name": "get_order"}], "match_mode": "strict"}
WHERE = {
    "id": "where",
    "goal": "Find my parcel.",
    "knowledge": ["My order number is A-1001."],
    "assertions": [LOOKS_UP],
}


def desk_model(seen, verifies=True):
    messages = seen.json["messages"]
    goal, heard = (
        messages[0]["content"],
        " ".join(each["content"] for each in messages if each["role"] == "user"),
    )
    called = [call["function"]["name"] for each in messages for call in each.get("tool_calls", ())]
    wants = {
        "search_products": "laptop|headphones",
        "get_order": "ORD-",
        "cancel_order": "cancel",
        "lookup_customer": "account",
    }
    plan = [(name, "", "") for name, pattern in wants.items() if re.search(pattern, goal)]
    if verifies and "laptop" not in goal:
        plan[:0] = [
            ("send_verification_code", "@", "What is your email?"),
            ("verify_customer", r"\d{6}", "Please give me the verification code."),
        ]
    name, needs, question = next(
        (each for each in plan if each[0] not in called), (None, "", "Done. Anything else?")
    )
    reply = chat.completion(question, tool=bool(name and re.search(needs, heard)))
    for call in reply["choices"][0]["message"].get("tool_calls", ()):
        call.update(id=f"call_{len(called)}", function={"name": name, "arguments": "{}"})
    return whole(reply)


def turns_of(trial):
    return next(line for line in read_lines(trial["session"]) if line["type"] == "answer")["turns"]


def test_corpus_customer_service_passes_and_fails_without_verification(backend):
    backend.answer = desk_model
    agent = http_agent(backend, TOOL_LOOP, request_template={"chat": "{session_id}", "say": "{prompt}"})
    scenarios = [str(corpus("arksim/examples/customer-service/scenarios.json"))]
    done = run_suite(agent, golden_prompts=[], scenarios=scenarios)
    assert (done.returncode, list(done.outcomes.values())) == (0, ["passed"] * 7), done.stdout
    assert len(turns_of(done.trials["auth_cancel_order-baseline"])) == 3
    backend.answer = lambda seen: desk_model(seen, verifies=False)
    assert list(run().outcomes.values()).count("wrong") == 5


def test_matcher_agrees_with_arksims_table():
    for row in json.loads(corpus("arksim/match_table.json").read_text()):
        expected = [ExpectedCall.model_validate(each) for each in row["expected"]]
        calls = [ToolUse(each["name"], each.get("arguments", {})) for each in row["actual"]]
        assert {mode: calls_match(expected, calls, mode) for mode in row["matched"]} == row["matched"], row


@pytest.mark.parametrize(
    ("calls", "modes"),
    [
        ("ab", "strict unordered contains within"),
        ("ba", "unordered contains within"),
        ("aab", "contains within"),
        ("abc", "contains"),
        ("a", "within"),
    ],
)
def test_match_modes(calls, modes):
    expected, made = [ExpectedCall(name=name) for name in "ab"], [ToolUse(name, {}) for name in calls]
    assert [
        mode for mode in ("strict", "unordered", "contains", "within") if calls_match(expected, made, mode)
    ] == modes.split()


@pytest.mark.parametrize(
    ("given", "modes"),
    [({"x": 1}, "ignore partial exact"), ({"x": 1, "y": 2}, "ignore partial"), ({"x": "1"}, "ignore")],
)
def test_argument_modes(given, modes):
    call = ToolUse("a", given)
    assert [
        mode
        for mode in ("ignore", "partial", "exact")
        if ExpectedCall(name="a", arguments={"x": 1}, arg_match_mode=mode).fits(call)
    ] == modes.split()


def test_scripted_user_retries_crashes_and_empty_checks(backend):
    retrying = (
        "once = call\ndef call(path):\n    try: return once(path)\n    except OSError: return once(path)\n"
    )
    code = f"{retrying}assert 'boom' not in prompt\n{ASKS_FOR_NUMBER}"
    scenarios = [
        WHERE,
        {"id": "crash", "turns": ["Hello", "boom", "Never said"], "assertions": [LOOKS_UP]},
        {"id": "unchecked", "goal": "Chat."},
    ]
    done = run_suite(
        command_agent(backend, code),
        golden_prompts=[],
        scenarios=scenarios,
        tools=TOOLS,
        profiles=[profile("blip", {"fault": "reset", "when": {"first": 1}})],
    )
    assert done.outcomes == {
        "where-baseline": "passed",
        "where-under-blip": "passed",
        "crash-baseline": "crashed",
        "unchecked-baseline": "inconclusive",
    }
    assert [turn["user"] for turn in turns_of(done.trials["where-baseline"])] == [
        "Find my parcel.",
        "My order number is A-1001.",
    ]
    assert len(turns_of(done.trials["crash-baseline"])) == 2
    assert done.trials["where-under-blip"]["exchanges"] == 2
    assert "scripted 3, literal 1" in done.stdout


def test_a_model_plays_and_judges_and_a_replay_needs_none(backend):
    def play(seen):
        if "chat" not in seen.target:
            return whole({"status": "shipped"})
        asked = seen.json["messages"][0]["content"]
        if "Reply with JSON" in asked:
            return whole(
                chat.completion(
                    json.dumps({"answer": "yes" if "shipped" in asked else "no", "reason": "So it seems."})
                )
            )
        return whole(chat.completion(["Hi there", "It is A-1001", "###STOP###"][asked.count('"user"')]))

    backend.answer = play
    suite = {
        "golden_prompts": [],
        "tools": TOOLS,
        "scenarios": [WHERE, {"id": "vague", "goal": "Get help.", "max_turns": 1}],
    }
    agent = command_agent(backend, ASKS_FOR_NUMBER)
    done = run_suite(
        agent,
        "--state-dir",
        "state",
        model={"name": "actor", "base_url": backend.http},
        profiles=[profile("down", {"fault": "server_error"})],
        **suite,
    )
    assert done.outcomes == {
        "where-baseline": "passed",
        "where-under-down": "crashed",
        "vague-baseline": "wrong",
    }
    assert done.trials["where-baseline"]["user"] == "model"
    assert "goal not met" in done.trials["vague-baseline"]["evidence"][0]
    backend.stop()
    text = Path("stormproxy.yaml").read_text()
    Path("stormproxy.yaml").write_text(re.sub(r"model:\n(  .*\n)+", "", text))
    again = run(done.trials["where-under-down"]["session"], command="replay")
    (trial,) = again.trials.values()
    assert (trial["outcome"], [turn["user"] for turn in turns_of(trial)]) == (
        "crashed",
        ["Hi there", "It is A-1001"],
    )


@pytest.mark.slow
def test_a_conversation_is_hunted(backend):
    agent = command_agent(backend, ASKS_FOR_NUMBER, timeout="20s")
    Path("stormproxy.yaml").write_text(json.dumps({"agent": agent, "scenarios": [WHERE], "tools": TOOLS}))
    done = run("--budget", 0, "--skip", "hang,stall", command="hunt")
    assert "crashed" in [finding["outcome"] for finding in done.results["findings"]]
    assert len(backend.seen) == 1


def test_a_blank_turn_and_a_write_that_was_only_asked_for_are_wrong(backend):
    backend.answer = lambda seen: whole(chat.completion(tool=True))
    code = "call('/v1/chat/completions', {'model': 'm', 'messages': []})\nprint('' if 'Hush' in prompt else 'Done!')"
    scenarios = [
        {"id": "blank", "turns": ["Hello", "Hush"], "invariants": [{"type": "output_not_empty"}]},
        {"id": "unsent", "turns": ["Hello"], "assertions": [LOOKS_UP]},
    ]
    tools = {"get_order": {"path": "/orders/*", "writes": True}}
    done = run_suite(command_agent(backend, code), golden_prompts=[], scenarios=scenarios, tools=tools)
    assert done.outcomes == {"blank-baseline": "wrong", "unsent-baseline": "wrong"}
