"""OpenAI's two WebSocket APIs, Realtime and Responses.

The handshake is one call, and so is each turn: a `response.create` with the events of its response. The body of a
turn's request is the whole conversation so far, as the Responses API would take it over HTTP.
"""

import re
from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import parse_qs

from stormproxy.dialects.api_errors import ApiError, ErrorKind
from stormproxy.dialects.base import ApiCall
from stormproxy.dialects.framing import Event
from stormproxy.dialects.framing.websocket import HOLDS_MESSAGES, MEDIA_TYPE, WebSocketMessages
from stormproxy.dialects.openai_errors import describe
from stormproxy.dialects.openai_responses import OpenAIResponses
from stormproxy.dialects.reply import Reply, error_in
from stormproxy.dialects.responses_items import final_response, kind_of
from stormproxy.dialects.slots import remove
from stormproxy.dialects.websocket import error_in_close, is_close
from stormproxy.wire.json_values import Object, count_at, object_at, objects_at, parse, serialise, text_at
from stormproxy.wire.messages import Request, Response, header, without
from stormproxy.wire.websocket import is_handshake

TURN = "response.create"
"""The event that asks for a turn. It is also the method of a turn's request."""
AUDIO_BYTES = "audio_size"
"""The field that gives the size of the agent's speech, in place of the speech, in a record."""

_SPEECH = "input_audio_buffer.append"
_EVENT_ID_HEADER = "x-event-id"
_OF_THE_HANDSHAKE = (
    "upgrade",
    "connection",
    "sec-websocket-key",
    "sec-websocket-version",
    "sec-websocket-extensions",
)
_FAIL_THE_RESPONSE = (ErrorKind.RATE_LIMIT, ErrorKind.QUOTA, ErrorKind.OVERLOADED, ErrorKind.SERVER)


def turn_request(handshake: Request, asked: Object, body: Object) -> Request:
    """The request that stands for a turn. It has the handshake's address and credentials."""
    own = (("content-type", "application/json"),)
    cause = ((_EVENT_ID_HEADER, name),) if (name := text_at(asked, "event_id")) else ()
    headers = without(handshake.headers, _OF_THE_HANDSHAKE) + own + cause
    return replace(handshake, method=TURN, headers=headers, body=serialise(body), http_version="WebSocket")


def speech_size(event: Object) -> int:
    """How many characters of audio an event of the agent's holds."""
    return len(text_at(event, "audio")) if event.get("type") == _SPEECH else 0


def speech_note(size: int) -> Object:
    return {"type": _SPEECH, AUDIO_BYTES: size}


def is_audio(event: Any) -> bool:
    return text_at(event, "type") in ("response.output_audio.delta", "response.audio.delta")


def _as_messages(*payloads: Object) -> bytes:
    return b"".join(WebSocketMessages().wrap(serialise(each), Event()) for each in payloads)


class OpenAISocket(OpenAIResponses):
    methods = ("GET", TURN)
    stream_type = MEDIA_TYPE
    path: ClassVar[str]

    def recognise(self, request: Request, body: Any) -> ApiCall | None:
        if not request.path.rstrip("/").endswith(self.path):
            return None
        query = parse_qs(request.target.partition("?")[2])
        model = text_at(body, "model") or query.get("model", query.get("deployment", [""]))[0]
        is_turn = request.method == TURN
        # Other services have a /realtime too, so the path alone is not enough.
        is_openai = model or re.search(
            "openai|/v1/responses",
            f"{request.host} {request.path} {header(request.headers, 'user-agent')}".lower(),
        )
        if not (is_turn or (is_handshake(request) and is_openai)):
            return None
        return replace(
            self._call(request, body, model, stream=is_turn), handshake=not is_turn, is_websocket=True
        )

    def error(self, call: ApiCall, api_error: ApiError) -> Response:
        """A handshake is refused over HTTP. A turn's error keeps that status, and has events for its body."""
        response = super().error(call, api_error)
        return response if call.handshake else self._turn_error(call, api_error, response)

    def blocked_prompt(self, call: ApiCall, api_error: ApiError) -> Response | None:
        return None

    def stream_error(self, call: ApiCall, api_error: ApiError, sent: list[Event]) -> Event:
        return Event(super().stream_error(call, api_error, sent).data | _lane(call))

    def is_last(self, event: Event) -> bool:
        return super().is_last(event) or is_close(event)

    def read(self, events: list[Event]) -> Reply:
        reply = super().read(events)
        return reply if reply.error or reply.finish else replace(reply, error=error_in_close(events))

    @abstractmethod
    def _turn_error(self, call: ApiCall, api_error: ApiError, over_http: Response) -> Response: ...


