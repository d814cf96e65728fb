"""What another package needs to add a fault. docs/extending.md shows how. These names are public."""

from stormproxy.config.durations import Duration
from stormproxy.faults.base import Fault
from stormproxy.faults.base import Firing as Shot
from stormproxy.faults.traits import Impact, Traits
from stormproxy.wire.messages import Cut, Data, End, Head, Reset, Response, Steps

__all__ = [
    "Cut",
    "Data",
    "Duration",
    "End",
    "Fault",
    "Head",
    "Impact",
    "Reset",
    "Response",
    "Shot",
    "Steps",
    "Traits",
]
