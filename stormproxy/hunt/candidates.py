"""Which faults are tried at a call, and in what order."""

import math
import random
from dataclasses import dataclass
from fnmatch import fnmatchcase

from stormproxy.dialects import ApiCall, recognise
from stormproxy.faults import FAULTS, Fault, Firing
from stormproxy.faults.outputs import ResultFault
from stormproxy.hunt.points import InjectionPoint, PlannedFault
from stormproxy.network.addresses import Address
from stormproxy.replay.cassette import real_reply
from stormproxy.replay.responses import play_back
from stormproxy.wire.messages import Ending, Request
from stormproxy.wire.pump import Pump


@dataclass(frozen=True)
class Aim:
    """What the user has narrowed a hunt to."""

    left_out: tuple[str, ...] = ()
    """The names of faults."""
    calls: tuple[str, ...] = ()
    """Parts of calls' names, or globs. With none, every call is hunted."""

    def covers(self, point: InjectionPoint) -> bool:
        request = point.call.request
        names = (point.label, point.call.name, request.name if request else "")
        return not self.calls or any(
            fnmatchcase(name.lower(), f"*{part.lower()}*") for part in self.calls for name in names
        )


def rank(fault: str) -> float:
    return FAULTS[fault].traits.rank or math.inf


def faults_at(point: InjectionPoint, left_out: tuple[str, ...]) -> list[PlannedFault]:
    call, planned = _call_of(point), []
    for kind in FAULTS.usable()[0]:
        parameters = kind.traits.hunt
        if parameters is None or kind.name in left_out:
            continue
        required = {name for name, field in kind.model_fields.items() if field.is_required()}
        if required <= parameters.keys() and _applies(kind.model_validate(dict(parameters)), point, call):
            planned.append(PlannedFault(point, kind.name, dict(parameters)))
    return sorted(planned, key=lambda each: rank(each.fault))


def _call_of(point: InjectionPoint) -> ApiCall:
    sent = point.exchange.request
    scheme, address = Address.of_url(sent.url)
    target = sent.url.removeprefix(f"{scheme}://{sent.host}")
    headers = tuple(pair for pair in sent.headers if pair[0].lower() != "content-encoding")
    return recognise(Request(sent.method, scheme, *address, target, headers, sent.content))


def _applies(fault: Fault, point: InjectionPoint, call: ApiCall) -> bool:
    """Tried on the recorded reply, which costs far less than a trial that turns out not to apply."""
    if point.is_local:
        return isinstance(fault, ResultFault)
    if fault.unfit(call):
        return False
    reply = real_reply(point.exchange)
    if reply is None or reply.end != "complete":
        return not fault.calls_backend
    shot = Firing(fault, "", call, random.Random(0))
    fault.arm(shot, 0)
    pump = Pump(fault.apply(shot, play_back(reply, call.request.method, paced=False)))
    while not (shot.effect or shot.declined or isinstance(pump.turn(), Ending)):
        pass
    return bool(shot.effect)
