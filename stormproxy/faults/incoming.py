"""The backend's response, as a fault reads it: whole, or event by event."""

from collections import deque
from dataclasses import replace
from typing import Self

from stormproxy.dialects.framing import Event, framing_for
from stormproxy.faults.base import Firing
from stormproxy.wire.compression import Decoder, Oversized, Undecodable, encoding_of, is_known
from stormproxy.wire.messages import BODY_LIMIT, Cut, Data, End, Ending, Head, Step, Steps, has_body


class Incoming:
    """Reads the backend's response. Until the fault has sent anything, `untouched` can pass it on unchanged."""

    def __init__(self, shot: Firing, backend: Steps, first: Step) -> None:
        self._shot = shot
        self._backend = backend
        self._taken = [first]
        self._events: deque[Event] = deque()
        self.head = first if isinstance(first, Head) else Head(0)
        self.ending: Ending | None = first if isinstance(first, Ending) else None
        self.framing = framing_for(self.head.headers)
        self._encoding = encoding_of(self.head.headers)
        self._decoder = Decoder(self._encoding)

    @classmethod
    async def open(cls, shot: Firing, backend: Steps) -> Self:
        return cls(shot, backend, await anext(backend))

    @property
    def obstacle(self) -> str | None:
        """Why a fault cannot edit this response, or None if it can."""
        if not self.head.status:
            return "there was no response"
        if self.head.status == 101 and self.framing.streamed:
            return "the rule matched only the handshake" if self._shot.call.handshake else None
        if not 200 <= self.head.status < 300:
            return f"the response had status {self.head.status}"
        if not has_body(self._shot.call.request.method, self.head.status):
            return "the response has no body"
        if not is_known(self._encoding):
            return f"the content encoding '{self._encoding}' is not supported"
        return None

    async def untouched(self, reason: str) -> Steps:
        self._shot.decline(reason)
        for step in self._taken:
            yield step
        async for step in self._backend:
            yield step

    async def whole(self) -> bytes | str:
        """Returns the decoded body as bytes, or a string that says why it cannot be read."""
        chunks, size = [], 0
        while self.ending is None and size < BODY_LIMIT:
            step = await anext(self._backend)
            self._taken.append(step)
            if isinstance(step, Data):
                chunks.append(step.content)
                size += len(step.content)
            elif isinstance(step, Ending):
                self.ending = step
        if self.ending is None:
            return f"the body is larger than {BODY_LIMIT >> 20} MiB"
        if not isinstance(self.ending, End):
            return "the backend's own response broke off"
        try:
            return self._decoder.feed(b"".join(chunks)) or "the body is empty"
        except Undecodable as error:
            return str(error)

    def with_body(self, body: bytes) -> list[Step]:
        return [self.head.reframed(len(body)), Data(body), End()]

    async def peek(self, ahead: int = 0) -> Event | None:
        """The next event of a stream, or one so far ahead of it, left in place; None if the stream ends first."""
        while len(self._events) <= ahead and self.ending is None:
            step = await anext(self._backend)
            if isinstance(step, Data):
                self._absorb(step.content)
            elif isinstance(step, Ending):
                self.ending = step
                self._events += self.framing.close()
        return self._events[ahead] if len(self._events) > ahead else None

    async def take(self) -> Event | None:
        return self._events.popleft() if await self.peek() else None

    async def rest(self) -> Steps:
        """The remaining events as they arrive, and the ending."""
        while event := await self.take():
            yield Data(event.raw)
        yield self.ending or End()

    def _absorb(self, data: bytes) -> None:
        try:
            self._events += self.framing.feed(self._decoder.feed(data))
        except Oversized:
            raise  # The limit is ours and not the agent's, so the exchange must report an error of the proxy's.
        except Undecodable:
            self.ending = Cut()  # The agent's own decoder would have given up here too.
        if self.framing.held > BODY_LIMIT:
            self._events += [replace(event, payload=None) for event in self.framing.close()]
