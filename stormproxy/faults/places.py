"""Finds a place in a model's stream by its structure, since a count of events means something else in each reply."""

from stormproxy.dialects import Dialect
from stormproxy.dialects.framing import Event
from stormproxy.dialects.reply import Reply
from stormproxy.faults.incoming import Incoming

PLACES = {
    "text": "in the text",
    "tool_call": "in a tool call's arguments",
    "finish": "just before the finish",
}
EVERY_PLACE = tuple({"at": place} for place in PLACES)

# To find the middle of a text or a call, at most this many events are held back.
_LOOKAHEAD = 48


def begins(place: str, event: Event, dialect: Dialect) -> bool:
    """Whether the part of the reply that holds the place starts with this event."""
    part = dialect.read([event])
    return bool({"text": part.text, "tool_call": part.tool_calls}.get(place))


async def events_to_middle(place: str, incoming: Incoming, dialect: Dialect) -> int | None:
    """How many of the next events lead to the middle of the part that they begin. None if it comes in one piece."""
    events: list[Event] = []
    while len(events) < _LOOKAHEAD and (event := await incoming.peek(len(events))):
        events.append(event)
        if dialect.may_finish(event):
            break
    *starts, whole = (_part(place, dialect.read(events[: size + 1])) for size in range(len(events)))
    unfinished = [size for size, start in enumerate(starts, 1) if start != whole]
    # A call that has only been announced is the last resort, because none of its arguments has come.
    begun = [size for size in unfinished if starts[size - 1] and whole.startswith(starts[size - 1])]
    sizes = begun or unfinished
    return sizes[len(sizes) // 2] if sizes else None


def _part(place: str, reply: Reply) -> str:
    return reply.text if place == "text" else "".join(call.arguments for call in reply.tool_calls[:1])
