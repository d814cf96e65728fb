"""A session served as it was recorded: in order, faults and all, and each exchange once."""

from collections.abc import Iterable

from stormproxy.redaction.markers import has_marker
from stormproxy.replay.index import Index, Ports, RecordedMatch
from stormproxy.replay.responses import Miss, Served, adapted
from stormproxy.session.children import without_children
from stormproxy.session.handshakes import mcp_version_of
from stormproxy.session.records import ExchangeRecord, RequestRecord, Volatility


class Recording:
    def __init__(
        self, exchanges: Iterable[ExchangeRecord], volatility: Volatility, index: Index | None = None
    ) -> None:
        self.index = index or Index(volatility)
        self.ports = Ports(self.index)
        self.size = 0
        self._carried = Index(volatility)
        """A file has one copy of a handshake for all the clients that made it, so these are never used up."""
        self._renamed: dict[str, str] = {}
        exchanges, self._children = without_children(exchanges)
        for exchange in exchanges:
            if exchange.source != "proxy":
                self.index.add(as_sent(exchange))
                self.size += 1
                if exchange.carried:
                    self._carried.add(as_sent(exchange))

    async def finish_indexing(self) -> None:
        """Does, between requests, any work that was put off so that the replay could start sooner."""

    def take(self, request: RequestRecord, *, keep: bool = False) -> Served | Miss:
        """Serve a request. `keep` leaves its recording unused, for the retry of a call that will be faulted."""
        if (found := self._find(request)) is None:
            return Miss(explain_miss(self.index, request))
        match, index = found
        exchange = match.entry.exchange
        self._renamed |= {change.old: change.new for change in match.changes if has_marker(change.old)}
        if index is self.index and not keep:
            self.index.retire(match.entry)
        if exchange.response.status == 101 and not exchange.opens_websocket:
            return Miss(f"recording #{exchange.id} changed protocol, and what followed was not recorded")
        if omitted := exchange.response.omitted or (exchange.opens_websocket and exchange.request.omitted):
            return Miss(f"recording #{exchange.id} is incomplete: {omitted}")
        response = adapted(exchange, exchange.response, request, match.changes)
        return Served(response, exchange.faults, self._children_of(exchange), exchange)

    def _children_of(self, exchange: ExchangeRecord) -> tuple[ExchangeRecord, ...]:
        return self._children.get((exchange.trial, exchange.id), ())

    def _find(self, request: RequestRecord) -> tuple[RecordedMatch, Index] | None:
        """The first match. For a handshake, the first in the client's own version of MCP, if there is one."""
        shape, first = self.index.shape_of(request), None
        for index in (self.index, self._carried):
            for match in index.matches(shape, self._renamed.items()):
                recorded = match.entry.exchange
                if not recorded.handshake or mcp_version_of(recorded.request) == mcp_version_of(request):
                    return match, index
                first = first or (match, index)
        return first


def as_sent(exchange: ExchangeRecord) -> ExchangeRecord:
    """We match on what the agent sent, because a replay does not repeat a fault's edit to the request."""
    return exchange.model_copy(update={"forwarded": None}) if exchange.forwarded else exchange


def explain_miss(index: Index, request: RequestRecord) -> str:
    if (nearest := index.nearest(index.shape_of(request))) is None:
        return "the session holds no exchanges"
    entry, found = nearest
    name = f"#{entry.exchange.id} ({entry.exchange.request.method} {entry.exchange.request.url})"
    if not found:
        return f"the nearest recording is {name}, but it is used up"
    more = "; and more" if len(found) > 3 else ""
    return f"the nearest recording is {name}, which differs at {'; '.join(map(str, found[:3]))}{more}"
