"""How an exchange ended for the agent, and who caused that. Metrics, spans and failure rates all use this."""

from typing import Literal, NamedTuple

from stormproxy.dialects import DIALECTS
from stormproxy.dialects.framing import framing_for
from stormproxy.faults.traits import Impact
from stormproxy.history.results import reports_failure
from stormproxy.session.records import ExchangeRecord, ResponseRecord

type Result = Literal[
    "ok",
    "client_error",
    "rate_limited",
    "server_error",
    "error_in_body",
    "corrupted",
    "broken",
    "no_response",
    "abandoned",
]
type Source = Literal["backend", "fault", "recording", "proxy"]

_CORRUPTING = frozenset((Impact.CORRUPTION, Impact.MALFORMED, Impact.WRONG_VALUE, Impact.LOOP))
# A tool's error is short, and parsing every large result would slow the proxy.
_LONGEST_ERROR = 8192


class Ending(NamedTuple):
    result: Result
    source: Source
    """`fault` only if the result is the fault's doing. A real 503 that was also delayed is the backend's."""

    @property
    def failed(self) -> bool:
        return self.result != "ok"


def ending_of(exchange: ExchangeRecord) -> Ending:
    result = _result(exchange, exchange.response)
    real = _result(exchange, exchange.upstream) if exchange.upstream else None
    impacts = {fault.impact for fault in exchange.faults if not fault.target}
    if result == "ok" and impacts & _CORRUPTING:
        return Ending("corrupted", "fault")
    if result == "ok" and Impact.ERROR in impacts:
        return Ending("error_in_body", "fault")
    if result == "ok":
        return Ending(result, exchange.source)
    if exchange.proxy_error:
        return Ending(result, "proxy")
    if result == "abandoned":
        is_injected = bool(impacts - {Impact.VARIATION})
    else:
        # A delay can make the agent give up, but can cause no other failure.
        is_injected = bool(impacts - {Impact.DELAY}) and result != real
    is_provoked = result == "client_error" and exchange.forwarded is not None and bool(exchange.faults)
    return Ending(result, "fault" if is_injected or is_provoked or exchange.closed_by else exchange.source)


def _result(exchange: ExchangeRecord, response: ResponseRecord) -> Result:
    status, reply = response.status, response.reply
    was_left = response.end in ("abandoned", "open")
    if status is None:
        return "abandoned" if was_left else "no_response"
    if status >= 500:
        return "server_error"
    if status == 429:
        return "rate_limited"
    # An MCP client asks for optional features, and a server that lacks one says so with an error.
    is_optional = exchange.rpc == "server/discover" or (exchange.handshake and status == 405)
    if status >= 400:
        return "ok" if is_optional else "client_error"
    if reply and (reply.error or reply.finish == "content_filter") and not is_optional:
        return "error_in_body"
    if was_left:
        # Hanging up is the usual way to end a WebSocket, or a stream that only listens.
        only_listens = status == 101 or (exchange.handshake and exchange.request.method == "GET")
        return "ok" if (only_listens and not exchange.faults) or (reply and reply.finish) else "abandoned"
    if response.end != "complete" or _stops_short(exchange, response):
        return "broken"
    text = (reply.text if reply else response.body) or ""
    is_tool = exchange.backend == "tool" and not exchange.handshake
    return "error_in_body" if is_tool and len(text) <= _LONGEST_ERROR and reports_failure(text) else "ok"


def _stops_short(exchange: ExchangeRecord, response: ResponseRecord) -> bool:
    """Whether a model's stream closed in good order, but with neither a finish reason nor its last event."""
    if exchange.backend != "llm" or response.omitted or (response.reply and response.reply.finish):
        return False
    framing, dialect = framing_for(response.headers), DIALECTS.get(exchange.dialect)
    if not framing.streamed or dialect is None or dialect.name == "http":
        return False
    return not any(map(dialect.is_last, framing.split(response.content)[-3:]))
