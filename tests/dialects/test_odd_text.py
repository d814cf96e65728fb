"""Half of a surrogate pair is legal in JSON, and a model that is cut off within an emoji sends one."""

import json

import pytest

from stormproxy.dialects.reply import arguments_object
from tests.support.backend import Reply
from tests.support.offline import call_to, through
from tests.support.providers import request

ARGUMENTS = {"id": "A-1001", "note": "half of \ud83d", "more": "x" * 80}


@pytest.mark.parametrize("escaped", [False, True])
def test_whole_arguments_are_kept(escaped):
    assert arguments_object(json.dumps(ARGUMENTS, ensure_ascii=escaped)) == ARGUMENTS


@pytest.mark.parametrize("escaped", [False, True])
def test_cut_arguments_lose_only_the_half(escaped):
    text = json.dumps(
        {"half": "a \ud83d", "whole": "😀", "path": "C:\\ud83d", "cut": "here"}, ensure_ascii=escaped
    )

    assert arguments_object(text[:-4]) == {"half": "a \ufffd", "whole": "😀", "path": "C:\\ud83d"}


def test_a_tool_call_that_holds_one_can_be_truncated():
    part = {"functionCall": {"name": "find", "args": ARGUMENTS}}
    body = {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
    reply = Reply([json.dumps(body).encode()], 200, [("content-type", "application/json")])

    sent = through({"fault": "truncated_tool_call"}, call_to(*request("gemini", False, ())), reply)

    kept = json.loads(b"".join(sent.pieces))["candidates"][0]["content"]["parts"][0]["functionCall"]["args"]
    assert kept["id"] == "A-1001"
    assert "more" not in kept
