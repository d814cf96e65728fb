"""Edits a reply's JSON event by event, holding nothing back."""

from collections.abc import Callable

from stormproxy.dialects.framing import Event
from stormproxy.faults.base import Firing
from stormproxy.faults.incoming import Incoming
from stormproxy.wire.messages import Data, End, Steps
from stormproxy.wire.pump import play

type Edit = Callable[[Event], str | None]
"""An edit changes the event in place and describes the change, or returns None if it changed nothing."""


async def edit_events(shot: Firing, incoming: Incoming, edit: Edit, why_not: str) -> Steps:
    if incoming.obstacle:
        steps = incoming.untouched(incoming.obstacle)
    elif incoming.framing.streamed:
        steps = _in_stream(shot, incoming, edit, why_not)
    elif isinstance(body := await incoming.whole(), str):
        steps = incoming.untouched(body)
    elif effect := edit(event := incoming.framing.split(body)[0]):
        shot.strike(effect)
        steps = play(incoming.with_body(incoming.framing.render(event)))
    else:
        steps = incoming.untouched(why_not)
    async for step in steps:
        yield step


async def _in_stream(shot: Firing, incoming: Incoming, edit: Edit, why_not: str) -> Steps:
    dialect = shot.call.dialect
    yield incoming.head.reframed()
    while event := await incoming.take():
        was_hollow = dialect.is_hollow(event)
        if effect := edit(event):
            shot.strike(effect)
            if was_hollow or not dialect.is_hollow(event):
                yield Data(incoming.framing.render(event))
            continue
        # The fault is declined before the last event is sent, because the client may hang up once it has that.
        if not shot.effect and dialect.is_last(event):
            shot.decline(why_not)
        yield Data(event.raw)
    if not shot.effect:
        shot.decline(why_not)
    yield incoming.ending or End()
