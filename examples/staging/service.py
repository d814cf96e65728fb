"""A support service for many users at once. It knows nothing of stormproxy, and its refund tool has two bugs.

python service.py PORT BACKENDS_URL [--trace]
"""

import json
import secrets
import sys
from collections import defaultdict

import httpx
import openai
from aiohttp import web

PORT, BACKENDS = int(sys.argv[1]), sys.argv[2]
TOOLS = [
    {"type": "function", "function": {"name": name}}
    for name in ("get_order", "get_return_policy", "refund_order")
]

model = openai.AsyncOpenAI(base_url=f"{BACKENDS}/v1", api_key="stand-in", timeout=20)
shop = httpx.AsyncClient(base_url=BACKENDS, timeout=20)
histories = defaultdict(lambda: [{"role": "system", "content": "You help the customers of a shop."}])


async def get_order(headers, order_id):
    return (await shop.get(f"/orders/{order_id}", headers=headers)).raise_for_status().text


async def get_return_policy(headers, product):
    return (await shop.get(f"/policies/{product}", headers=headers)).raise_for_status().text


async def refund_order(headers, **refund):
    try:
        reply = await shop.post("/refunds", json=refund, headers=headers)
    except httpx.TransportError:
        # The first bug: the refund may have been made, and this retry has no idempotency key.
        reply = await shop.post("/refunds", json=refund, headers=headers)
    # The second bug: only a refusal reaches the model, and an outage passes for success.
    return reply.text if reply.is_client_error else "OK"


async def run_tool(call, headers):
    tool = {each.__name__: each for each in (get_order, get_return_policy, refund_order)}[call.function.name]
    try:
        return await tool(headers, **json.loads(call.function.arguments))
    except httpx.HTTPError as error:
        return json.dumps({"error": type(error).__name__})


async def answer(messages, headers):
    for _ in range(10):
        reply = await model.chat.completions.create(
            model="stand-in", messages=messages, tools=TOOLS, extra_headers=headers
        )
        message = reply.choices[0].message
        messages.append(message.model_dump(exclude_none=True))
        if not message.tool_calls:
            return message.content
        for call in message.tool_calls:
            messages.append(
                {"role": "tool", "tool_call_id": call.id, "content": await run_tool(call, headers)}
            )
    return "Sorry, I could not finish that."


async def chat(request):
    asked = await request.json()
    headers = {"x-conversation-id": asked["conversation"]}
    if "--trace" in sys.argv:
        # As under OpenTelemetry, each message from a user starts a trace.
        headers["traceparent"] = f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-01"
    messages = histories[asked["conversation"]]
    messages.append({"role": "user", "content": asked["text"]})
    try:
        return web.json_response({"text": await answer(messages, headers)})
    except openai.OpenAIError:
        return web.json_response({"text": "Sorry, we are having trouble. Please try again later."})


app = web.Application()
app.add_routes([web.post("/chat", chat)])
web.run_app(app, host="127.0.0.1", port=PORT, shutdown_timeout=0.1)
