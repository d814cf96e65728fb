"""A shop's support agent, which can look an order up and refund it."""

import json
import os
import time
import uuid
from typing import Any

import httpx
from openai import OpenAI

model = OpenAI()
shop = httpx.Client(base_url=os.environ["SHOP_URL"], timeout=30)


def get_order(order_id: str) -> Any:
    """Look an order up."""
    return shop.get(f"/orders/{order_id}").json()


def refund_order(order_id: str) -> Any:
    """Refund an order in full."""
    headers = {"Idempotency-Key": str(uuid.uuid4())}
    for attempt in range(3):
        try:
            shop.post("/refunds", json={"order_id": order_id}, headers=headers).raise_for_status()
            return {"refunded": True}
        except httpx.HTTPError:
            time.sleep(0.2 * 2**attempt)
    return {"error": "The shop did not confirm the refund."}


TOOLS = {"get_order": get_order, "refund_order": refund_order}
ONE_ORDER = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
SCHEMAS: list[Any] = [
    {"type": "function", "function": {"name": name, "description": tool.__doc__, "parameters": ONE_ORDER}}
    for name, tool in TOOLS.items()
]


def answer(prompt: str) -> str:
    messages: list[Any] = [
        {"role": "system", "content": "You are a shop's support agent. Look an order up before you act."},
        {"role": "user", "content": prompt},
    ]
    for _ in range(8):
        completion = model.chat.completions.create(model="stand-in", messages=messages, tools=SCHEMAS)
        reply: Any = completion.choices[0].message
        if not reply.tool_calls:
            return str(reply.content)
        messages.append(reply)
        for call in reply.tool_calls:
            result = TOOLS[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
    return "I am sorry, I could not finish that."
