"""Any WebSocket that no other dialect knows. The whole connection is one call, and its messages are the reply."""

from dataclasses import replace
from typing import Any

from stormproxy.dialects.api_errors import ApiError, ErrorKind
from stormproxy.dialects.base import ApiCall
from stormproxy.dialects.framing import Event
from stormproxy.dialects.framing.websocket import WebSocketMessages, message_in, packed
from stormproxy.dialects.plain_http import PlainHttp
from stormproxy.dialects.reply import Reply
from stormproxy.wire.messages import Request
from stormproxy.wire.websocket import INTERNAL_ERROR, NO_CODE, NORMAL_CLOSURE, TRY_AGAIN_LATER, Kind, Message

_GEMINI_LIVE = "BidiGenerateContent"


def is_close(event: Event) -> bool:
    return event.name == Kind.CLOSE.name


def error_in_close(events: list[Event], harmless: tuple[int, ...] = ()) -> str | None:
    """How the backend closed the WebSocket, if it did so with a code that is not harmless."""
    closes = (message_in(event) for event in events if is_close(event))
    close = next((each for each in closes if each.code not in harmless), None)
    return f"closed with {close.code} {close.reason}".strip() if close else None


class WebSocket(PlainHttp):
    name = "websocket"
    title = "WebSocket"
    stream_type = None
    # Each message stands alone, so a fault that replaces content must keep their number and kinds.
    has_envelope = True

    def recognise(self, request: Request, body: Any) -> ApiCall:
        call = super().recognise(request, body)
        backend = "llm" if _GEMINI_LIVE in request.path else call.backend
        return replace(call, backend=backend, stream=True, is_websocket=True)

    def read(self, events: list[Event]) -> Reply:
        return Reply(error=error_in_close(events, (NORMAL_CLOSURE, NO_CODE)))

    def is_last(self, event: Event) -> bool:
        return is_close(event)

    def may_finish(self, event: Event) -> bool:
        """We cannot tell which message ends a reply, so any may that comes after one of the agent's."""
        return is_close(event) or (not event.is_filler and message_in(event).after > 0)

    def stream_error(self, call: ApiCall, api_error: ApiError, sent: list[Event]) -> Event:
        is_busy = api_error.error_kind in (ErrorKind.OVERLOADED, ErrorKind.RATE_LIMIT)
        code, usual = (TRY_AGAIN_LATER, "Try again later") if is_busy else (INTERNAL_ERROR, "Internal error")
        return Event(raw=packed(Message.closing(code, api_error.message or usual)))

    def overwrite(self, call: ApiCall, event: Event, text: str) -> bool:
        if event.is_filler:
            return False
        event.data, event.raw = None, WebSocketMessages().wrap(text.encode(), event)
        return True
