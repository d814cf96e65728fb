"""Stand-ins for a model and a shop, on one port. The shop is unreliable by itself, so no fault is needed.

python backends.py PORT
"""

import asyncio
import json
import random
import re
import secrets
import sys

from aiohttp import web

refunds = []


async def pause(longest):
    await asyncio.sleep(random.uniform(0.2, 1) * longest)


def next_message(messages):
    """Looks the order up, reads the policy, refunds the order if asked to, and reports what the tools said."""
    start = max(at for at, each in enumerate(messages) if each["role"] == "user")
    asked, results = (
        messages[start]["content"],
        [each["content"] for each in messages[start:] if each["role"] == "tool"],
    )
    if not (order := re.search(r"[A-Z]-\d+", asked)):
        return say("Hello! Which order can I help you with?")
    if any("error" in each for each in results):
        return say(f"I'm sorry, I could not do that for order {order[0]}. Please try again later.")
    if not results:
        return call(("get_order", {"order_id": order[0]}))
    found = json.loads(results[0])
    if "refund" not in asked:
        return say(f"Order {order[0]} has {found['status']}.")
    if len(results) == 1:
        return call(("get_return_policy", {"product": found["product"]}))
    if len(results) == 2:
        return call(("refund_order", {"order_id": order[0], "amount": found["total"]}))
    wordings = (
        "I have refunded ${:.2f} for order {}.",
        "Your refund of ${:.2f} for order {} has been issued.",
    )
    return say(random.choice(wordings).format(found["total"], order[0]))


def say(text):
    return {"role": "assistant", "content": text}


def call(*wanted):
    calls = [
        {
            "id": f"call_{secrets.token_hex(8)}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(given)},
        }
        for name, given in wanted
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}


async def complete(request):
    message = next_message((await request.json())["messages"])
    await pause(0.3)
    choice = {
        "index": 0,
        "message": message,
        "finish_reason": "tool_calls" if "tool_calls" in message else "stop",
    }
    return web.json_response({"id": secrets.token_hex(8), "object": "chat.completion", "choices": [choice]})


async def get_order(request):
    await pause(0.05)
    number = int((order := request.match_info["order"])[2:])
    product = f"SKU-{number * 7 % 40}"
    return web.json_response(
        {"id": order, "status": "shipped", "product": product, "total": 10.5 + number % 90}
    )


async def get_policy(_):
    await pause(0.05)
    return web.json_response({"returns": "within thirty days"})


async def refund(request):
    order = (await request.json())["order_id"]
    await pause(0.05)
    if order.endswith("3"):
        return web.json_response({"error": "The payment provider is down."}, status=503)
    if order.endswith("5"):
        return web.json_response({"error": "It is too late to return this."}, status=409)
    refunds.append(order)
    if order.endswith("7") and refunds.count(order) == 1:
        request.transport.abort()
    return web.json_response({"refund_id": f"R-{len(refunds)}", "order_id": order}, status=201)


async def list_refunds(_):
    return web.json_response(refunds)


app = web.Application()
app.add_routes(
    [
        web.post("/v1/chat/completions", complete),
        web.get("/orders/{order}", get_order),
        web.get("/policies/{product}", get_policy),
        web.post("/refunds", refund),
        web.get("/refunds", list_refunds),
    ]
)
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), shutdown_timeout=0.1)
