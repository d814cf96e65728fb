"""A stand-in for OpenAI's Chat Completions API. policy.py decides what it says."""

import json
import re
import secrets
import time

from aiohttp import web
from policy import next_turn

CHARACTERS_PER_TOKEN = 4


class Model:
    def __init__(self):
        self.tokens = []
        """What each call has cost, in order."""

    def routes(self):
        return [web.post("/v1/chat/completions", self.complete)]

    async def complete(self, request):
        asked = await request.json()
        if problem := rejection(asked["messages"]):
            error = {"message": problem, "type": "invalid_request_error", "param": "messages", "code": None}
            return web.json_response({"error": error}, status=400)

        text, wanted = next_turn(asked["messages"], bool(asked.get("tools")))
        calls = [
            {
                "id": f"call_{secrets.token_hex(12)}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for name, arguments in wanted
        ]
        message = {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {})
        finish = "tool_calls" if calls else "stop"
        read, written = size([asked["messages"], asked.get("tools")]), size(message)
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        self.tokens.append(read + written)

        head = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": asked["model"],
        }
        if not asked.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return web.json_response(
                head | {"object": "chat.completion", "choices": [choice], "usage": usage}
            )

        chunks = [
            {"choices": [{"index": 0, "delta": delta, "finish_reason": None if delta else finish}]}
            for delta in [*deltas(text, calls), {}]
        ]
        if (asked.get("stream_options") or {}).get("include_usage"):
            chunks.append({"choices": [], "usage": usage})
        head["object"] = "chat.completion.chunk"
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for event in self.events([head | chunk for chunk in chunks]):
            await response.write(f"data: {event}\n\n".encode())
        return response

    def events(self, chunks):
        return [*map(json.dumps, chunks), "[DONE]"]


def size(value):
    return len(json.dumps(value)) // CHARACTERS_PER_TOKEN


def deltas(text, calls):
    yield {"role": "assistant", "content": ""}
    for words in re.findall(r"(?:\S+\s*){1,3}", text):
        yield {"content": words}
    for index, call in enumerate(calls):
        yield {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
        for piece in re.findall(r".{1,12}", call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def rejection(messages):
    """Like the real API, it requires that each tool call is answered at once, and that each answer has a call."""
    unanswered, asked = set(), set()
    for message in messages:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in asked:
                return (
                    "A message with role 'tool' must be a response to a preceding message with 'tool_calls'."
                )
            unanswered.discard(message["tool_call_id"])
        elif unanswered:
            break
        else:
            asked = {call["id"] for call in message.get("tool_calls") or []}
            unanswered = set(asked)
    if unanswered:
        return (
            "An assistant message with 'tool_calls' must be followed by tool messages responding to each id."
        )
    return None
