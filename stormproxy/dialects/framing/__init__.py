"""How a body divides into events. Network chunks are not events."""

from collections.abc import Iterable

from stormproxy.dialects.framing.aws import AwsEventStream
from stormproxy.dialects.framing.base import Event, Framing, Whole
from stormproxy.dialects.framing.ndjson import JsonLines
from stormproxy.dialects.framing.sse import ServerSentEvents
from stormproxy.dialects.framing.websocket import MEDIA_TYPE, WebSocketMessages
from stormproxy.wire.messages import media_type

__all__ = ["Event", "Framing", "framing_for"]

_BY_MEDIA_TYPE: dict[str, type[Framing]] = {
    "text/event-stream": ServerSentEvents,
    "application/x-ndjson": JsonLines,
    "application/ndjson": JsonLines,
    "application/jsonl": JsonLines,
    "application/vnd.amazon.eventstream": AwsEventStream,
    MEDIA_TYPE: WebSocketMessages,
}


def framing_for(headers: Iterable[tuple[str, str]]) -> Framing:
    return _BY_MEDIA_TYPE.get(media_type(headers), Whole)()
