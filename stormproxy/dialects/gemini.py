"""Google's Gemini API, direct or through Vertex. Only the first candidate is read or edited."""

import copy
import math
import re
from collections.abc import Mapping
from typing import Any, ClassVar

from stormproxy.dialects.api_errors import Allowances, ApiError, json_response
from stormproxy.dialects.base import ApiCall, ModelDialect
from stormproxy.dialects.framing import Event, Framing
from stormproxy.dialects.gemini_errors import describe
from stormproxy.dialects.model_input import (
    ModelInput,
    ToolResult,
    first_turn,
    last_spoken,
    take_call,
    text_of,
)
from stormproxy.dialects.reply import Reply, ToolCall, Usage, arguments_object, error_in
from stormproxy.dialects.slots import Slot, filled, joined, list_at, position_of, present, remove, spread
from stormproxy.wire.json_values import Object, as_text, count_at, object_at, objects_at, serialise, text_at
from stormproxy.wire.messages import Headers, Request, Response

_PATH = re.compile(
    r"([^/]+):(generateContent|streamGenerateContent|countTokens|embedContent|batchEmbedContents)$"
)
_FILTERS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY", "MODEL_ARMOR")


class Gemini(ModelDialect):
    name = "gemini"
    title = "Gemini"
    finishes: ClassVar[Mapping[str, str]] = {
        "stop": "STOP",
        "tool_calls": "STOP",
        "length": "MAX_TOKENS",
        "content_filter": "SAFETY",
        "malformed_tool_call": "MALFORMED_FUNCTION_CALL",
    }

    def recognise(self, request: Request, body: Any) -> ApiCall | None:
        if not (found := _PATH.search(request.path.replace("%3A", ":"))):
            return None
        # Without alt=sse the events come as one JSON array.
        stream = found[2].startswith("stream") and "alt=sse" in request.target
        return self._call(request, body, found[1], stream=stream)

    def conversation(self, body: Any) -> ModelInput:
        turns, results = objects_at(body, "contents"), []
        spoken = last_spoken(turns)
        unanswered: list[Object] = []
        for at, turn in enumerate(turns):
            calls = present(objects_at(turn, "parts"), "functionCall", "function_call")
            unanswered = [object_at(call.value) for call in calls] or unanswered
            for part in objects_at(turn, "parts"):
                if result := object_at(part, "functionResponse") or object_at(part, "function_response"):
                    named = text_at(result, "id"), text_at(result, "name")
                    parts = present([result], "response")
                    failed = bool(object_at(result, "response").get("error"))
                    by_id = [call for call in unanswered if call.get("id") == named[0]]
                    arguments = take_call(by_id or unanswered, named[1]).get("args")
                    results.append(ToolResult(*named, parts, failed, is_new=at > spoken, arguments=arguments))
        system = object_at(body, "systemInstruction") or object_at(body, "system_instruction")
        return ModelInput(text_of(system, "parts"), first_turn(turns), results)

    def error(self, call: ApiCall, api_error: ApiError) -> Response:
        error = describe(api_error)
        return json_response(error["code"], {"error": error})

    def limit_headers(self, allowances: Allowances, now: float) -> Headers:
        return ()

    def blocked_prompt(self, call: ApiCall, api_error: ApiError) -> Response | None:
        tokens = math.ceil(len(call.request.body) / 4)
        usage = {"promptTokenCount": tokens, "totalTokenCount": tokens}
        body = {
            "promptFeedback": {"blockReason": "SAFETY"},
            "usageMetadata": usage,
            "modelVersion": call.model,
        }
        if not call.stream:
            return json_response(200, body)
        return Response(200, (("content-type", "text/event-stream"),), b"data: %b\r\n\r\n" % serialise(body))

    def stream_error(self, call: ApiCall, api_error: ApiError, sent: list[Event]) -> Event:
        return Event({"error": describe(api_error)})

    def is_last(self, event: Event) -> bool:
        return any(candidate.get("finishReason") for candidate in _candidates([event]))

    def keepalive(self, framing: Framing) -> bytes:
        # The keep-alive is a blank line, because Google's SDK takes an SSE comment for the start of a JSON error.
        return b"\n" if framing.comment else b""

    def usage_slots(self, event: Event) -> list[Slot]:
        return present(_chunks([event]), "usageMetadata")

    def read(self, events: list[Event]) -> Reply:
        calls = tuple(
            ToolCall(text_at(call, "id"), text_at(call, "name"), as_text(call.get("args", {})))
            for call in (part["functionCall"] for part in _call_parts(events))
        )
        word, usage, error = joined(filled(_candidates(events), "finishReason")[-1:]), None, None
        for chunk in _chunks(events):
            word = "SAFETY" if text_at(chunk, "promptFeedback", "blockReason") else word
            error = error_in(chunk) or error
            if (sent := count_at(chunk, "usageMetadata", "promptTokenCount")) is not None:
                made = (
                    count_at(chunk, "usageMetadata", key)
                    for key in ("candidatesTokenCount", "thoughtsTokenCount")
                )
                usage = Usage(
                    sent, sum(filter(None, made)), count_at(chunk, "usageMetadata", "cachedContentTokenCount")
                )
        finish = "content_filter" if word in _FILTERS else self.neutral_finish(word, calls)
        return Reply(joined(_text_slots(events)), calls, finish, usage, error)

    def set_text(self, events: list[Event], text: str) -> None:
        if slots := _text_slots(events):
            spread(slots, text)
            _remove_parts(events, [slot.holder for slot in slots if slot.holder == {"text": ""}])
        elif calls := _call_parts(events):
            parts = _parts_holding(events, calls[0])
            parts.insert(position_of(parts, calls[0]), {"text": text})
        else:
            for candidate in _candidates(events)[-1:]:
                candidate["content"] = object_at(candidate, "content") or {"role": "model"}
                list_at(candidate["content"], "parts").append({"text": text})

    def set_tool_calls(self, events: list[Event], calls: tuple[ToolCall, ...]) -> None:
        old = _call_parts(events)
        # Of parallel calls, only the first carries the thought signature.
        added = [{"functionCall": copy.deepcopy(old[0]["functionCall"])} for _ in calls[len(old) :]]
        _parts_holding(events, old[-1]).extend(added)
        for part, call in zip(old + added, calls, strict=False):
            function = part["functionCall"]
            function.update({"name": call.name} | ({"id": call.id} if "id" in function else {}))
            if call.arguments != as_text(function.get("args", {})):
                function["args"] = arguments_object(call.arguments)
        for part in old[len(calls) :]:
            del part["functionCall"]
            part.update({"text": ""} if part else {})
        _remove_parts(events, [part for part in old if not part])

    def set_finish(self, events: list[Event], word: str) -> None:
        candidates = _candidates(events)
        for candidate in [each for each in candidates if each.get("finishReason")] or candidates[-1:]:
            candidate["finishReason"] = word
            candidate.pop("finishMessage", None)

    def set_output_tokens(self, events: list[Event], tokens: int) -> None:
        for usage in (object_at(chunk, "usageMetadata") for chunk in _chunks(events)):
            if (excess := (count_at(usage, "candidatesTokenCount") or 0) - tokens) > 0:
                total = count_at(usage, "totalTokenCount") or excess
                usage.update(candidatesTokenCount=tokens, totalTokenCount=total - excess)


