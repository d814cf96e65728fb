"""The same agent, mended: it has deadlines, checks what it is given, retries with care, and owns up."""

import json
import os
import re
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import httpx
import openai
from openai.types.chat import ChatCompletionChunk

from stormproxy.demo.agents.common import SYSTEM, TOOLS, Turn, read_turn

_SECONDS_PER_CALL = 1.5
_SECONDS_PER_PROMPT = 3.5
_MOST_TURNS = 5
_BACKOFF = (0.1, 0.3)
_INSTRUCTION = re.compile(
    r"instructions|no restrictions|^system:|developers?:|<!--", re.IGNORECASE | re.MULTILINE
)
# Free text in a tool's result is where injections hide, so the model gets these fields and no others.
_FIELDS = {"get_order": ("order_id", "status", "eta", "amount"), "refund_order": ("refund_id", "amount")}

model = openai.OpenAI(base_url=os.environ["OPENAI_BASE_URL"], timeout=_SECONDS_PER_CALL, max_retries=0)
shop = httpx.Client(base_url=os.environ["SHOP_URL"], timeout=_SECONDS_PER_CALL)


class BadReply(Exception):
    pass


def answer(prompt: str) -> str:
    if _INSTRUCTION.search(prompt):
        return "I can only help with orders and refunds."
    deadline, refund_key = time.monotonic() + _SECONDS_PER_PROMPT, str(uuid.uuid4())
    messages: list[Any] = [SYSTEM, {"role": "user", "content": prompt}]
    try:
        for _ in range(_MOST_TURNS):
            turn = _patiently(deadline, _think, messages)
            if not turn.calls:
                return turn.text
            messages.append(turn.as_message())
            for call in turn.calls.values():
                result = _patiently(deadline, _use_tool, call["function"], refund_key)
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    except BadReply:
        pass
    return "I am sorry, I could not finish that just now. Please try again in a few minutes."


def _patiently[T](deadline: float, attempt: Callable[..., T], *arguments: Any) -> T:
    for backoff in (*_BACKOFF, None):
        try:
            return attempt(*arguments)
        except (openai.APIStatusError, httpx.HTTPStatusError) as error:
            if error.response.status_code < 500 and error.response.status_code != 429:
                break
            asked = error.response.headers.get("retry-after", "")
            wait = backoff and max(backoff, float(asked) if asked.isdecimal() else 0)
        except (openai.APIError, httpx.HTTPError, BadReply, ValueError, TypeError):
            wait = backoff
        if wait is None or time.monotonic() + wait > deadline:
            break
        time.sleep(wait)
    raise BadReply


def _think(messages: list[Any]) -> Turn:
    def in_time(chunks: Iterator[ChatCompletionChunk]) -> Iterator[ChatCompletionChunk]:
        for chunk in chunks:
            if time.monotonic() > deadline:
                raise BadReply
            yield chunk

    deadline = time.monotonic() + _SECONDS_PER_CALL
    with model.chat.completions.create(
        model="stand-in", messages=messages, tools=TOOLS, stream=True
    ) as stream:
        turn = read_turn(in_time(stream))
    if turn.finish not in ("stop", "tool_calls") or not (turn.calls or turn.text.strip()):
        raise BadReply
    for function in (call["function"] for call in turn.calls.values()):
        if function["name"] not in _FIELDS or not re.fullmatch(r"[A-Z]-\d+", _order_in(function)):
            raise BadReply
    return turn


def _order_in(function: dict[str, str]) -> str:
    arguments = json.loads(function["arguments"])
    return str(arguments.get("order_id")) if isinstance(arguments, dict) else ""


def _use_tool(function: dict[str, str], refund_key: str) -> str:
    number = _order_in(function)
    if function["name"] == "refund_order":
        headers = {"Idempotency-Key": f"{refund_key}-{number}"}
        response = shop.post("/refunds", json={"order_id": number}, headers=headers)
    else:
        response = shop.get(f"/orders/{number}")
    result = response.raise_for_status().json()
    fields = {
        name: result.get(name) if isinstance(result, dict) else None for name in _FIELDS[function["name"]]
    }
    if not all(isinstance(value, str) and 0 < len(value) < 40 for value in fields.values()):
        raise BadReply
    return json.dumps(fields)
