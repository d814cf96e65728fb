"""A call: its request goes in a POST, and its reply is taken from the stream and put back there."""

import math

from stormproxy.dialects.framing import Event
from stormproxy.dialects.framing.sse import ServerSentEvents
from stormproxy.dialects.mcp_sse import ACCEPTED, NO_SESSION, request_id
from stormproxy.proxy.exchange import Action, Dial, Exchange
from stormproxy.proxy.relay import Relay
from stormproxy.proxy.sse.pieces import WholeEvents
from stormproxy.proxy.sse.stream import SseStream
from stormproxy.wire.messages import Cut, Data, End, Ending, Head, Reset, Step, Wait, media_type


class SseCall(Relay):
    """The relay is over once the POST has been answered, while the inner exchange lasts until the reply."""

    def __init__(self, inner: Exchange, stream: SseStream) -> None:
        super().__init__(inner)
        self._stream = stream
        self._id = request_id(inner.call.body)
        self._is_accepted = False
        self._answers_post = False
        """The response is an HTTP error or a page, which answers the POST and does not go on the stream."""
        self._events = WholeEvents()
        self._body: bytearray | None = None
        """The reply so far, if a fault made it as one JSON body and not as events."""
        stream.calls[self._id] = self

    def receive(self, step: Step) -> None:
        """The backend's acceptance goes straight to the agent. Any other answer to the POST is the call's response."""
        has_reply = self.inner.received is not None and self.inner.received.head is not None
        if not self._answers_post and (has_reply or (isinstance(step, Head) and 200 <= step.status < 300)):
            self._is_accepted = True
        if not self._is_accepted:
            self._answers_post = True
            self.feed(step)
            return
        self.send(step)
        if self._stream.is_over:
            self.inner.abandon("cut")

    def pass_on(self, action: Action) -> None:
        match action:
            case Wait():
                # Clients send one POST at a time, so a hang that held this one would hold their retries too.
                hangs = any(shot.pausing and shot.fault.traits.waits for shot in self.shots)
                if hangs or math.isinf(action.seconds):
                    self._accept()
            case Dial() if self.is_over:
                # A hang was withdrawn, but the connection that could carry the POST is gone.
                self.feed(Cut())
            case Dial():
                self.send(action)
            case Head():
                self._begin(action)
            case Data() if self._answers_post:
                self.send(action)
            case Data() if self._body is not None:
                self._body += action.content
            case Data():
                self._stream.write(self._events.add(action.content))
            case _:
                if self._stream.calls.get(self._id) is self:
                    del self._stream.calls[self._id]
                self._end(action)

    def _begin(self, head: Head) -> None:
        kind = media_type(head.headers)
        if self._answers_post or head.status != 200 or kind not in ("application/json", "text/event-stream"):
            self._answers_post = True
            self.send(head)
        else:
            self._body = bytearray() if kind == "application/json" else None
            self._accept()

    def _end(self, ending: Ending) -> None:
        given, is_ours = self.inner.given, self.inner.dialled_at is None
        if self._answers_post:
            self.send(ending)
            # A session lasts as long as its stream, so a server that has forgotten one has closed the other.
            if is_ours and given.head and given.head.status == NO_SESSION.status:
                self._stream.close(End(), self.inner)
        elif given.end in ("abandoned", "open"):
            if not self._is_accepted:
                self.send(ending)
        elif isinstance(ending, End) and self._body is not None:
            self._stream.write([ServerSentEvents().wrap(bytes(self._body), Event(name="message"))])
        elif (rest := self._events.rest()) or not (isinstance(ending, End) and self._has_replied()):
            if is_ours and isinstance(ending, Reset):
                self.send(ending)
            self._accept()
            self._stream.write(rest)
            self._stream.close(ending, self.inner)

    def _has_replied(self) -> bool:
        """A reply that is not valid JSON counts too, because a server that sends one keeps its stream open."""
        last = self._events.last
        return last is not None and (last.data is None or self.call.dialect.is_last(last))

    def _accept(self) -> None:
        """Answer the POST in the backend's place, unless the backend has it."""
        if self.inner.dialled_at is None and not self._is_accepted:
            self._is_accepted = True
            for step in ACCEPTED.steps():
                self.send(step)
