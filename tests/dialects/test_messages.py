import pytest

from stormproxy.dialects.messages import pieces_of

ARGUMENTS, AS_TEXT = {"id": 7}, '{"id":7}'
REQUESTS = {
    "openai_chat": {
        "messages": [
            {"role": "system", "content": "Help."},
            {"role": "user", "content": "Hi"},
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"function": {"name": "f", "arguments": AS_TEXT}}],
            },
            {"role": "tool", "content": "ok"},
        ]
    },
    "openai_responses": {
        "instructions": "Help.",
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
            {"type": "function_call", "name": "f", "arguments": AS_TEXT},
            {"type": "function_call_output", "output": "ok"},
        ],
    },
    "anthropic": {
        "system": [{"type": "text", "text": "Help."}],
        "messages": [
            {"role": "user", "content": "Hi"},
            {"role": "assistant", "content": [{"type": "tool_use", "name": "f", "input": ARGUMENTS}]},
            {
                "role": "user",
                "content": [{"type": "tool_result", "content": [{"type": "text", "text": "ok"}]}],
            },
        ],
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": "Help."}]},
        "contents": [
            {"role": "user", "parts": [{"text": "Hi"}]},
            {"role": "model", "parts": [{"functionCall": {"name": "f", "args": ARGUMENTS}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": "ok"}}]},
        ],
    },
    "bedrock": {
        "system": [{"text": "Help."}],
        "messages": [
            {"role": "user", "content": [{"text": "Hi"}]},
            {"role": "assistant", "content": [{"toolUse": {"name": "f", "input": ARGUMENTS}}]},
            {"role": "user", "content": [{"toolResult": {"content": [{"text": "ok"}]}}]},
        ],
    },
}


@pytest.mark.parametrize("provider", REQUESTS)
def test_each_providers_request_reads_the_same(provider):
    pieces = list(pieces_of(REQUESTS[provider]))
    expected = [("system", "Help."), ("user", "Hi"), ("tool_call", AS_TEXT), ("tool_result", "ok")]
    assert ([piece[:2] for piece in pieces], pieces[2].name) == (expected, "f")


def test_an_image_is_only_named():
    content = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]
    assert [each.text for each in pieces_of({"messages": [{"role": "user", "content": content}]})] == [
        "[image_url]"
    ]
