"""OpenAI Chat Completions, and the many gateways that speak it. Only the first choice is read or edited."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from stormproxy.dialects.api_errors import ApiError
from stormproxy.dialects.base import ApiCall, ModelDialect
from stormproxy.dialects.framing import Event
from stormproxy.dialects.model_input import ModelInput, chat_conversation
from stormproxy.dialects.openai_errors import OpenAIFamily, deployment_of, describe, filter_error, vendor_of
from stormproxy.dialects.reply import Reply, ToolCall, Usage, error_in
from stormproxy.dialects.slots import Slot, filled, joined, remove, spread
from stormproxy.wire.json_values import Object, count_at, dig, object_at, objects_at, text_at
from stormproxy.wire.messages import Request, Response


class OpenAIChat(OpenAIFamily, ModelDialect):
    name = "openai_chat"
    title = "Chat"
    finishes: ClassVar[Mapping[str, str]] = {
        word: word for word in ("stop", "tool_calls", "length", "content_filter")
    }

    def recognise(self, request: Request, body: Any) -> ApiCall | None:
        if not request.path.rstrip("/").endswith("/chat/completions"):
            return None
        model = text_at(body, "model") or deployment_of(request)
        return self._call(request, body, model, stream=dig(body, "stream") is True)

    def conversation(self, body: Any) -> ModelInput:
        return chat_conversation(body)

    def blocked_prompt(self, call: ApiCall, api_error: ApiError) -> Response | None:
        return filter_error(call, api_error)

    def stream_error(self, call: ApiCall, api_error: ApiError, sent: list[Event]) -> Event:
        payload: Object = {"error": describe(call, api_error)[1]}
        if vendor_of(call.request) == "openrouter":
            choice = {"index": 0, "delta": {"content": ""}, "finish_reason": "error"}
            payload = object_at(sent[-1].data if sent else None) | payload | {"choices": [choice]}
        return Event(payload)

    def preamble(self) -> Event | None:
        results = [{"prompt_index": 0, "content_filter_results": {}}]
        return Event(
            {
                "id": "",
                "object": "",
                "created": 0,
                "model": "",
                "choices": [],
                "prompt_filter_results": results,
            }
        )

    def is_hollow(self, event: Event) -> bool:
        says = any((_message(event) or {}).values()) or _choice(event).get("finish_reason")
        return not (event.whole or says or dig(event.data, "usage") or objects_at(event.data, "choices")[1:])

    def is_last(self, event: Event) -> bool:
        return event.payload == b"[DONE]"

    def read(self, events: list[Event]) -> Reply:
        finish = usage = error = None
        texts, carriers = [], []
        for event in events:
            choice = _choice(event)
            message = choice.get("message" if event.whole else "delta")
            # This is a fast path for an event with only text, since a stream may have thousands of them.
            if type(message) is dict and len(message) == 1 and type(text := message.get("content")) is str:
                texts.append(text)
            else:
                texts.append(joined(_text_slots([event])))
                carriers.append(event)
            if choice.get("finish_reason"):
                finish = text_at(choice, "finish_reason") or finish
            if type(event.data) is dict and any(
                map(event.data.get, ("usage", "x_groq", "response", "error"))
            ):
                for counts in (slot.value for slot in self.usage_slots(event)):
                    usage = Usage(
                        count_at(counts, "prompt_tokens"),
                        count_at(counts, "completion_tokens"),
                        count_at(counts, "prompt_tokens_details", "cached_tokens"),
                    )
                error = error_in(event.data) or error
        calls = tuple(_read_call(pieces) for pieces in _call_pieces(carriers))
        return Reply("".join(texts), calls, finish, usage, error)

    def set_text(self, events: list[Event], text: str) -> None:
        spoke = [event for event in events if _text_slots([event])]
        if spoke:
            spread(_text_slots(spoke), text)
        else:
            # The text goes into the first chunk with content, because earlier chunks may have been sent already.
            places = [event for event in events if self._says_something(event)] or events[::-1]
            message = next((found for event in places if (found := _message(event)) is not None), {})
            message["content"] = text
        remove(events, [event for event in spoke if self.is_hollow(event)])

    def set_tool_calls(self, events: list[Event], calls: tuple[ToolCall, ...]) -> None:
        old = _call_pieces(events)
        carriers = [event for event in events if objects_at(_message(event), "tool_calls")]
        for pieces, call in zip(old, calls, strict=False):
            _write_call(pieces, call)
        for position in range(len(old), len(calls)):
            added = copy.deepcopy(old[0][0])
            _write_call([added], calls[position])
            if "index" in added:
                added["index"] = max(count_at(pieces[0], "index") or 0 for pieces in _call_pieces(events)) + 1
            last = carriers[-1]
            if last.whole or _choice(last).get("finish_reason"):
                (_message(last) or {})["tool_calls"].append(added)
                continue
            # OpenAI gives each call a chunk of its own, and some clients read only a chunk's first call.
            carriers.append(chunk := last.copy())
            _choice(chunk)["delta"] = {"tool_calls": [added]}
            events.insert(events.index(last) + 1, chunk)
        removed = {id(piece) for pieces in old[len(calls) :] for piece in pieces}
        for event in carriers:
            message = _message(event) or {}
            message["tool_calls"] = [piece for piece in message["tool_calls"] if id(piece) not in removed]
            if not message["tool_calls"]:
                del message["tool_calls"]
        remove(events, [event for event in carriers if self.is_hollow(event)])

    def set_finish(self, events: list[Event], word: str) -> None:
        choices = [choice for event in events if (choice := _choice(event))]
        for choice in [choice for choice in choices if choice.get("finish_reason")] or choices[-1:]:
            choice["finish_reason"] = word
            if "native_finish_reason" in choice:
                choice["native_finish_reason"] = word

    def set_output_tokens(self, events: list[Event], tokens: int) -> None:
        for event in events:
            for usage in (object_at(slot.value) for slot in self.usage_slots(event)):
                usage["completion_tokens"] = tokens
                usage["total_tokens"] = (count_at(usage, "prompt_tokens") or 0) + tokens

    def _says_something(self, event: Event) -> bool:
        reply = self.read([event])
        return reply.has_content or reply.finish is not None


def _choice(event: Event) -> Object:
    choices = event.data.get("choices") if type(event.data) is dict else None
    for choice in choices if type(choices) is list else ():
        if type(choice) is dict and not choice.get("index"):
            return choice
    return {}


def _message(event: Event) -> Object | None:
    found = _choice(event).get("message" if event.whole else "delta")
    return found if isinstance(found, dict) else None


def _text_slots(events: list[Event]) -> list[Slot]:
    slots = []
    for event in events:
        message = _message(event) or {}
        # Mistral sends a list of typed parts where the others send a string.
        parts = [part for part in objects_at(message, "content") if part.get("type") == "text"]
        slots += filled([message], "content") + filled(parts, "text")
    return slots


def _call_pieces(events: list[Event]) -> list[list[Object]]:
    """The fragments of each tool call."""
    calls: list[list[Object]] = []
    latest: dict[int | None, list[Object]] = {}
    for event in events:
        for piece in objects_at(_message(event), "tool_calls"):
            index = count_at(piece, "index")
            pieces = latest.get(index)
            # Some gateways number every call 0, or not at all; then only a new id tells calls apart.
            if event.whole or pieces is None or text_at(piece, "id") not in ("", pieces[0].get("id")):
                pieces = latest[index] = []
                calls.append(pieces)
            pieces.append(piece)
    return calls


def _functions(pieces: list[Object]) -> Iterator[Object]:
    return (object_at(piece, "function") for piece in pieces)


def _read_call(pieces: list[Object]) -> ToolCall:
    name = next((slot.text for slot in filled(_functions(pieces), "name")), "")
    return ToolCall(text_at(pieces[0], "id"), name, joined(filled(_functions(pieces), "arguments")))


def _write_call(pieces: list[Object], call: ToolCall) -> None:
    for slot in filled(pieces, "id"):
        slot.put(call.id)
    for slot in filled(_functions(pieces), "name"):
        slot.put(call.name)
    first = Slot(object_at(pieces[0], "function"), "arguments")
    spread(filled(_functions(pieces), "arguments") or [first], call.arguments)
