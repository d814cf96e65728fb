"""The GET stream. Its own exchange keeps only the events that belong to no call."""

from collections.abc import Callable

from stormproxy.dialects import recognise
from stormproxy.dialects.framing import Event
from stormproxy.dialects.framing.sse import ServerSentEvents
from stormproxy.dialects.mcp_sse import answered_id, as_stream, endpoint_in, may_be_part_of
from stormproxy.proxy.exchange import Action, Exchange
from stormproxy.proxy.relay import Relay
from stormproxy.proxy.sse.pieces import WholeEvents
from stormproxy.session.records import Ended
from stormproxy.wire.compression import Decoder, Oversized, Undecodable, encoding_of, is_known
from stormproxy.wire.messages import BODY_LIMIT, Cut, Data, End, Ending, Head, Reset, Step, media_type

_EVENT_STREAM = "text/event-stream"
_REPLY_HEAD = Head(200, (("content-type", _EVENT_STREAM),))


class SseStream(Relay):
    """Only its first event shows whether a stream is MCP's. Any other stream passes as it is from then on."""

    def __init__(self, inner: Exchange, identified: Callable[["SseStream", str | None], None]) -> None:
        """`identified` is called with the stream's endpoint, or with None if the stream is not MCP's."""
        super().__init__(inner)
        self.calls: dict[str, Relay] = {}
        """The calls that are under way, by their JSON-RPC ids."""
        self._identified = identified
        self._decoder = Decoder("")
        self._incoming: ServerSentEvents | None = None
        self._start: ServerSentEvents | None = None
        self._outgoing: WholeEvents | None = None

    def receive(self, step: Step) -> None:
        if isinstance(step, Head):
            self.feed(self._begin_reading(step))
        elif isinstance(step, Data):
            try:
                self._split(self._decoder.feed(step.content))
            except Undecodable as error:
                if isinstance(error, Oversized):
                    self.inner.proxy_error = f"stormproxy had to close an MCP stream, because {error}"
                self.feed(Cut())
        else:
            self._flush()
            self.feed(step)

    def pass_on(self, action: Action) -> None:
        if isinstance(action, Ending):
            self.write(self._outgoing.rest() if self._outgoing else [])
            self.close(action)
        elif isinstance(action, Data) and self._outgoing:
            self.write(self._outgoing.add(action.content))
        else:
            super().pass_on(action)
            if isinstance(action, Head) and _is_event_stream(action) and not encoding_of(action.headers):
                self._start = ServerSentEvents()
            elif isinstance(action, Data) and self._start:
                self._identify(self._start.feed(action.content))

    def write(self, pieces: list[bytes]) -> None:
        for piece in pieces:
            self.send(Data(piece))

    def close(self, ending: Ending, cause: Exchange | None = None) -> None:
        """End the stream, and with it every call that still waits for a reply. `cause` is the call that broke it."""
        if cause:
            for each in (self, *self.calls.values()):
                each.inner.blame(cause)
        self.send(ending)
        self.inner.abandon("complete" if isinstance(ending, End) else "cut")
        end: Ended = "reset" if isinstance(ending, Reset) else "cut"
        if self.inner.given.end in ("abandoned", "open"):
            end = self.inner.given.end
        for call in list(self.calls.values()):
            call.inner.abandon(end)

    def _begin_reading(self, head: Head) -> Head:
        encoding = encoding_of(head.headers)
        # Replies cannot be put into a compressed stream, so one that is expected to be MCP's is passed on decoded.
        if not _is_event_stream(head) or (encoding and not (self.call.handshake and is_known(encoding))):
            return head
        self._incoming, self._decoder = ServerSentEvents(), Decoder(encoding)
        return head.reframed() if encoding else head

    def _split(self, content: bytes) -> None:
        if self._incoming is None:
            self.feed(Data(content))
            return
        for event in self._incoming.feed(content):
            self._sort(event)
        is_another_kind = self.given.head is not None and not (self._start or self._outgoing)
        if is_another_kind or self._incoming.held > BODY_LIMIT:
            self._flush()
        if is_another_kind:
            self._incoming = None

    def _flush(self) -> None:
        for event in self._incoming.close() if self._incoming else ():
            self.feed(Data(event.raw))

    def _sort(self, event: Event) -> None:
        """Give the event to its call. A log line or a question names none, so it goes to the latest."""
        waiting = {name: call for name, call in self.calls.items() if _awaits_backend(call.inner)}
        answered = waiting.get(answered_id(event.data))
        likely = (call for call in reversed(waiting.values()) if may_be_part_of(event.data, call.call))
        if (owner := answered or next(likely, None)) is None:
            self.feed(Data(event.raw))
            return
        if owner.inner.received and owner.inner.received.head is None:
            owner.feed(_REPLY_HEAD)
        owner.feed(Data(event.raw))
        if answered:
            owner.feed(End())

    def _identify(self, events: list[Event]) -> None:
        first = next((event for event in events if not event.is_filler), None)
        if first is None and self._start and self._start.held <= BODY_LIMIT:
            return
        self._start = None
        endpoint = endpoint_in(first, self.call.request.url) if first else None
        if endpoint:
            self._outgoing, self.inner.call = WholeEvents(), as_stream(self.call)
        elif self.call.handshake:
            self.inner.call = recognise(self.call.request)
        self._identified(self, endpoint)


def _is_event_stream(head: Head) -> bool:
    return head.status == 200 and media_type(head.headers) == _EVENT_STREAM


def _awaits_backend(call: Exchange) -> bool:
    return call.dialled_at is not None and call.received is not None and call.received.end is None
