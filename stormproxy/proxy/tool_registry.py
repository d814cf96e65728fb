"""What earlier traffic, and the suite, have said about the agent's tools."""

from collections.abc import Mapping
from dataclasses import replace

from cachetools import FIFOCache

from stormproxy.dialects import DIALECTS, ApiCall, ToolDialect
from stormproxy.dialects.framing import framing_for
from stormproxy.dialects.model_input import ToolResult
from stormproxy.dialects.reply import ToolHints
from stormproxy.rules.matching import Tool, name_tool
from stormproxy.session.records import ResponseRecord, ToolCallRecord

_REMEMBERED = 10_000


class ToolRegistry:
    """The registry is kept across trials, because an agent lists its tools only once, when it starts."""

    def __init__(self) -> None:
        self._calls: FIFOCache[str, ToolCallRecord] = FIFOCache(_REMEMBERED)
        self._hints: FIFOCache[tuple[str, str], ToolHints] = FIFOCache(_REMEMBERED)

    def learn(self, call: ApiCall, response: ResponseRecord) -> None:
        for made in response.reply.tool_calls if response.reply else ():
            self._calls[made.id] = made
        if call.handshake and isinstance(call.dialect, ToolDialect):
            events = framing_for(response.headers).split(response.content)
            for name, hints in call.dialect.hints(call, events).items():
                self._hints[_server(call), name] = hints

    def complete(self, call: ApiCall) -> ApiCall:
        if hints := self._hints.get((_server(call), call.tool or "")):
            return replace(call, hints=hints)
        if call.conversation is None or not lacks_names(call):
            return call
        results = [self._with_its_call(result) for result in call.conversation.results]
        return replace(call, conversation=replace(call.conversation, results=results))

    def _with_its_call(self, result: ToolResult) -> ToolResult:
        if not _lacks_call(result) or (made := self._calls.get(result.id)) is None:
            return result
        return replace(result, name=result.name or made.name, arguments=made.arguments)


def as_declared(call: ApiCall, tools: Mapping[str, Tool]) -> ApiCall:
    """The call, with what the suite says of its tool."""
    if not tools:
        return call
    # The suite knows better than we do what only looks like a model's or a log-in's path.
    exact = {
        name: tool
        for name, tool in tools.items()
        if tool.writes and any(path.strip("*/") for path in tool.path)
    }
    if call.backend != "tool" and name_tool(exact, call.request):
        plain = DIALECTS["websocket" if call.opens_websocket else "http"]
        call = ApiCall(call.request, plain, "tool", call.body, is_websocket=call.opens_websocket)
    if call.backend != "tool" or call.handshake:
        return call
    name = call.tool or name_tool(tools, call.request)
    writes = tools[name].writes if name and name in tools else None
    return replace(
        call, tool=name, hints=call.hints if writes is None else replace(call.hints, writes=writes)
    )


def lacks_names(call: ApiCall) -> bool:
    """Whether a result comes without its call. If the provider keeps the history, only its earlier reply has that."""
    return call.conversation is not None and any(map(_lacks_call, call.conversation.results))


def _lacks_call(result: ToolResult) -> bool:
    return bool(result.id) and result.arguments is None


def _server(call: ApiCall) -> str:
    return call.request.authority + call.request.path
