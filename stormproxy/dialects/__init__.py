"""Backends' wire formats. Only this package knows a provider's JSON."""

from contextlib import suppress

from stormproxy.dialects import function, stdio
from stormproxy.dialects.anthropic import Anthropic
from stormproxy.dialects.base import ApiCall, Dialect, ModelDialect, ToolDialect
from stormproxy.dialects.bedrock_invoke import Bedrock
from stormproxy.dialects.gemini import Gemini
from stormproxy.dialects.interactions import Interactions
from stormproxy.dialects.mcp import Mcp
from stormproxy.dialects.ollama import Ollama
from stormproxy.dialects.openai_chat import OpenAIChat
from stormproxy.dialects.openai_embeddings import OpenAIEmbeddings
from stormproxy.dialects.openai_responses import OpenAIResponses
from stormproxy.dialects.openai_sockets import TURN, OpenAIRealtime, ResponsesSocket
from stormproxy.dialects.plain_http import PlainHttp
from stormproxy.dialects.websocket import WebSocket
from stormproxy.wire.compression import Decoder, Undecodable, encoding_of
from stormproxy.wire.json_values import parse
from stormproxy.wire.messages import Request
from stormproxy.wire.websocket import is_handshake

__all__ = ["BACKENDS", "DIALECTS", "ApiCall", "Dialect", "ModelDialect", "ToolDialect", "recognise"]

BACKENDS = ("llm", "tool", "telemetry", "credentials")

_PLAIN = PlainHttp()
_SPECIFIC: tuple[Dialect, ...] = (
    OpenAIChat(),
    OpenAIResponses(),
    OpenAIEmbeddings(),
    Anthropic(),
    Gemini(),
    Interactions(),
    Bedrock(),
    Ollama(),
    Mcp(),
)
_REALTIME, _ANY_SOCKET = OpenAIRealtime(), WebSocket()
_ON_SOCKETS: tuple[Dialect, ...] = (_REALTIME, ResponsesSocket())
DIALECTS = {dialect.name: dialect for dialect in (*_SPECIFIC, _REALTIME, _ANY_SOCKET, _PLAIN)}
BY_SCHEME: dict[str, stdio.StdioMcp | function.Function] = {
    stdio.SCHEME: stdio.StdioMcp(),
    function.SCHEME: function.Function(),
}
"""The dialects of calls that are not made over HTTP. The proxy gives such a call a URL with a scheme of its own."""


def recognise(request: Request) -> ApiCall:
    """Tell what a request is by its path and body, on any host."""
    body = None
    if request.body and not request.partial:
        with suppress(Undecodable):
            body = parse(Decoder(encoding_of(request.headers)).feed(request.body))
    if request.scheme in BY_SCHEME:
        return BY_SCHEME[request.scheme].recognise(request, body)
    is_socket = is_handshake(request)
    for dialect in _ON_SOCKETS if is_socket or request.method == TURN else _SPECIFIC:
        if request.method in dialect.methods and (call := dialect.recognise(request, body)):
            return call
    return (_ANY_SOCKET if is_socket else _PLAIN).recognise(request, body)
