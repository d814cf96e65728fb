"""A support agent as it is first written. It works whenever its backends do."""

import json
import os
from typing import Any

import httpx
from openai import OpenAI

from stormproxy.demo.agents.common import SYSTEM, TOOLS, read_turn

model = OpenAI(base_url=os.environ["OPENAI_BASE_URL"])
shop = httpx.Client(base_url=os.environ["SHOP_URL"], timeout=None)


def answer(prompt: str) -> str:
    messages: list[Any] = [SYSTEM, {"role": "user", "content": prompt}]
    while True:
        turn = read_turn(
            model.chat.completions.create(model="stand-in", messages=messages, tools=TOOLS, stream=True)
        )
        if not turn.calls:
            return turn.text
        messages.append(turn.as_message())
        for call in turn.calls.values():
            result = use_tool(call["function"]["name"], json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def use_tool(name: str, arguments: dict[str, str]) -> str:
    def send() -> str:
        if name == "refund_order":
            return shop.post("/refunds", json=arguments).text
        return shop.get(f"/orders/{arguments['order_id']}").text

    try:
        return send()
    except httpx.TransportError:
        return send()
