"""Which faults have a meaning in which dialects, found by asking each fault."""

from dataclasses import replace

from stormproxy.dialects import BY_SCHEME, ApiCall, Dialect, ModelDialect, ToolDialect
from stormproxy.faults import Fault
from stormproxy.faults.outputs import ResultFault
from stormproxy.wire.messages import Request

_REQUEST = Request("POST", "https", "backend.example", 443, "/")


def applicability(fault: type[Fault], dialect: Dialect) -> str:
    """`yes`, `stream` for streamed replies only, `result` for a tool's result in the request, or nothing."""
    backend = "tool" if isinstance(dialect, ToolDialect) else "llm"
    scheme = next((scheme for scheme, own in BY_SCHEME.items() if own is dialect), _REQUEST.scheme)
    request = replace(_REQUEST, scheme=scheme)

    def fits(stream: bool) -> bool:
        return fault().unfit(ApiCall(request, dialect, backend, stream=stream)) is None

    if fits(stream=False):
        return "yes"
    if dialect.stream_type and fits(stream=True):
        return "stream"
    return "result" if issubclass(fault, ResultFault) and isinstance(dialect, ModelDialect) else ""
