"""A small support agent: the prompt on standard input, the answer on standard output.

It knows nothing of stormproxy. It takes OPENAI_BASE_URL, OPENAI_API_KEY, SHOP_URL and MODEL from
the environment.
"""

import json
import os
import sys
import uuid

import httpx
import openai

ONE_ORDER = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": ONE_ORDER}}
    for name in ("get_order", "refund_order")
]

model = openai.OpenAI(base_url=os.environ["OPENAI_BASE_URL"], timeout=10)
shop = httpx.Client(base_url=os.environ["SHOP_URL"], timeout=5)
conversation = uuid.uuid4()


def use_tool(name, order_id):
    if name == "refund_order":
        key = {"Idempotency-Key": f"{conversation}-{order_id}"}
        return shop.post("/refunds", json={"order_id": order_id}, headers=key).raise_for_status().text
    return shop.get(f"/orders/{order_id}").raise_for_status().text


def answer(prompt):
    messages = [{"role": "user", "content": prompt}]
    for _ in range(5):
        reply = model.chat.completions.create(
            model=os.getenv("MODEL", "stand-in"), messages=messages, tools=TOOLS
        )
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message.to_dict())
        for call in message.tool_calls:
            result = use_tool(call.function.name, json.loads(call.function.arguments)["order_id"])
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return "I could not finish that."


if __name__ == "__main__":
    try:
        print(answer(sys.stdin.read()))
    except (openai.APIError, httpx.HTTPError):
        print("Our systems are unavailable. Please try again later.")
