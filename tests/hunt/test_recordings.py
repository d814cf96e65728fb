"""Which conversations of a recording a hunt takes, and how it gives their turns to the agent."""

import pytest

from stormproxy.cli.suite_choice import choose_suite
from stormproxy.hunt.recordings import recordings_in
from stormproxy.suites.suite import Suite
from tests.hunt.test_hunt import REFUNDS, hunt
from tests.support.histories import get, refund
from tests.support.proxy import stormproxy
from tests.support.suites import command_agent, write_suite
from tests.support.traffic import Wire


def chosen(wire, folder, *golden):
    agent = {"type": "command", "command": ["true"]}
    suite = Suite.model_validate({"agent": agent, "golden_prompts": golden or ["-none-"]})
    return recordings_in([wire.save(folder / "s.jsonl")], suite)


def test_one_clean_conversation_of_each_kind_is_taken_and_the_rest_is_counted(tmp_path):
    wire = Wire()
    wire.add(get("/settings"))
    wire.user("Refund A-0").fails()
    for order, status in (("A-1", 503), ("A-2", 200), ("A-3", 200)):
        user = (
            wire.user("Hi")
            .says(f"Hello {order}.")
            .writes(f"Refund {order}")
            .asks(("refund", {"order": order}))
        )
        user.calls(refund(order, status=status)).hears("ok").says("Refunded.")
    wire.user("Where is B-1?").asks(("find", {"id": "B-1"})).calls(get("/orders/B-1")).hears("sent").says(
        "Sent."
    )
    recordings, (note,) = chosen(wire, tmp_path)
    assert [each.turns for each in recordings] == [("Hi", "Refund A-2"), ("Where is B-1?",)]
    assert [call.name for call in recordings[0].history.tool_calls] == ["GET /settings", "refund"]
    assert note.startswith("Of 5 conversations, 3 were left out")


def test_a_golden_prompt_reveals_the_agents_template(tmp_path):
    wire = Wire()
    wire.user("Task: cancel order 7.").says("Sure?").writes("Task: yes.").says("Done.")
    ((recording,), notes) = chosen(wire, tmp_path, "order 7", "cancel order 7")
    assert (recording.turns, notes) == (("cancel order 7", "yes"), [])


def test_a_golden_prompt_is_not_found_in_a_part_of_a_word(tmp_path):
    wire = Wire()
    wire.user("Cancel order 77").says("Done.")
    assert chosen(wire, tmp_path, "Cancel order 7")[0][0].turns == ("Cancel order 77",)


def test_a_command_without_a_suite_is_given_the_recorded_words(here):
    wire = Wire()
    wire.user("Hello - where is A-1?").says("Sent.")
    suite, _ = choose_suite(None, ["true"], [], needs_prompts=False)
    assert recordings_in([wire.save(here / "s.jsonl")], suite)[0][0].turns == ("Hello - where is A-1?",)


def test_of_one_kind_the_conversation_that_repeats_itself_least_is_taken(tmp_path):
    wire = Wire()
    for job, polls in (("J-1", 5), ("J-2", 2)):
        user = wire.user(job)
        for _ in range(polls):
            user.asks(("poll", {"job": job})).calls(get(f"/jobs/{job}")).hears("running")
        user.says("Not yet.")
    assert [each.turns for each in chosen(wire, tmp_path)[0]] == [("J-2",)]


CHAT = """
    messages = []
    for turn in {turns}:
        messages.append({{"role": "user", "content": turn}})
        reply = call("/v1/chat/completions", {{"model": "m", "messages": messages}})
        messages.append(json.loads(reply)["choices"][0]["message"])
        if turn == "Refund it":
            try: call("/refunds", {{"order": "A-1"}})
            except OSError: call("/refunds", {{"order": "A-1"}})
    print("Done.")
"""


@pytest.mark.parametrize(
    ("turns", "status"),
    [
        ("prompt.splitlines()", 1),
        ('re.findall("(?:^|User: )(?!User)(.+)", prompt)', 1),
        ("prompt.split('|')", 0),
    ],
    ids=["a turn on each line", "a transcript", "neither"],
)
def test_a_write_in_a_later_turn_is_hunted_or_said_to_be_left_out(here, backend, turns, status):
    agent = command_agent(backend, "\n    import re" + CHAT.format(turns=turns))
    write_suite(agent, invariants=[], tools=REFUNDS)
    typed = {1: "Hello\nRefund it", 0: "Hello|Refund it"}[status]
    typed = "User: Hello\nUser: Refund it" if "User" in turns else typed
    stormproxy("--record", "s.jsonl", "--", *agent["command"], env=agent["env"], input=typed)
    backend.stop()
    aim = ["--at", "refund"] if status else ["--plan"]
    done = hunt("drop_response", more=("--from", "s.jsonl", "--offline", "--budget", 0, *aim))
    assert done.returncode == status, done.stdout
    assert [each["outcome"] for each in done.results["findings"]] == ["duplicate_write"] * status
    assert any("Only the first turn" in note for note in done.results["notes"]) == (not status)
