"""The calls of a trial, as places for a fault."""

import glob
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from stormproxy.checks.history import History
from stormproxy.core.text import excerpt
from stormproxy.faults import FAULTS
from stormproxy.faults.traits import Traits
from stormproxy.session.records import ExchangeRecord, ToolResultRecord

_MADE_UP = re.compile(r"[0-9a-fA-F-]{16,}|\d{10,}")


@dataclass(frozen=True)
class InjectionPoint:
    """The nth call of a kind. A rule for it still fits an agent that has since changed what it sends."""

    match: tuple[tuple[str, str], ...]
    number: int
    exchange: ExchangeRecord
    result: ToolResultRecord | None = None
    """For a local tool."""

    @property
    def key(self) -> tuple[object, int]:
        return self.match, self.number

    @property
    def kind(self) -> str:
        return "model" if self.exchange.backend == "llm" and not self.result else "tool"

    @property
    def label(self) -> str:
        exchange = self.exchange
        if self.result:
            name = f"{self.result.name} (local)"
        else:
            name = f"model {exchange.model}" if exchange.model else exchange.label
        return excerpt(name, 60) + (f" #{self.number}" if self.number > 1 or self.kind == "model" else "")


@dataclass(frozen=True)
class PlannedFault:
    """A fault at a site: once, or from then on."""

    point: InjectionPoint
    fault: str
    parameters: dict[str, Any]
    persistent: bool = False

    @property
    def traits(self) -> Traits:
        return FAULTS[self.fault].traits

    def rule(self) -> dict[str, Any]:
        when = {"skip": self.point.number - 1} if self.persistent else {"calls": [self.point.number]}
        return {"fault": self.fault, "with": self.parameters, "match": dict(self.point.match), "when": when}

    def __str__(self) -> str:
        return f"{self.fault} {'from' if self.persistent else 'at'} {self.point.label}"


def points_of(history: History) -> list[InjectionPoint]:
    points, counts, results_seen = [], Counter[object](), set()
    wire_since_model = False
    for exchange in history.exchanges:
        if exchange.backend not in ("llm", "tool") or exchange.handshake:
            continue
        for result in exchange.tool_results or ():
            local = (("backend", "llm"), ("tool", glob.escape(result.name)))
            if result.name and (identity := (result.id or exchange.request.body, result)) not in results_seen:
                results_seen.add(identity)
                counts[local] += 1
                points += [] if wire_since_model else [InjectionPoint(local, counts[local], exchange, result)]
        match = _match_for(exchange)
        counts[match] += 1
        points.append(InjectionPoint(match, counts[match], exchange))
        wire_since_model = exchange.backend == "tool"
    return points


def delivered_faults(history: History) -> list[PlannedFault]:
    """One for each fault that was delivered, in place of the rules that fired by chance."""
    return [
        PlannedFault(point, fault.fault, fault.params)
        for point in points_of(history)
        for fault in point.exchange.faults
        if bool(fault.target) == bool(point.result)
    ]


def _match_for(exchange: ExchangeRecord) -> tuple[tuple[str, str], ...]:
    request = exchange.request
    path = "/".join("*" if _MADE_UP.search(part) else glob.escape(part) for part in request.path.split("/"))
    host = re.sub(r"[\[\]]", "", request.host)
    match = {
        "backend": exchange.backend,
        "host": host,
        "method": exchange.rpc or request.method,
        "path": path,
    }
    named = {"model": exchange.model, "tool": exchange.rpc and exchange.tool}
    return tuple((match | {key: glob.escape(value) for key, value in named.items() if value}).items())
