"""Faults that let part of a response through before they take effect."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

from pydantic import NonNegativeInt

from stormproxy.dialects import ApiCall
from stormproxy.dialects.framing import Event
from stormproxy.faults.base import Fault, Firing, needs_bytes, needs_stream
from stormproxy.faults.incoming import Incoming
from stormproxy.wire.messages import Data, End, Steps

_DEFAULT_EVENTS = 3


@dataclass
class ResponseProgress:
    """How much of a response has been sent when the fault takes effect."""

    incoming: Incoming
    where: str
    sent: list[Event] = field(default_factory=list)
    unsent: bytes = b""
    """The rest of an unstreamed body."""

    async def resume(self) -> Steps:
        yield Data(self.unsent)
        async for step in self.incoming.rest():
            yield step


class MidwayFault(Fault):
    after_events: NonNegativeInt | None = None
    """Events to let through first. By default three, or fewer if the reply would finish by then."""

    streams_only: ClassVar[bool] = False
    needs_next_event: ClassVar[bool] = False
    """The fault removes or damages the next event, so it does not apply if the stream has none left."""

    @abstractmethod
    def strike(self, shot: Firing, progress: ResponseProgress) -> Steps: ...

    def unfit(self, call: ApiCall) -> str | None:
        return needs_stream(call) if self.streams_only else needs_bytes(call)

    async def apply(self, shot: Firing, backend: Steps) -> Steps:
        incoming = await Incoming.open(shot, backend)
        if incoming.obstacle:
            steps = incoming.untouched(incoming.obstacle)
        elif incoming.framing.streamed:
            steps = self._in_stream(shot, incoming)
        elif self.streams_only:
            steps = incoming.untouched("the reply is not streamed")
        elif isinstance(body := await incoming.whole(), str):
            steps = incoming.untouched(body)
        else:
            steps = self.in_body(shot, incoming, body)
        async for step in steps:
            yield step

    async def in_body(self, shot: Firing, incoming: Incoming, body: bytes) -> Steps:
        size = 0 if self.after_events == 0 else len(body) // 2
        yield incoming.head.reframed(len(body))
        yield Data(body[:size])
        progress = ResponseProgress(incoming, f"after {size} of {len(body)} bytes", unsent=body[size:])
        async for step in self.strike(shot, progress):
            yield step

    async def _in_stream(self, shot: Firing, incoming: Incoming) -> Steps:
        dialect = shot.call.dialect
        wanted = _DEFAULT_EVENTS if self.after_events is None else self.after_events
        sent: list[Event] = []
        yield incoming.head.reframed()
        while len(sent) < wanted and (event := await incoming.peek()):
            if self.after_events is None and dialect.may_finish(event):
                break
            await incoming.take()
            yield Data(event.raw)
            if not event.is_filler:
                sent.append(event)
        while self.needs_next_event and (event := await incoming.peek()) and event.is_filler:
            await incoming.take()
            yield Data(event.raw)

        too_late = (
            len(sent) < (self.after_events or 0)
            or any(dialect.is_last(event) for event in sent)
            or not isinstance(incoming.ending, End | None)
            or (self.needs_next_event and await incoming.peek() is None)
        )
        if too_late:
            shot.decline(f"the stream was over after {len(sent)} events")
            steps = incoming.rest()
        else:
            steps = self.strike(shot, ResponseProgress(incoming, f"after {len(sent)} events", sent))
        async for step in steps:
            yield step
