"""A WebSocket's messages as the events of a stream, which lets every fault for streams work on them.

This framing never leaves the proxy. Each message has a prefix with its kind, its `after` and its length.
"""

import struct
from dataclasses import replace

from stormproxy.dialects.framing.base import Event, Framing
from stormproxy.wire.json_values import parse
from stormproxy.wire.websocket import Kind, Message

MEDIA_TYPE = "application/vnd.stormproxy.messages"
HOLDS_MESSAGES = ("content-type", MEDIA_TYPE)
"""The header that marks a response as being in this framing."""

_PREFIX = struct.Struct("!BII")


def packed(message: Message) -> bytes:
    return _PREFIX.pack(message.kind, message.after, len(message.content)) + message.content


def message_in(event: Event) -> Message:
    """The message in an event. What a fault has cut short, or has sent with no prefix, is still a message."""
    if len(event.raw) < _PREFIX.size or event.raw[0] not in Kind:
        return Message(Kind.TEXT, b"" if event.raw[:1] and event.raw[0] in Kind else event.raw)
    kind, after, length = _PREFIX.unpack_from(event.raw)
    content = event.raw[_PREFIX.size :]
    if len(content) < length and kind == Kind.TEXT:
        content = content.decode(errors="ignore").encode()
    return Message(Kind(kind), content, after)


class WebSocketMessages(Framing):
    binary = True
    comment = packed(Message(Kind.PING))

    def wrap(self, payload: bytes, like: Event) -> bytes:
        return packed(replace(message_in(like), content=payload))

    def _find_end(self) -> int | None:
        if len(self._buffer) < _PREFIX.size:
            return None
        end: int = _PREFIX.size + _PREFIX.unpack_from(self._buffer)[2]
        return end if len(self._buffer) >= end else None

    def _read(self, raw: bytes) -> Event:
        message = message_in(Event(raw=raw))
        payload = message.content if message.is_data else None
        return Event(parse(payload) if payload else None, message.kind.name, payload, raw)
