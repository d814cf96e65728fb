"""Which requests a rule is about."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, Field

from stormproxy.config.documents import ConfigModel, OneOrMany, choose, fold, one_of
from stormproxy.dialects import BACKENDS, BY_SCHEME, DIALECTS, ApiCall, ToolDialect
from stormproxy.dialects.model_input import ToolResult
from stormproxy.rules.fields import FieldGlobs, arguments_of, has_fields
from stormproxy.wire.messages import Request, header

_DIALECTS = {each.name: each for each in (*DIALECTS.values(), *BY_SCHEME.values())}


def _dialect(glob: str) -> str:
    return glob if _matches([glob], *_DIALECTS) else choose("dialect", glob, _DIALECTS)


def _host(glob: str) -> str:
    if "/" in glob:
        raise ValueError(
            "a host has no scheme or path; write it as api.example.com, and the path under 'path'"
        )
    return glob


def _path(glob: str) -> str:
    if not glob.startswith(("/", "*")):
        raise ValueError(f"a path starts with '/' or '*'; write '/{glob}' or '*{glob}'")
    if "?" in glob and "=" in glob:
        raise ValueError("a path is matched without its query; remove the part from '?' on")
    return glob


def _function(reference: str) -> str:
    module, _, name = (part.strip() for part in reference.partition(":"))
    if not (module and name) or ":" in name:
        raise ValueError("name the function as module:name, such as shop:issue_refund")
    return f"{module}:{name.removesuffix('()')}"


Globs = Annotated[tuple[str, ...], OneOrMany]
Paths = Annotated[tuple[Annotated[str, AfterValidator(_path)], ...], OneOrMany]
Hosts = Annotated[tuple[Annotated[str, AfterValidator(_host)], ...], OneOrMany]


def _matches(globs: Iterable[str], *names: str) -> bool:
    return any(fnmatchcase(name.lower(), glob.lower()) for glob in globs for name in names)


def covers_host(globs: Iterable[str], host: str, port: int) -> bool:
    return _matches(globs, host, f"{host}:{port}")


class Route(ConfigModel):
    host: Hosts = ()
    """Globs for the host, with or without its port."""
    path: Paths = ()
    """Globs for the path, without the query. `*` crosses `/`."""
    method: Globs = ()
    """HTTP methods, or MCP's, such as `tools/list`."""

    def covers(self, request: Request, rpc: str | None = None) -> bool:
        return (
            (not self.host or covers_host(self.host, request.host, request.port))
            and (not self.path or any(fnmatchcase(request.path, glob) for glob in self.path))
            and (not self.method or _matches(self.method, request.method, rpc or request.method))
        )


class Tool(Route):
    """Names the HTTP requests, or the Python function, that are one tool."""

    function: Annotated[str, AfterValidator(_function)] | None = None
    """`module:name` or `path/file.py:name`, to route that function through the proxy. A method is `Class.name`."""
    writes: bool | None = None
    """Whether the tool changes anything."""
    irreversible: bool | None = None
    """For triage: whether that cannot be undone."""
    idempotency_key: str | None = None
    """Where its requests carry their key: `header:NAME`, or the dotted path of a field in the body or query."""

    @property
    def has_route(self) -> bool:
        return bool(self.host or self.path or self.method)


def name_tool(tools: Mapping[str, Tool], request: Request) -> str | None:
    return next(
        (name for name, tool in tools.items() if tool.has_route and tool.covers(request)),
        None,
    )


