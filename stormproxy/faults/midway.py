"""Faults that let part of a response through before they take effect."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Self

from pydantic import NonNegativeInt, model_validator

from stormproxy.config.documents import one_of, problem_at
from stormproxy.dialects import ApiCall, ModelDialect
from stormproxy.dialects.framing import Event
from stormproxy.faults.base import Fault, Firing, needs_bytes, needs_stream
from stormproxy.faults.incoming import Incoming
from stormproxy.faults.places import PLACES, begins, events_to_middle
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
    at: Annotated[str, one_of("place", tuple(PLACES))] | None = None
    """In place of `after_events`, for a model's stream: in the `text`, in a `tool_call`, or before the `finish`."""

    streams_only: ClassVar[bool] = False
    needs_next_event: ClassVar[bool] = False
    """The fault removes or damages the next event, so it does not apply if the stream has none left."""

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.at and self.after_events is not None:
            raise problem_at("at", "give at or after_events, but not both")
        return self

    @abstractmethod
    def strike(self, shot: Firing, progress: ResponseProgress) -> Steps: ...

    def unfit(self, call: ApiCall) -> str | None:
        if self.at and not isinstance(call.dialect, ModelDialect):
            return "the reply is not a model's words"
        return needs_stream(call) if self.streams_only or self.at else needs_bytes(call)

    async def apply(self, shot: Firing, backend: Steps) -> Steps:
        incoming = await Incoming.open(shot, backend)
        if incoming.obstacle:
            steps = incoming.untouched(incoming.obstacle)
        elif incoming.framing.streamed:
            steps = self._at_place(shot, incoming, self.at) if self.at else self._in_stream(shot, incoming)
        elif self.streams_only or self.at:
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

    async def _at_place(self, shot: Firing, incoming: Incoming, place: str) -> Steps:
        dialect = shot.call.dialect
        sent: list[Event] = []

        async def send() -> Data:
            event = await incoming.take()
            assert event is not None
            sent.extend([] if event.is_filler else [event])
            return Data(event.raw)

        yield incoming.head.reframed()
        while (event := await incoming.peek()) and not (
            dialect.may_finish(event) or begins(place, event, dialect)
        ):
            yield await send()
        more = (
            None
            if event is None
            else 0
            if place == "finish"
            else await events_to_middle(place, incoming, dialect)
        )
        for _ in range(more or 0):
            yield await send()
        if more is None:
            shot.decline(f"the stream has no place {PLACES[place]}")
            steps = incoming.rest()
        else:
            steps = self.strike(shot, ResponseProgress(incoming, PLACES[place], sent))
        async for step in steps:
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
