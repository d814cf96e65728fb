"""Describes an exchange in OpenTelemetry's conventions for GenAI, MCP and HTTP."""

from fnmatch import fnmatchcase
from typing import Any

from stormproxy.dialects.framing import framing_for
from stormproxy.history.endings import Ending
from stormproxy.session.handshakes import mcp_version_of
from stormproxy.session.records import ExchangeRecord, FaultRecord, ReplyRecord
from stormproxy.wire.json_values import as_text, dig, parse

type Attributes = dict[str, Any]

_LONGEST_NAME = 1024
_LONGEST_BODY = 16_384
# These hosts speak another provider's dialect. Anywhere else, the dialect is the best guess.
_PROVIDER_AT = {
    "*.azure.com": "azure.ai.openai",
    "*aiplatform.googleapis.com": "gcp.vertex_ai",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "bedrock-*.amazonaws.com": "aws.bedrock",
    "api.anthropic.com": "anthropic",
    "api.cohere.*": "cohere",
    "api.deepseek.com": "deepseek",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral_ai",
    "api.openai.com": "openai",
    "api.perplexity.ai": "perplexity",
    "api.x.ai": "x_ai",
}
_PROVIDER_OF = {"gemini": "gcp.gemini", "bedrock": "aws.bedrock"}
_OPERATIONS = {"openai_embeddings": "embeddings", "gemini": "generate_content"}


def name_of(record: ExchangeRecord) -> str:
    if record.rpc:
        name = record.label
    elif operation := _operation(record):
        name = f"{operation} {record.model or record.tool or ''}".strip()
    else:
        # The path is left out, since ids in it would give each span a name of its own.
        name = f"{record.request.method} {record.request.hostname}"
    return _encodable(name, _LONGEST_NAME)


def attributes_of(record: ExchangeRecord, ending: Ending, *, with_bodies: bool) -> Attributes:
    found = {
        "gen_ai.operation.name": _operation(record),
        "gen_ai.tool.name": record.tool,
        **(_of_model(record) if record.backend == "llm" else {}),
        **(_of_mcp(record) if record.rpc else {}),
        **(_of_http(record) if record.is_http else {}),
        "error.type": _error_type(record, ending),
        "stormproxy.exchange.id": record.id,
        "stormproxy.trial": record.trial,
        "stormproxy.backend": record.backend,
        "stormproxy.result": ending.result,
        "stormproxy.source": ending.source,
        "stormproxy.faults": [fault.fault for fault in record.faults] or None,
    }
    return _cleaned(found, _LONGEST_NAME) | (_cleaned(_bodies(record), _LONGEST_BODY) if with_bodies else {})


def fault_attributes(fault: FaultRecord, *, with_bodies: bool) -> Attributes:
    found = {
        "stormproxy.fault.name": fault.fault,
        "stormproxy.fault.rule": fault.rule,
        "stormproxy.fault.impact": fault.impact and fault.impact.value,
        "stormproxy.fault.target": fault.target,
        # The effect may quote a value from the body.
        "stormproxy.fault.effect": fault.effect if with_bodies else None,
    }
    return _cleaned(found, _LONGEST_NAME)


def _operation(record: ExchangeRecord) -> str | None:
    # A request to a provider that no dialect reads, such as for its list of models, is plain HTTP.
    if record.backend == "llm" and record.dialect != "http":
        return _OPERATIONS.get(record.dialect, "chat")
    return "execute_tool" if record.tool else None


def _of_model(record: ExchangeRecord) -> Attributes:
    family = record.dialect.partition("_")[0]
    by_host = (name for glob, name in _PROVIDER_AT.items() if fnmatchcase(record.request.hostname, glob))
    given = record.response
    counted = (record.upstream or given).reply or ReplyRecord()
    return {
        "gen_ai.provider.name": next(
            by_host, _PROVIDER_OF.get(family, family) if _operation(record) else None
        ),
        "gen_ai.request.model": record.model,
        "gen_ai.usage.input_tokens": counted.input_tokens,
        "gen_ai.usage.output_tokens": counted.output_tokens,
        "gen_ai.response.finish_reasons": [given.reply.finish]
        if given.reply and given.reply.finish
        else None,
        "gen_ai.response.time_to_first_chunk": given.chunks[0][0] / 1000
        if given.first_token_ms and given.chunks
        else None,
    }


def _of_mcp(record: ExchangeRecord) -> Attributes:
    request_id = dig(parse(record.request.content), "id")
    return {
        "mcp.method.name": record.rpc,
        "mcp.protocol.version": mcp_version_of(record.request) or None,
        "jsonrpc.request.id": None if request_id is None else as_text(request_id),
        "rpc.response.status_code": _rpc_error_code(record),
        "network.transport": "tcp" if record.is_http else "pipe",
    }


def _of_http(record: ExchangeRecord) -> Attributes:
    request = record.request
    return {
        "http.request.method": request.method,
        "http.response.status_code": record.response.status,
        "server.address": request.hostname,
        "server.port": request.port or (443 if request.url.startswith(("https", "wss")) else 80),
        # A query holds a tool's arguments, as a body does.
        "url.full": request.url.partition("?")[0],
    }


def _error_type(record: ExchangeRecord, ending: Ending) -> str | None:
    if not ending.failed:
        return None
    if record.rpc and ending.result == "error_in_body":
        return _rpc_error_code(record) or "tool_error"
    status = record.response.status or 0
    return str(status) if status >= 400 else ending.result


def _rpc_error_code(record: ExchangeRecord) -> str | None:
    if not (record.response.reply and record.response.reply.error):
        return None
    events = framing_for(record.response.headers).split(record.response.content)
    codes = (dig(event.data, "error", "code") for event in events)
    return next((str(code) for code in codes if isinstance(code, int)), None)


def _bodies(record: ExchangeRecord) -> Attributes:
    """`input.value` and `output.value` are OpenInference's names, which take a body in any provider's format."""
    request, reply = record.request.content.decode(errors="replace"), record.response.reply or ReplyRecord()
    calls = "\n".join(f"{call.name}({call.arguments})" for call in reply.tool_calls)
    said = "\n".join(filter(None, (reply.text, calls, reply.error))) or record.response.body
    found = {"input.value": request or None, "output.value": said or None}
    if record.tool:
        arguments = as_text(dig(parse(request), "params", "arguments") or {}) if record.rpc else request
        found |= {"gen_ai.tool.call.arguments": arguments or None, "gen_ai.tool.call.result": said or None}
    return found


def _cleaned(attributes: Attributes, longest: int) -> Attributes:
    def clean(value: Any) -> Any:
        if isinstance(value, list):
            return [clean(item) for item in value]
        return _encodable(value, longest) if isinstance(value, str) else value

    return {name: clean(value) for name, value in attributes.items() if value is not None}


def _encodable(text: str, longest: int) -> str:
    """Protobuf refuses half of a surrogate pair, and the whole batch would be lost with it."""
    return text[:longest].encode(errors="replace").decode()
