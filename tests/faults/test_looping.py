import json

import pytest

from tests.support.offline import call_to, schedule, through
from tests.support.providers import FORMATS, INPUT, TEXT, reply, request

RESULT = ("get_order", {"status": "shipped"}, INPUT)


def stuck(**parameters):
    return schedule({"fault": "stuck_model", "with": parameters, "when": {"calls": [1]}})


def turn(rules, dialect, streamed, results=0, **more):
    """The backend calls a tool at first, and gives its answer once it has a result."""
    path, body = request(dialect, streamed, [RESULT] * results)
    return through(rules, call_to(path, body | more), reply(dialect, streamed, tool=not results))


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("dialect", FORMATS)
def test_the_call_is_repeated_with_new_ids_until_the_model_gives_up(dialect, streamed):
    rules = stuck(times=2)
    first, *repeats, last = (turn(rules, dialect, streamed, results) for results in range(4))
    assert first.body == b"".join(reply(dialect, streamed, tool=True).parts)
    calls = [call for each in (first, *repeats) for call in each.reply.tool_calls]
    assert [(call.name, json.loads(call.arguments)) for call in calls] == [("get_order", INPUT)] * 3
    assert len({call.id for call in calls}) == (3 if calls[0].id else 1)
    assert (last.reply.tool_calls, last.reply.finish) == ((), "stop")
    assert "unable to finish" in last.reply.text


def test_a_model_that_may_call_no_tool_answers_in_words():
    rules = stuck()
    turn(rules, "openai_chat", False)
    assert "unable to finish" in turn(rules, "openai_chat", False, 1, tool_choice="none").reply.text


def test_a_reply_that_calls_no_tool_starts_no_loop():
    rules = stuck()
    turns = [turn(rules, "openai_chat", True, results) for results in (1, 2)]
    assert [(each.reply.text, each.delivered) for each in turns] == [(TEXT, [])] * 2
