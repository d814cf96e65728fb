import pytest

from tests.support.offline import call_to, schedule

CHAT = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
RPC = {"jsonrpc": "2.0", "id": 1}


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        ("/openai/deployments/d/chat/completions?api-version=1", {}, "openai_chat llm d"),
        ("/openai/deployments/d/embeddings", {"input": "x"}, "openai_embeddings llm d"),
        ("/openai/responses", {"model": "m"}, "openai_responses llm m"),
        ("/gateway/v1/messages?beta=true", CHAT, "anthropic llm m"),
        ("/v1/publishers/anthropic/models/c:rawPredict", {"anthropic_version": "v"}, "anthropic llm c"),
        ("/v1beta/models/g:countTokens", {}, "gemini llm g"),
        ("/v1beta/interactions", {"model": "g", "input": "hi"}, "gemini_interactions llm g"),
        ("/v1beta1/projects/p/locations/l/interactions", {"agent": "a"}, "gemini_interactions llm a"),
        ("/v1/interactions", {"agent": "Kim", "input": "Called back."}, "http tool None"),
        ("/model/arn%3Aaws%2Fb/converse-stream", {}, "bedrock llm arn:aws/b"),
        ("/model/us.anthropic.c%3A0/invoke", {"anthropic_version": "v"}, "bedrock llm us.anthropic.c:0"),
        ("/model/c/count-tokens", {}, "bedrock llm c"),
        ("/api/generate", {"model": "o"}, "ollama llm o"),
        ("/anything", RPC | {"method": "tools/call"}, "mcp tool None"),
        ("/v1/completions", {"model": "m"}, "http llm None"),
        ("/surveys/7/responses", {"input": "yes"}, "http tool None"),
        ("/v1/messages", {"to": "+1555", "text": "hi"}, "http tool None"),
        ("/api/chat", {"message": "hi"}, "http tool None"),
        ("/rpc", RPC | {"method": "eth_call"}, "http tool None"),
        ("/rpc", RPC | {"method": "tasks/get", "params": {"taskId": "t"}}, "mcp tool None"),
        ("/rpc", RPC | {"method": "tasks/list", "params": {"cursor": "c"}}, "mcp tool None"),
        ("/a2a", RPC | {"method": "tasks/get", "params": {"id": "t"}}, "http tool None"),
        ("/a2a", RPC | {"method": "tasks/list", "params": {"contextId": "c"}}, "http tool None"),
        ("/payments/1/token", {"card": "x"}, "http tool None"),
        ("/v1/traces", b"\n\x01", "http telemetry None"),
        ("/runs/multipart", b"", "http telemetry None"),
        ("/api/42/envelope/", b"{}", "http telemetry None"),
        ("/tenant/oauth2/v2.0/token", b"", "http credentials None"),
        ("/login", b"grant_type=client_credentials", "http credentials None"),
    ],
)
def test_a_request_is_known_by_its_path_and_body(path, body, expected):
    call = call_to(path, body)
    assert f"{call.dialect.name} {call.backend} {call.model}" == expected


@pytest.mark.parametrize(
    ("match", "path", "fires"),
    [
        ({}, "/v1/traces", False),
        ({"backend": "tool"}, "/oauth/token", False),
        ({"host": "*", "method": "POST"}, "/v1/traces", False),
        ({"backend": "telemetry"}, "/v1/traces", True),
        ({"path": "/oauth/*"}, "/oauth/token", True),
    ],
)
def test_telemetry_and_credentials_are_faulted_only_by_name(match, path, fires):
    assert bool(schedule({"fault": "overloaded", "match": match}).fire(call_to(path), 0)) is fires
