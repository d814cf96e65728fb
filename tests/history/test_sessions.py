"""A recording is sorted into conversations, which need no answer."""

from types import SimpleNamespace

from stormproxy.history.sessions import histories_in
from stormproxy.session.records import AnswerRecord, PromptRecord
from tests.support.histories import TOOLS, exchanges, get, model, refund


def session(*steps, records=()):
    return SimpleNamespace(exchanges=exchanges(*steps), records=records)


def test_each_conversation_gets_its_own_calls_and_those_from_before_the_first():
    recorded = session(get("/config"), model(prompt="Task: one"), refund(), model(prompt="two"), get("/b"))
    found = histories_in(recorded, TOOLS, ["one", "on"])
    assert [(each.prompt, each.answer, [call.name for call in each.tool_calls]) for each in found] == [
        ("one", None, ["GET /config", "refund"]),
        ("two", None, ["GET /config", "GET /b"]),
    ]


def test_a_trials_session_gives_its_prompt_and_its_answer():
    answer = AnswerRecord(trial="t", text="Hello.", ended="answered", seconds=1)
    records = [PromptRecord(trial="t", text="Hi", golden="Hi"), answer]
    (found,) = histories_in(session(get("/a", trial="t"), records=records), {})
    assert (found.prompt, found.text) == ("Hi", "Hello.")


def test_the_longest_known_prompt_names_a_conversation():
    (found,) = histories_in(session(model(prompt="Task: cancel order 7")), {}, ["order 7", "cancel order 7"])
    assert (found.prompt, found.text, found.system_prompts) == ("cancel order 7", "", set())
