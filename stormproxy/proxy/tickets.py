"""The state of an exchange that belongs to the proxy, and not to the exchange itself."""

from dataclasses import dataclass
from typing import Literal

from stormproxy.proxy.lanes import RuleScope
from stormproxy.proxy.late_requests import Sender
from stormproxy.rules.schedule import Schedule
from stormproxy.session.records import ExchangeRecord, FaultRecord


@dataclass
class Ticket:
    """What the interceptor knows of an exchange that is under way."""

    time: float
    scope: RuleScope
    schedule: Schedule
    sender: Sender | None
    is_replayed: bool = False
    source: Literal["recording", "proxy"] | None = None
    replayed_faults: tuple[FaultRecord, ...] = ()
    replayed_children: tuple[ExchangeRecord, ...] = ()
    edits: tuple[str, ...] = ()
    streaming: bool = False
    writes_before: int = 0
