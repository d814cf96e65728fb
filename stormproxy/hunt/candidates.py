"""Which faults are tried at a call, and in what order."""

import glob
import math
import random
import zlib
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from stormproxy.dialects import ApiCall, recognise
from stormproxy.dialects.framing import framing_for
from stormproxy.faults import FAULTS, Fault, Firing
from stormproxy.faults.midway import MidwayFault
from stormproxy.faults.outputs import ResultFault
from stormproxy.faults.traits import Impact
from stormproxy.hunt.points import InjectionPoint, PlannedFault
from stormproxy.hunt.relevance import stands_for_its_loop, written_fields
from stormproxy.network.addresses import Address
from stormproxy.replay.cassette import real_reply
from stormproxy.replay.responses import play_back
from stormproxy.wire.messages import Data, Ending, Head, Request, Step
from stormproxy.wire.pump import Pump


@dataclass(frozen=True)
class Aim:
    """What the user has narrowed a hunt to."""

    left_out: tuple[str, ...] = ()
    """The names of faults."""
    calls: tuple[str, ...] = ()
    """Parts of calls' names, or globs. With none, every call is hunted."""
    shard: tuple[int, int] | None = None
    """The part of each prompt's faults to try, and the number of parts."""

    def includes(self, planned: PlannedFault) -> bool:
        """Every shard must agree on this although each has a clean run of its own, so it rests on names alone."""
        index, count = self.shard or (1, 1)
        return self.covers(planned.point) and zlib.crc32(str(planned).encode()) % count == index - 1

    def covers(self, point: InjectionPoint) -> bool:
        request = point.call.request
        names = (point.label, point.call.name, request.name if request else "")
        return not self.calls or any(
            fnmatchcase(name.lower(), f"*{part.lower()}*") for part in self.calls for name in names
        )


def rank(fault: str) -> float:
    return FAULTS[fault].traits.rank or math.inf


def faults_at(point: InjectionPoint, left_out: tuple[str, ...]) -> list[PlannedFault]:
    call = _call_of(point)
    planned: list[PlannedFault] = []
    for kind in FAULTS.usable()[0]:
        parameters = kind.traits.hunt
        if parameters is None or kind.name in left_out:
            continue
        required = {name for name, field in kind.model_fields.items() if field.is_required()}
        if required <= parameters.keys():
            planned += _trials_of(kind, point, call)
    return sorted(planned, key=lambda each: rank(each.fault))


def _trials_of(kind: type[Fault], point: InjectionPoint, call: ApiCall) -> Iterator[PlannedFault]:
    """The fault with each set of parameters that gives the agent something of its own."""
    traits, seen = kind.traits, set()
    if traits.impact is Impact.LOOP and not stands_for_its_loop(point):
        return
    if traits.impact is Impact.LATE_EFFECT and not point.call.writes:
        return
    variants: list[Mapping[str, Any]] = [{}, *traits.variants]
    if traits.field_parameter:
        variants = [
            {traits.field_parameter: glob.escape(path)} if path else {} for path in written_fields(point)
        ]
    for variant in variants:
        parameters = {**(traits.hunt or {}), **variant}
        if (given := _try_out(kind.model_validate(parameters), point, call)) is None:
            continue
        if traits.variants and issubclass(kind, MidwayFault):
            if (extent := _extent(call, given, point)) in seen:
                continue
            seen.add(extent)
        yield PlannedFault(point, kind.name, parameters, alone=traits.alone or bool(variant))


def _extent(call: ApiCall, given: list[Step], point: InjectionPoint) -> Hashable:
    """Whether the agent gets none, some or all of the reply's text, and likewise of its tool calls."""
    headers = next((step.headers for step in given if isinstance(step, Head)), ())
    body = b"".join(step.content for step in given if isinstance(step, Data))
    part = call.dialect.read(framing_for(headers).split(body))
    whole = (point.exchange.upstream or point.exchange.response).reply
    arguments = [each.arguments for each in whole.tool_calls] if whole else []
    has_all_calls = [each.arguments for each in part.tool_calls] == arguments
    return bool(part.text), whole and part.text == whole.text, bool(part.tool_calls), has_all_calls


def _call_of(point: InjectionPoint) -> ApiCall:
    sent = point.exchange.request
    scheme, address = Address.of_url(sent.url)
    target = sent.url.removeprefix(f"{scheme}://{sent.host}")
    headers = tuple(pair for pair in sent.headers if pair[0].lower() != "content-encoding")
    return recognise(Request(sent.method, scheme, *address, target, headers, sent.content))


def _try_out(fault: Fault, point: InjectionPoint, call: ApiCall) -> list[Step] | None:
    """What the agent would get before the fault strikes, or None if it does not apply.

    It is tried on the recorded reply, which costs far less than a trial that turns out not to apply.
    """
    if point.is_local:
        return [] if isinstance(fault, ResultFault) else None
    if fault.unfit(call):
        return None
    reply = real_reply(point.exchange)
    if reply is None or reply.end != "complete":
        return None if fault.calls_backend else []
    shot = Firing(fault, "", call, random.Random(0))
    fault.arm(shot, 0)
    pump = Pump(fault.apply(shot, play_back(reply, call.request.method, paced=False)))
    given: list[Step] = []
    while not (shot.effect or shot.declined or isinstance(step := pump.turn(), Ending)):
        given += [step] if isinstance(step, Head | Data) else []
    return given if shot.effect else None