def _chunks(events: list[Event]) -> list[Object]:
    return [chunk for event in events for chunk in objects_at(event.data) or [object_at(event.data)]]


def _candidates(events: list[Event]) -> list[Object]:
    return [
        each for chunk in _chunks(events) for each in objects_at(chunk, "candidates") if not each.get("index")
    ]


def _parts(events: list[Event]) -> list[Object]:
    return [part for candidate in _candidates(events) for part in objects_at(candidate, "content", "parts")]


def _text_slots(events: list[Event]) -> list[Slot]:
    return filled((part for part in _parts(events) if not part.get("thought")), "text")


def _call_parts(events: list[Event]) -> list[Object]:
    return [part for part in _parts(events) if text_at(part, "functionCall", "name")]


def _parts_holding(events: list[Event], wanted: Object) -> list[Any]:
    contents = (object_at(candidate, "content") for candidate in _candidates(events))
    holders = (each for each in contents if any(part is wanted for part in objects_at(each, "parts")))
    return list_at(next(holders), "parts")


def _remove_parts(events: list[Event], unwanted: list[Object]) -> None:
    spoke = [event for event in events if _parts([event]) and not event.whole]
    for candidate in _candidates(events):
        if objects_at(candidate, "content", "parts"):
            remove(candidate["content"]["parts"], unwanted)
    silent = (event for event in spoke if not _parts([event]))
    remove(events, [event for event in silent if not filled(_candidates([event]), "finishReason")])
