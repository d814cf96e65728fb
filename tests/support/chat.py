"""Chat Completions replies, written out."""

import json
import re

from tests.support.backend import stream, whole

TEXT = "Your order left the depot this morning and arrives on Tuesday."
USAGE = {"prompt_tokens": 9, "completion_tokens": 12, "total_tokens": 21}
QUESTION = {"model": "test-model", "messages": [{"role": "user", "content": "Where is my order?"}]}
ARGUMENTS = '{"order_id": "A-1001", "detail": true}'
_COMMON = {"id": "chatcmpl-1", "created": 1, "model": "test-model"}


def event(value, name=None):
    return (
        f"event: {name}\n" if name else ""
    ).encode() + f"data: {json.dumps(value, ensure_ascii=False)}\n\n".encode()


def chunk(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return event({**_COMMON, "object": "chat.completion.chunk", "choices": [choice]})


def words(text):
    return re.findall(r"\S+\s*", text)


def events(text=TEXT, tool=False):
    if tool:
        first = {
            "index": 0,
            "id": "call_1",
            "type": "function",
            "function": {"name": "get_order", "arguments": ""},
        }
        pieces = [{"index": 0, "function": {"arguments": piece}} for piece in re.findall(".{1,8}", ARGUMENTS)]
        deltas = [{"tool_calls": [piece]} for piece in (first, *pieces)]
    else:
        deltas = [{"content": word} for word in words(text)]
    return [
        chunk({"role": "assistant", "content": ""}),
        *map(chunk, deltas),
        chunk({}, "tool_calls" if tool else "stop"),
        event({**_COMMON, "object": "chat.completion.chunk", "choices": [], "usage": USAGE}),
        b"data: [DONE]\n\n",
    ]


def completion(text=TEXT, tool=False):
    message = {"role": "assistant", "content": None if tool else text}
    if tool:
        function = {"name": "get_order", "arguments": ARGUMENTS}
        message["tool_calls"] = [{"id": "call_1", "type": "function", "function": function}]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if tool else "stop"}
    return {**_COMMON, "object": "chat.completion", "choices": [choice], "usage": USAGE}


def model(seen, text=TEXT):
    tool = "tools" in seen.json
    return stream(events(text, tool)) if seen.json.get("stream") else whole(completion(text, tool))


def model_and_tool(seen):
    return (
        model(seen) if "/chat/completions" in seen.target else whole({"status": "shipped", "eta": "Tuesday"})
    )
