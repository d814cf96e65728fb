"""Ollama's own API: chat, generate and embed."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from stormproxy.dialects.api_errors import ApiError, ErrorKind, json_response, retry_after_header
from stormproxy.dialects.base import ApiCall, ModelDialect
from stormproxy.dialects.framing import Event
from stormproxy.dialects.model_input import ModelInput, chat_conversation
from stormproxy.dialects.reply import Reply, ToolCall, Usage, arguments_object, error_in
from stormproxy.dialects.slots import Slot, filled, joined, present, remove, spread
from stormproxy.wire.json_values import Object, as_text, count_at, dig, object_at, objects_at, text_at
from stormproxy.wire.messages import Request, Response

_ERRORS = {
    ErrorKind.RATE_LIMIT: (429, "too many requests"),
    ErrorKind.QUOTA: (402, "you have reached your usage limit"),
    ErrorKind.OVERLOADED: (503, "server busy, please try again.  maximum pending requests exceeded"),
    ErrorKind.SERVER: (500, "an error was encountered while running the model"),
    ErrorKind.AUTH: (401, "unauthorized"),
    ErrorKind.CONTEXT: (400, "the input length exceeds the context length"),
    ErrorKind.REJECTED: (400, "the request was rejected"),
}


class Ollama(ModelDialect):
    name = "ollama"
    title = "Ollama"
    stream_type = "application/x-ndjson"
    finishes: ClassVar[Mapping[str, str]] = {"stop": "stop", "tool_calls": "stop", "length": "length"}

    def recognise(self, request: Request, body: Any) -> ApiCall | None:
        path, model = request.path.rstrip("/"), text_at(body, "model")
        generates = path.endswith(("/api/chat", "/api/generate"))
        if not (model and (generates or path.endswith(("/api/embed", "/api/embeddings")))):
            return None
        return self._call(request, body, model, stream=generates and dig(body, "stream") is not False)

    def conversation(self, body: Any) -> ModelInput:
        chat = chat_conversation(body)
        return replace(chat, system=chat.system or text_at(body, "system"))

    def error(self, call: ApiCall, api_error: ApiError) -> Response:
        status, message = api_error.pick(_ERRORS)
        body = {"error": api_error.message or message}
        return json_response(api_error.status or status, body, retry_after_header(api_error))

    def stream_error(self, call: ApiCall, api_error: ApiError, sent: list[Event]) -> Event:
        return Event({"error": api_error.message or api_error.pick(_ERRORS)[1]})

    def is_last(self, event: Event) -> bool:
        return dig(event.data, "done") is True

    def usage_slots(self, event: Event) -> list[Slot]:
        return present([event.data], "prompt_eval_count", "eval_count")

    def read(self, events: list[Event]) -> Reply:
        calls = tuple(
            ToolCall(text_at(call, "id"), text_at(call, "function", "name"), _arguments(call))
            for call in _calls(events)
        )
        word, usage, error = "", None, None
        for event in events:
            word = (text_at(event.data, "done_reason") or "stop") if self.is_last(event) else word
            if self.usage_slots(event):
                usage = Usage(count_at(event.data, "prompt_eval_count"), count_at(event.data, "eval_count"))
            error = error_in(event.data) or error
        return Reply(joined(map(_text_slot, events)), calls, self.neutral_finish(word, calls), usage, error)

    def set_text(self, events: list[Event], text: str) -> None:
        spoke = [event for event in events if _text_slot(event).text]
        places = spoke or [event for event in events if _calls([event]) or self.is_last(event)][:1]
        spread([_text_slot(event) for event in places], text)
        remove(events, [event for event in spoke if self.is_hollow(event)])

    def set_tool_calls(self, events: list[Event], calls: tuple[ToolCall, ...]) -> None:
        old, carriers = _calls(events), [event for event in events if _calls([event])]
        added = [copy.deepcopy(old[0]) for _ in calls[len(old) :]]
        carriers[-1].data["message"]["tool_calls"] += added
        for index, (written, call) in enumerate(zip(old + added, calls, strict=False)):
            function = object_at(written, "function")
            function.update(name=call.name, arguments=arguments_object(call.arguments))
            function.update({"index": index} if "index" in function else {})
            for slot in filled([written], "id"):
                slot.put(call.id)
        for message in (event.data["message"] for event in carriers):
            remove(message["tool_calls"], old[len(calls) :])
            if not message["tool_calls"]:
                del message["tool_calls"]
        remove(events, [event for event in carriers if self.is_hollow(event)])

    def set_finish(self, events: list[Event], word: str) -> None:
        for event in filter(self.is_last, events):
            event.data["done_reason"] = word

    def set_output_tokens(self, events: list[Event], tokens: int) -> None:
        for slot in present((event.data for event in events), "eval_count"):
            slot.put(tokens)

    def is_hollow(self, event: Event) -> bool:
        thinks = dig(event.data, "message", "thinking") or dig(event.data, "thinking")
        return not (event.whole or self.is_last(event) or thinks or self.read([event]).has_content)


def _text_slot(event: Event) -> Slot:
    message = object_at(event.data, "message")
    return Slot(message, "content") if message else Slot(object_at(event.data), "response")


def _calls(events: list[Event]) -> list[Object]:
    return [call for event in events for call in objects_at(event.data, "message", "tool_calls")]


def _arguments(call: Object) -> str:
    return as_text(dig(call, "function", "arguments") or {})
