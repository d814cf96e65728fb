"""Marks the exchanges that write, for the proxy, which cannot infer that by itself."""

from collections.abc import Sequence

from stormproxy.history.conversation import History
from stormproxy.session.records import ExchangeRecord


def with_inferred_writes(exchanges: Sequence[ExchangeRecord]) -> list[ExchangeRecord]:
    """The exchanges of one run or several. What the suite or an MCP server has declared stays as it is."""
    runs: dict[str | None, list[ExchangeRecord]] = {}
    for exchange in exchanges:
        runs.setdefault(exchange.trial, []).append(exchange)
    writes = (call.exchange for run in runs.values() for call in History(tuple(run)).writes)
    routes = {(each.request.host, each.label) for each in writes if each and not each.opens_websocket}
    return [
        each.model_copy(update={"writes": True})
        if each.writes is None and (each.request.host, each.label) in routes
        else each
        for each in exchanges
    ]