class ResponsesSocket(OpenAISocket):
    """It shares its name with the HTTP dialect, so that one rule covers both."""

    path = "/responses"

    def _turn_error(self, call: ApiCall, api_error: ApiError, over_http: Response) -> Response:
        headers = without(over_http.headers, ("content-type",))
        error = object_at(parse(over_http.body), "error") | {"headers": dict(headers)}
        event = {"type": "error", "status": over_http.status, "error": error} | _lane(call)
        return Response(over_http.status, (HOLDS_MESSAGES, *headers), _as_messages(event))


def _lane(call: ApiCall) -> Object:
    return {"stream_id": lane} if (lane := text_at(call.body, "stream_id")) else {}


class OpenAIRealtime(OpenAISocket):
    name = "openai_realtime"
    title = "Realtime"
    path = "/realtime"

    def _turn_error(self, call: ApiCall, api_error: ApiError, over_http: Response) -> Response:
        """A request that is turned down gets an `error` event. One that is accepted gets a failed response."""
        error = object_at(parse(over_http.body), "error")
        is_accepted = api_error.error_kind in _FAIL_THE_RESPONSE
        events = _failure(api_error, error, []) if is_accepted else [_error_event(call, api_error, error)]
        return Response(over_http.status, (HOLDS_MESSAGES,), _as_messages(*events))

    def stream_error(self, call: ApiCall, api_error: ApiError, sent: list[Event]) -> Event:
        _, error = describe(call, api_error)
        events = [] if api_error.shape == "failed" else [_error_event(call, api_error, error)]
        events += [] if api_error.shape == "flat" else _failure(api_error, error, sent)
        return Event(raw=_as_messages(*events))

    def read(self, events: list[Event]) -> Reply:
        reply, details = super().read(events), object_at(final_response(events), "status_details")
        failure = (error_in(details) or "the response failed") if reply.finish == "failed" else None
        finish = self.neutral_finish(text_at(details, "reason"), ()) if reply.finish == "incomplete" else None
        return replace(reply, finish=finish or reply.finish, error=reply.error or failure)

    def write(self, events: list[Event], reply: Reply) -> None:
        """Realtime also names the response in every event, and repeats each item as part of the conversation."""
        super().write(events, reply)
        response = final_response(events)
        items = {text_at(item, "id"): item for item in objects_at(response, "output")}
        for number, event in enumerate(list(events)):
            kind, name = kind_of(event), text_at(event.data, "item", "id")
            if kind.startswith("conversation.item.") and name not in items:
                remove(events, [event])
            elif kind == "conversation.item.done":
                event.data["item"] = items[name]
            elif kind and not event.raw:
                event.data |= {"response_id": response.get("id"), "event_id": f"event_{number}"}
                event.data.pop("sequence_number", None)

    def set_finish(self, events: list[Event], word: str) -> None:
        status = "completed" if word == "completed" else "incomplete"
        details = None if word == "completed" else {"type": status, "reason": word}
        final_response(events).update(status=status, status_details=details)
        for item in objects_at(final_response(events), "output")[-1:]:
            item["status"] = status


def status_of(first_event: Object) -> int:
    """The status that a turn which begins with this event would have had over HTTP."""
    if text_at(first_event, "type") != "error":
        return 200
    is_rejection = text_at(first_event, "error", "type") == "invalid_request_error"
    status = count_at(first_event, "status") or 0
    return status if 400 <= status < 600 else 400 if is_rejection else 500


def _error_event(call: ApiCall, api_error: ApiError, error: Object) -> Object:
    cause = header(call.request.headers, _EVENT_ID_HEADER) or None
    return {
        "type": "error",
        "event_id": f"event_{api_error.request_id[:21]}",
        "error": {"type": "server_error", "param": None} | error | {"event_id": cause},
    }


def _failure(api_error: ApiError, error: Object, sent: list[Event]) -> list[Object]:
    """The events of a failed response, with its announcement if the agent has had none."""
    name = api_error.request_id[:20]
    begun = next((found for event in sent if (found := object_at(event.data, "response"))), None)
    blank = {"object": "realtime.response", "id": f"resp_{name}", "status": "in_progress", "output": []}
    details = {"type": "failed", "error": {key: error.get(key) for key in ("type", "code", "message")}}
    usage = {"total_tokens": 0, "input_tokens": 0, "output_tokens": 0}
    failed = blank | (begun or {}) | {"status": "failed", "status_details": details, "usage": usage}
    created = {"type": "response.created", "event_id": f"event_{name}A", "response": blank}
    done = {"type": "response.done", "event_id": f"event_{name}B", "response": failed}
    return [done] if begun else [created, done]
