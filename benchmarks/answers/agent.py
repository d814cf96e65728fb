"""An ordinary tool-calling loop. Its tools run inside it, and return what the real tools once returned.

MODEL_URL is the model's address. RECORDINGS names a JSON file with `setups`, which holds the system prompt and the
names of the tools for each prompt, and `results`, which holds a tool's result for each id of a tool call.
"""

import json
import os
from pathlib import Path

import httpx

RECORDINGS = json.loads(Path(os.environ["RECORDINGS"]).read_bytes())
client = httpx.Client(base_url=os.environ["MODEL_URL"], timeout=30)


def answer(prompt):
    setup = RECORDINGS["setups"][prompt]
    tools = [
        {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}
        for name in setup["tools"]
    ]
    messages = [{"role": "system", "content": setup["system"]}] if setup["system"] else []
    messages.append({"role": "user", "content": prompt})
    while True:
        response = client.post(
            "/chat/completions", json={"model": "recorded", "messages": messages, "tools": tools}
        )
        message = response.raise_for_status().json()["choices"][0]["message"]
        if not message.get("tool_calls"):
            return message["content"]
        messages.append(message)
        for call in message["tool_calls"]:
            result = RECORDINGS["results"][call["id"]]
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
