"""The messages of a WebSocket, from the wire to redacted records."""

import base64
import itertools
from collections import defaultdict, deque
from collections.abc import Iterable

from stormproxy.dialects.framing import Event
from stormproxy.dialects.framing.websocket import WebSocketMessages, message_in
from stormproxy.dialects.openai_sockets import is_audio
from stormproxy.redaction.redactor import Redactor
from stormproxy.redaction.spread import redact_across
from stormproxy.session.socket_records import SocketMessage
from stormproxy.wire.allowance import Allowance
from stormproxy.wire.json_values import text_at
from stormproxy.wire.messages import BODY_LIMIT
from stormproxy.wire.websocket import Kind, Message

START_KEPT = 64 * 1024
"""Only this much is kept of a body that exceeds BODY_LIMIT, since it can be neither replayed nor parsed."""
MOST_MESSAGES = 50_000
"""At most this many of one side's messages are held for a record, since each costs memory beyond its bytes."""
TOO_MANY = (
    f"one side sent more than {BODY_LIMIT >> 20} MiB or {MOST_MESSAGES:,} messages, "
    "or messages that expand too far; only the start is here"
)


class AgentMessages:
    """What an agent has sent on a WebSocket. Times are seconds from the request."""

    def __init__(self) -> None:
        self.kept: list[tuple[float, Message]] = []
        self.count = 0
        self.omitted: str | None = None
        self.unanswered: deque[Message] = deque()
        """The messages that a replay has yet to answer."""
        self.is_continued = False
        """The socket was already open when this exchange began."""
        self._size = 0
        self._allowance = Allowance()

    def add(self, message: Message, at: float) -> None:
        self.count += 1
        self._size += len(message.content) if message.fits(self._allowance) else BODY_LIMIT + 1
        if self._size <= BODY_LIMIT and self.count <= MOST_MESSAGES:
            self.kept.append((at, message))
        elif not self.omitted:
            # The record can no longer be replayed, so it keeps only enough to show how the socket began.
            sizes = itertools.accumulate(len(each.content) for _, each in self.kept)
            self.kept = [each for each, size in zip(self.kept, sizes, strict=True) if size <= START_KEPT]
            self.omitted = TOO_MANY


def events_in(chunks: Iterable[tuple[float, bytes]]) -> list[tuple[float, Event]]:
    """Each message of a captured response, with the time at which it was complete. Pings are left out."""
    framing, timed, at = WebSocketMessages(), [], 0.0
    for at, content in chunks:
        timed += [(at, event) for event in framing.feed(content)]
    timed += [(at, event) for event in framing.close()]
    return [(at, event) for at, event in timed if event.name != Kind.PING.name]


def record_replies(
    timed: list[tuple[float, Event]], redactor: Redactor, *, from_a_model: bool
) -> tuple[SocketMessage, ...]:
    """A model's events are edited in place, to remove a secret that is spread over several of them."""
    by_type = defaultdict(list)
    for _, event in timed if from_a_model else ():
        if not is_audio(event.data):
            by_type[text_at(event.data, "type")].append(event)
    for events in by_type.values():
        if redact_across(events, redactor.model_text):
            for event in events:
                event.raw = WebSocketMessages().render(event)
    return tuple(record_message(message_in(event), at, redactor) for at, event in timed)


def record_message(message: Message, at: float, redactor: Redactor) -> SocketMessage:
    record = {"ms": round(at * 1000, 1), "type": message.kind.name.lower(), "after": message.after or None}
    if message.kind is Kind.CLOSE:
        return SocketMessage.model_validate(
            record | {"code": message.code, "text": redactor.text(message.reason)}
        )
    content = redactor.body(message.content)
    try:
        return SocketMessage.model_validate(record | {"text": content.decode()})
    except UnicodeDecodeError:
        return SocketMessage.model_validate(record | {"base64": base64.b64encode(content).decode()})
