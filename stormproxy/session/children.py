"""Separates the agent's own calls from the requests that its tools made while they ran."""

from collections.abc import Iterable

from stormproxy.session.records import ExchangeRecord

type Children = dict[tuple[str | None, int], tuple[ExchangeRecord, ...]]
"""The requests that each call caused, at any depth, by the call's trial and id."""


def without_children(exchanges: Iterable[ExchangeRecord]) -> tuple[list[ExchangeRecord], Children]:
    """A request whose parent is missing, as when it came after its trial had ended, counts as a call of its own."""
    exchanges = list(exchanges)
    parents = {(each.trial, each.id): each.parent for each in exchanges}
    calls: list[ExchangeRecord] = []
    children: Children = {}
    for exchange in exchanges:
        root = exchange.trial, exchange.id
        # A parent always has a lower id, so a damaged file cannot make this loop endless.
        while (parent := parents[root]) and parent < root[1] and (exchange.trial, parent) in parents:
            root = exchange.trial, parent
        if root[1] == exchange.id:
            calls.append(exchange)
        else:
            children[root] = (*children.get(root, ()), exchange)
    return calls, children
