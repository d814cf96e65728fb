"""Agents on the OpenAI SDK's two WebSocket clients. Each returns the events that it got."""

import json

import openai

TOOL = {"type": "function", "name": "refund", "parameters": {"type": "object"}}
PROMPT = "Please refund order A-1001."


def client_for(url, key="dummy"):
    return openai.OpenAI(
        base_url=f"{url}/v1", websocket_base_url=f"{url.replace('http', 'ws', 1)}/v1", api_key=key
    )


def _turn(connection, events):
    """Returns the tool calls of the next response."""
    for event in connection:
        events.append(event)
        if event.type in ("response.done", "response.completed", "response.incomplete"):
            return [item for item in event.response.output if item.type == "function_call"]
        if event.type == "error":
            break
    return []


def _results(calls, tool):
    return [
        {"type": "function_call_output", "call_id": call.call_id, "output": tool(json.loads(call.arguments))}
        for call in calls
    ]


def realtime(client, prompt=PROMPT, tool=None):
    events = []
    with client.realtime.connect(model="gpt-realtime") as connection:
        connection.session.update(session={"type": "realtime", "tools": [TOOL] if tool else []})
        while connection.recv().type != "session.updated":
            pass
        items = [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": prompt}]}]
        while items:
            for item in items:
                connection.conversation.item.create(item=item)
            connection.response.create()
            items = _results(_turn(connection, events), tool)
    return events


def responses(client, prompt=PROMPT, tool=None):
    events, items, earlier = [], [{"role": "user", "content": prompt}], {}
    with client.responses.connect() as connection:
        while items:
            connection.response.create(model="gpt-test", input=items, tools=[TOOL] if tool else [], **earlier)
            if items := _results(_turn(connection, events), tool):
                earlier = {"previous_response_id": events[-1].response.id}
    return events


def said(events):
    return "".join(event.delta for event in events if event.type.endswith(("text.delta", "transcript.delta")))
