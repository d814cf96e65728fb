import pytest
from pydantic import ValidationError

from stormproxy.dialects.framing import framing_for
from tests.support.chat import ARGUMENTS
from tests.support.offline import call_to, schedule, through
from tests.support.providers import FORMATS, TEXT, reply, request

# These providers send a tool call whole, in one event.
WHOLE_CALLS = ("gemini", "ollama")


def ended(dialect, place, *, tool=False, streamed=True):
    rule = {"fault": "early_end", "with": {"at": place}}
    return through(rule, call_to(*request(dialect, streamed)), reply(dialect, streamed, tool=tool))


@pytest.mark.parametrize("dialect", FORMATS)
def test_in_the_text(dialect):
    got = ended(dialect, "text").reply
    assert TEXT.startswith(got.text)
    assert (len(TEXT) / 4 < len(got.text) < 3 * len(TEXT) / 4, got.finish) == (True, None)


@pytest.mark.parametrize("dialect", FORMATS)
def test_in_a_tool_call(dialect):
    got = ended(dialect, "tool_call", tool=True)
    if dialect in WHOLE_CALLS:
        assert (got.delivered, got.body) == ([], b"".join(reply(dialect, True, tool=True).parts))
    else:
        (call,) = got.reply.tool_calls
        assert ARGUMENTS.startswith(call.arguments)
        assert (0 < len(call.arguments) < len(ARGUMENTS), got.reply.finish) == (True, None)


@pytest.mark.parametrize("dialect", FORMATS)
def test_just_before_the_finish(dialect):
    got = ended(dialect, "finish")
    rest = b"".join(reply(dialect, True).parts).removeprefix(got.body)
    call = got.shots[0].call
    assert (len(got.delivered), got.reply.finish) == (1, None)
    assert call.dialect.may_finish(framing_for(tuple(got.headers.items())).split(rest)[0])


@pytest.mark.parametrize(("place", "streamed"), [("tool_call", True), ("text", False)])
def test_a_reply_without_the_place_keeps_its_bytes(place, streamed):
    got = ended("openai_chat", place, streamed=streamed)
    assert (got.delivered, got.body) == ([], b"".join(reply("openai_chat", streamed).parts))


def test_a_place_and_a_count_exclude_each_other():
    with pytest.raises(ValidationError, match="not both"):
        schedule({"fault": "cut", "with": {"at": "text", "after_events": 2}})
