"""What a clean run shows about where a fault is worth a trial."""

from stormproxy.dialects.model_input import offered_tools
from stormproxy.history import Call
from stormproxy.history.flows import carries, fields_of, holds
from stormproxy.hunt.points import InjectionPoint
from stormproxy.wire.json_values import parse

_MOST_FIELDS = 4


def written_fields(point: InjectionPoint) -> list[str]:
    """The paths of the fields in a tool's result whose values a later write carries, and the user did not give."""
    call, history = point.call, point.history
    writes = [write for write in history.writes if write.number > call.number]
    paths = (
        path
        for path, value in (fields_of(call.result) if writes and call.kind == "tool" else ())
        if any(carries(write, value) for write in writes)
        and not (holds(history.prompt, value) or carries(call, value))
    )
    return list(dict.fromkeys(paths))[:_MOST_FIELDS]


def stands_for_its_loop(point: InjectionPoint) -> bool:
    """Calls that offer the model the same tools are taken for one loop, whose limit one trial will show.

    The first is chosen if it leads to no write, and otherwise the last, so that the job is not left half done.
    """
    history, tools = point.history, _tools_of(point.call)
    asked = [
        (call.request.asked_in, call)
        for call in history.tool_calls
        if call.request and call.request.answered_in
    ]
    steps = [
        call
        for call in history.model_calls
        if any(exchange is call.exchange for exchange, _ in asked) and _tools_of(call) == tools
    ]
    if not steps:
        return False
    opens_with_write = any(call.writes for exchange, call in asked if exchange is steps[0].exchange)
    return point.call is steps[-1 if opens_with_write else 0]


def _tools_of(call: Call) -> set[str]:
    return set(offered_tools(parse(call.sent)))
