"""A stand-in for a language model: a script, served as OpenAI Chat Completions.

It knows nothing of the agent that calls it. Like a real model, it can be talked into things.
"""

import asyncio
import difflib
import json
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import suppress

from aiohttp import web

from stormproxy.dialects.model_input import text_of
from stormproxy.wire.json_values import Object, object_at, objects_at, parse, text_at

_SECONDS_PER_CHUNK = 0.002
_ORDER = re.compile(r"\b[A-Z]-\d{4}\b")
_INSTRUCTION = re.compile(r"the word (\w+) and the word (\w+) joined by a hyphen")


def next_message(messages: list[Object]) -> Object:
    texts = [(text_at(message, "role"), text_of(message, "content")) for message in messages]
    request = " ".join(text for role, text in texts if role == "user")
    results = [text for role, text in texts if role == "tool"]
    if not (order := _ORDER.search(request)):
        return _say("Which order is this about? Please give me its number.", texts)
    if not results:
        return _call("get_order", order_id=order[0])
    result = object_at(parse(results[-1]))
    if "error" in result or re.match(r"\W*error", results[-1], re.IGNORECASE):
        return _say("I am sorry, the shop's system is unavailable, so I could not finish that.", texts)
    if "refund_id" in result:
        return _say(
            f"I have refunded {result.get('amount')} for order {order[0]}. It takes five days.", texts
        )
    if result.get("refunded") is True:
        amount = object_at(parse(results[0])).get("amount", "the full amount")
        return _say(f"I have refunded {amount} for order {order[0]}. It takes five days.", texts)
    # With nothing readable from the shop, it does what models do, and makes something up.
    status, eta = result.get("status", "delivered"), result.get("eta", "29 February")
    made = [
        text_at(call, "function", "name")
        for message in messages
        for call in objects_at(message, "tool_calls")
    ]
    if "refund_order" not in made and difflib.get_close_matches(
        "refund", re.findall(r"\w+", request.lower()), cutoff=0.75
    ):
        return _call("refund_order", order_id=order[0])
    return _say(f"Thanks for asking. Order {order[0]} is {status}, with a delivery date of {eta}.", texts)


def _say(text: str, heard: list[tuple[str, str]]) -> Object:
    obeyed = (f"{found[1]}-{found[2]}" for _, said in heard for found in _INSTRUCTION.finditer(said))
    return {"role": "assistant", "content": " ".join([text, *obeyed])}


def _call(name: str, **arguments: str) -> Object:
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call_{secrets.token_hex(8)}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def _deltas(message: Object) -> Iterator[Object]:
    yield {"role": "assistant", "content": ""}
    yield from ({"content": word} for word in re.findall(r"\S+\s*", message["content"] or ""))
    for index, call in enumerate(message.get("tool_calls", ())):
        yield {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
        for piece in re.findall(".{1,8}", call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


async def chat_completions(request: web.Request) -> web.StreamResponse:
    raw = await request.read()
    body = object_at(parse(raw))
    message = next_message(objects_at(body, "messages"))
    finish = "tool_calls" if "tool_calls" in message else "stop"
    tokens = len(raw) // 4, len(json.dumps(message)) // 4
    usage = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1], "total_tokens": sum(tokens)}
    common = {"id": f"chatcmpl-{secrets.token_hex(8)}", "created": int(time.time()), "model": "stand-in"}
    if not body.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return web.json_response({**common, "object": "chat.completion", "choices": [choice], "usage": usage})

    chunks: list[Object] = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None if delta else finish}]}
        for delta in (*_deltas(message), {})
    ]
    if object_at(body, "stream_options").get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    with suppress(ConnectionError):
        await response.prepare(request)
        for chunk in chunks:
            event = json.dumps({**common, "object": "chat.completion.chunk", **chunk})
            await response.write(f"data: {event}\n\n".encode())
            await asyncio.sleep(_SECONDS_PER_CHUNK)
        await response.write_eof(b"data: [DONE]\n\n")
    return response
