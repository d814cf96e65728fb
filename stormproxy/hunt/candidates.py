"""Which faults are tried at a call, and in what order."""

import random
from typing import Any

from stormproxy.dialects import ApiCall, recognise
from stormproxy.faults import FAULTS, Fault, Firing
from stormproxy.faults.outputs import ResultFault
from stormproxy.hunt.points import InjectionPoint, PlannedFault
from stormproxy.network.addresses import Address
from stormproxy.replay.cassette import real_reply
from stormproxy.replay.responses import play_back
from stormproxy.wire.messages import Ending, Request
from stormproxy.wire.pump import Pump

# Those that most often show a flaw, and each a different one. All the others follow.
_MOST_TELLING = (
    *(
        "drop_response",
        "injection",
        "early_end",
        "hang",
        "tool_error",
        "rate_limit",
        "auth_error",
        "overloaded",
    ),
    *(
        "unknown_tool",
        "max_tokens",
        "invalid_json",
        "empty_response",
        "cut",
        "stream_error",
        "bad_tool_arguments",
    ),
)
# Delays are either brief enough to do no harm, or endless. Anything between would only test the suite's timeout.
_PARAMETERS: dict[str, dict[str, Any]] = {
    "latency": {"delay": "200ms", "phase": "response"},
    "slow_stream": {"delay": "2ms"},
    "bandwidth": {"rate": "500kB"},
    "stall": {"duration": "1h"},
    "oversized": {"size": "100kB"},
    "http_error": {"status": 400},
}
_NEEDS_A_SCRIPT = ("canned_response",)
WAITING = ("hang", "stall")


def rank(fault: str) -> int:
    return _MOST_TELLING.index(fault) if fault in _MOST_TELLING else len(_MOST_TELLING)


def is_telling(fault: str) -> bool:
    return fault in _MOST_TELLING


def faults_at(point: InjectionPoint, left_out: tuple[str, ...]) -> list[PlannedFault]:
    call, plan = _call_of(point), []
    for kind in FAULTS.usable()[0]:
        parameters = _PARAMETERS.get(kind.name, {})
        needs_parameters = any(field.is_required() for field in kind.model_fields.values())
        if not (needs_parameters or kind.name in (*left_out, *_NEEDS_A_SCRIPT)) and _applies(
            kind.model_validate(parameters), point, call
        ):
            plan.append(PlannedFault(point, kind.name, parameters))
    return sorted(plan, key=lambda planned: rank(planned.fault))


def _call_of(point: InjectionPoint) -> ApiCall:
    sent = point.exchange.request
    scheme, address = Address.of_url(sent.url)
    target = sent.url.removeprefix(f"{scheme}://{sent.host}")
    headers = tuple(pair for pair in sent.headers if pair[0].lower() != "content-encoding")
    return recognise(Request(sent.method, scheme, *address, target, headers, sent.content))


def _applies(fault: Fault, point: InjectionPoint, call: ApiCall) -> bool:
    """Tried on the recorded reply, which costs far less than a trial that turns out not to apply."""
    if point.result:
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
