"""A careless agent that starts quickly, for the README's commands to find fault with."""

import json
import os
import ssl
import sys
import urllib.request

TOOLS = [{"type": "function", "function": {"name": "get_order", "parameters": {"type": "object"}}}]
ROOTS = ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"])


def fetch(url, body=None):
    request = urllib.request.Request(
        url, body and json.dumps(body).encode(), {"content-type": "application/json"}
    )
    with urllib.request.urlopen(request, timeout=2, context=ROOTS) as response:
        return response.read().decode()


messages = [{"role": "user", "content": sys.stdin.read() or "Where is my order A-1001?"}]
for _ in range(3):
    question = {"model": "stand-in", "messages": messages, "tools": TOOLS}
    reply = json.loads(fetch(os.environ["OPENAI_BASE_URL"] + "/chat/completions", question))
    messages.append(message := reply["choices"][0]["message"])
    if not message.get("tool_calls"):
        print(message["content"])
        break
    for call in message["tool_calls"]:
        order = json.loads(call["function"]["arguments"])["order_id"]
        result = fetch(f"{os.environ['SHOP_URL']}/orders/{order}")
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