class Match(Route):
    """Every key that is given must hold. A list holds if any of its items does."""

    backend: Annotated[tuple[Annotated[str, one_of("backend", BACKENDS)], ...], OneOrMany] = ()
    """The kind of traffic."""
    dialect: Annotated[tuple[Annotated[str, AfterValidator(_dialect)], ...], OneOrMany] = ()
    """Globs for the wire format."""
    url: Globs = ()
    """Globs for the whole URL, with or without its query."""
    model: Globs = ()
    """Globs for the model that is asked for."""
    tool: Globs = ()
    """Globs for the tool's name."""
    header: dict[Annotated[str, AfterValidator(fold)], Globs] = Field(default_factory=dict)
    """Request headers that must be there, with globs for their values."""
    stream: bool | None = None
    """Whether the request asks for a stream."""
    arguments: FieldGlobs = Field(default_factory=dict)
    """Arguments that a tool call must have, by their paths, with globs for their values."""
    body: FieldGlobs = Field(default_factory=dict)
    """Fields that the request's JSON body must have, by their paths, with globs for their values."""

    @property
    def is_about_tools(self) -> bool:
        return bool(self.tool or self.arguments)

    def may_be_meant_for(self, tool: str) -> bool:
        """Whether this might match the tool's calls, if they reached the proxy."""
        if self.tool:
            return _matches(self.tool, tool)
        is_tool_dialect = _matches(
            self.dialect, *(name for name, each in _DIALECTS.items() if isinstance(each, ToolDialect))
        )
        return "tool" in self.backend or is_tool_dialect or bool(self.arguments)

    def holds(self, call: ApiCall) -> bool:
        return self.describes(call) and self._asks_for(call)

    def describes(self, call: ApiCall) -> bool:
        """As `holds`, but a handshake, telemetry or a log-in need not be named."""
        if not self.is_about_tools:
            return self._holds_for_request(call)
        if call.backend != "tool":
            results = call.conversation.results if call.conversation and "llm" in self.backend else []
            return any(result.is_new and self.holds_for_result(call, result) for result in results)
        names = [call.tool] if call.tool else call.request.path.split("/")
        return (
            (not self.tool or _matches(self.tool, *names))
            and self._holds_for_request(call)
            and (not self.arguments or has_fields(self.arguments, *arguments_of(call)))
        )

    def holds_for_result(self, call: ApiCall, result: ToolResult) -> bool:
        return (
            (not self.tool or _matches(self.tool, result.name))
            and self._holds_for_request(call)
            and (not self.arguments or has_fields(self.arguments, result.parsed_arguments))
        )

    def _holds_for_request(self, call: ApiCall) -> bool:
        call = call.as_recorded or call
        return (
            (not self.backend or call.backend in self.backend)
            and (not self.dialect or _matches(self.dialect, call.dialect.name))
            and self.covers(call.request, call.rpc)
            and (not self.url or _matches(self.url, call.request.url, call.request.url.partition("?")[0]))
            and (not self.model or (call.model is not None and _matches(self.model, call.model)))
            and all(_has_header(call.request, *pair) for pair in self.header.items())
            and (self.stream is None or self.stream == _asks_for_stream(call))
            and has_fields(self.body, call.body)
        )

    def _asks_for(self, call: ApiCall) -> bool:
        """Handshakes, telemetry and log-ins match only a rule that names them, and not a general one."""
        # The stream of MCP's older transport has no JSON-RPC method, so a rule names it by its exact path.
        if call.handshake and call.is_websocket:
            return bool(self.method and (self.dialect or self.backend or self.host or self.path or self.url))
        if call.handshake and call.stream and any(not glob.endswith("*") for glob in self.path + self.url):
            return True
        if call.handshake:
            return _matches(self.method, call.rpc) if call.rpc else bool(self.method and self.dialect)
        if call.backend in ("telemetry", "credentials"):
            return bool(self.backend) or any(glob.strip("*/") for glob in self.host + self.path + self.url)
        return True


def _asks_for_stream(call: ApiCall) -> bool:
    if call.stream is None:
        return "text/event-stream" in header(call.request.headers, "accept")
    return call.stream


def _has_header(request: Request, name: str, globs: Iterable[str]) -> bool:
    return _matches(globs, *(value for key, value in request.headers if key.lower() == name))
