"""The calls of a trial, as places for a fault."""

import glob
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from stormproxy.core.text import excerpt
from stormproxy.faults import FAULTS
from stormproxy.faults.traits import Traits
from stormproxy.history import Call, History, ToolRequest
from stormproxy.session.records import ExchangeRecord

_MADE_UP = re.compile(r"[0-9a-fA-F-]{16,}|\d{10,}")


@dataclass(frozen=True)
class InjectionPoint:
    """The nth call of a kind. A rule for it still fits an agent that has since changed what it sends."""

    match: tuple[tuple[str, str], ...]
    number: int
    call: Call
    exchange: ExchangeRecord
    """The call's own or, for a local tool, the one that carries its result to the model."""
    history: History = field(repr=False)
    """The run that made the call."""

    @property
    def key(self) -> tuple[object, int]:
        return self.match, self.number

    @property
    def is_local(self) -> bool:
        return self.call.transport == "local"

    @property
    def label(self) -> str:
        model = self.exchange.model
        name = (
            f"{self.call.label} (local)" if self.is_local else f"model {model}" if model else self.call.label
        )
        return excerpt(name, 60) + (
            f" #{self.number}" if self.number > 1 or self.call.kind == "model" else ""
        )


@dataclass(frozen=True)
class PlannedFault:
    """A fault at one call: once, or from then on."""

    point: InjectionPoint
    fault: str
    parameters: dict[str, Any]
    persistent: bool = False
    alone: bool = False
    """It is tried neither persistently nor as one of a pair."""

    @property
    def traits(self) -> Traits:
        return FAULTS[self.fault].traits

    def rule(self) -> dict[str, Any]:
        when = {"skip": self.point.number - 1} if self.persistent else {"calls": [self.point.number]}
        return {"fault": self.fault, "with": self.parameters, "match": dict(self.point.match), "when": when}

    def __str__(self) -> str:
        usual = self.traits.hunt or {}
        own = ", ".join(f"{name}: {value}" for name, value in self.parameters.items() if name not in usual)
        fault = f"{self.fault} ({own})" if own and self.alone else self.fault
        return f"{fault} {'from' if self.persistent else 'at'} {self.point.label}"


def points_of(history: History) -> list[InjectionPoint]:
    points, counts = [], Counter[object]()
    counted: set[ToolRequest] = set()
    for call in history.calls:
        if call.exchange:
            counts[match := _match_for(call.exchange)] += 1
            points.append(InjectionPoint(match, counts[match], call, call.exchange, history))
        # A rule for a local tool counts every result of that name, whether or not the tool made traffic.
        if (request := call.request) and request.answered_in:
            match = (("backend", "llm"), ("tool", glob.escape(request.name)))
            counts[match] += request not in counted
            counted.add(request)
            points += (
                []
                if call.exchange
                else [InjectionPoint(match, counts[match], call, request.answered_in, history)]
            )
    return points


def delivered_faults(history: History) -> list[PlannedFault]:
    """One for each fault that was delivered, in place of the rules that fired by chance."""
    return [
        PlannedFault(point, fault.fault, fault.params)
        for point in points_of(history)
        for fault in point.call.faults
        if bool(fault.target) == point.is_local and fault in point.exchange.faults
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
