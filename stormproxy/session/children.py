"""Separates the agent's own calls from the requests that its tools made while they ran."""

from collections.abc import Iterable
from typing import Protocol


class _Linked(Protocol):
    """An exchange, or a summary of one."""

    @property
    def id(self) -> int: ...
    @property
    def parent(self) -> int | None: ...
    @property
    def trial(self) -> str | None: ...


type Children[T] = dict[tuple[str | None, int], tuple[T, ...]]
"""The requests that each call caused, at any depth, by the call's trial and id."""


def without_children[T: _Linked](exchanges: Iterable[T]) -> tuple[list[T], Children[T]]:
    """A request whose parent is missing, as when it came after its trial had ended, counts as a call of its own."""
    exchanges = list(exchanges)
    if not any(each.parent for each in exchanges):
        return exchanges, {}
    parents = {(each.trial, each.id): each.parent for each in exchanges}
    calls: list[T] = []
    children: Children[T] = {}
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
