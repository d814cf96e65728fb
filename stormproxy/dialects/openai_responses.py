"""OpenAI's Responses API."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from stormproxy.dialects.api_errors import ApiError, ErrorKind
from stormproxy.dialects.base import ApiCall, ModelDialect
from stormproxy.dialects.framing import Event
from stormproxy.dialects.model_input import ModelInput, ToolResult, first_turn, system_text, text_parts
from stormproxy.dialects.openai_errors import OpenAIFamily, describe, filter_error
from stormproxy.dialects.reply import Reply, ToolCall, Usage, error_in
from stormproxy.dialects.responses_items import (
    TERMINAL,
    Item,
    final_response,
    items_of,
    kind_of,
    message_item,
)
from stormproxy.dialects.slots import filled, joined, list_at, position_of, remove, spread
from stormproxy.wire.json_values import Object, count_at, dig, object_at, objects_at, text_at
from stormproxy.wire.messages import Request, Response

_TOO_LONG = "Your input exceeds the context window of this model. Please adjust your input and try again."


class OpenAIResponses(OpenAIFamily, ModelDialect):
    name = "openai_responses"
    title = "Responses"
    finishes: ClassVar[Mapping[str, str]] = {
        "stop": "completed",
        "tool_calls": "completed",
        "length": "max_output_tokens",
        "content_filter": "content_filter",
    }

    def recognise(self, request: Request, body: Any) -> ApiCall | None:
        # The path alone is not enough, because other APIs, such as survey tools, have /responses too.
        names_a_model = text_at(body, "model") or text_at(body, "prompt", "id")
        if not (request.path.rstrip("/").endswith(("/responses", "/responses/compact")) and names_a_model):
            return None
        return self._call(request, body, text_at(body, "model"), stream=dig(body, "stream") is True)

    def conversation(self, body: Any) -> ModelInput:
        items = objects_at(body, "input")
        spoken = max(
            (at for at, item in enumerate(items) if item.get("role") == "assistant" or "arguments" in item),
            default=-1,
        )
        calls: dict[str, Object] = {}
        results = []
        for at, item in enumerate(items):
            call_id = text_at(item, "call_id")
            if item.get("type") in ("function_call_output", "custom_tool_call_output"):
                parts = text_parts(item, "output")
                name, arguments = text_at(calls, call_id, "name"), dig(calls, call_id, "arguments")
                results.append(ToolResult(call_id, name, parts, is_new=at > spoken, arguments=arguments))
            elif call_id:
                calls[call_id] = item
        system = "\n".join(filter(None, (text_at(body, "instructions"), system_text(items))))
        return ModelInput(system, dig(body, "previous_response_id") or first_turn(items), results)

    def error(self, call: ApiCall, api_error: ApiError) -> Response:
        return super().error(call, _worded(api_error))

    def blocked_prompt(self, call: ApiCall, api_error: ApiError) -> Response | None:
        return filter_error(call, api_error)

    def stream_error(self, call: ApiCall, api_error: ApiError, sent: list[Event]) -> Event:
        _, error = describe(call, _worded(api_error))
        number = max((count_at(event.data, "sequence_number") or 0 for event in sent), default=-1) + 1
        brief = {"code": str(error["code"] or error["type"]), "message": error["message"]}
        if api_error.shape == "failed":
            begun = next((found for event in sent if (found := object_at(event.data, "response"))), {})
            blank = {"id": f"resp_{api_error.request_id}", "object": "response", "output": []}
            response = blank | begun | {"status": "failed", "error": brief}
            return Event({"type": TERMINAL[2], "sequence_number": number, "response": response}, TERMINAL[2])
        fields = {**brief, "param": None} if api_error.shape == "flat" else {"error": error}
        return Event({"type": "error", "sequence_number": number, **fields}, "error")

    def is_last(self, event: Event) -> bool:
        return kind_of(event) in TERMINAL

    def read(self, events: list[Event]) -> Reply:
        items, response = items_of(events), final_response(events)
        calls = tuple(
            ToolCall(item.field("call_id"), item.field("name"), item.arguments.text) for item in _calls(items)
        )
        status, usage = text_at(response, "status"), object_at(response, "usage")
        cached = count_at(usage, "input_tokens_details", "cached_tokens")
        word = text_at(response, "incomplete_details", "reason") or status
        errors = (
            error_in(each.data) or text_at(each.data, "message")
            for each in events
            if kind_of(each) == "error"
        )
        return Reply(
            joined(text for item in items for text in item.texts),
            calls,
            None if status in ("queued", "in_progress") else self.neutral_finish(word, calls),
            Usage(count_at(usage, "input_tokens"), count_at(usage, "output_tokens"), cached)
            if usage
            else None,
            next(errors, None) or error_in(response),
        )

    def set_text(self, events: list[Event], text: str) -> None:
        items, response = items_of(events), final_response(events)
        if texts := [part for item in items for part in item.texts]:
            spread(texts, text)
            _drop_empty_deltas(events, "response.output_text.delta")
        else:
            _insert(
                events, items, message_item(text, text_at(response, "id")), next(iter(_calls(items)), None)
            )
        if "output_text" in response:
            response["output_text"] = text

    def set_tool_calls(self, events: list[Event], calls: tuple[ToolCall, ...]) -> None:
        items = items_of(events)
        old = _calls(items)
        for call in calls[len(old) :]:
            added = Item([each.copy() for each in old[0].events], copy.deepcopy(old[0].final))
            for slot in filled(added.copies, "id") + filled((each.data for each in added.events), "item_id"):
                slot.put(f"fc_{call.id.removeprefix('call_')}")
            _write_call(added, call)
            _insert(events, items, added, None)
        for item, call in zip(old, calls, strict=False):
            _write_call(item, call)
        for item in old[len(calls) :]:
            remove(events, item.events)
            remove(list_at(final_response(events), "output"), [item.final])
            items.remove(item)
            _renumber(events, items)
        _drop_empty_deltas(events, "response.function_call_arguments.delta")

    def set_finish(self, events: list[Event], word: str) -> None:
        status = "completed" if word == "completed" else "incomplete"
        details = None if word == "completed" else {"reason": word}
        final_response(events).update(status=status, incomplete_details=details)
        for item in items_of(events)[-1:]:
            for slot in filled(item.finished, "status"):
                slot.put(status)
        for event in filter(self.is_last, events):
            event.data["type"] = f"response.{status}"
            event.name = event.name and f"response.{status}"

    def set_output_tokens(self, events: list[Event], tokens: int) -> None:
        usage = object_at(final_response(events), "usage")
        usage.update(output_tokens=tokens, total_tokens=(count_at(usage, "input_tokens") or 0) + tokens)


def _worded(api_error: ApiError) -> ApiError:
    overflow = api_error.error_kind is ErrorKind.CONTEXT
    return replace(api_error, message=api_error.message or _TOO_LONG) if overflow else api_error


def _calls(items: list[Item]) -> list[Item]:
    return [item for item in items if item.field("type") == "function_call"]


def _write_call(item: Item, call: ToolCall) -> None:
    holders = item.copies + [event.data for event in item.events]
    for key, value in (("call_id", call.id), ("name", call.name)):
        for slot in filled(holders, key):
            slot.put(value)
    item.arguments.put(call.arguments)


def _insert(events: list[Event], items: list[Item], added: Item, before: Item | None) -> None:
    output = list_at(final_response(events), "output")
    output.insert(position_of(output, before.final) if before and before.final else len(output), added.final)
    items.insert(items.index(before) if before else len(items), added)
    if not events[0].whole:
        ends = (at for at, event in enumerate(events) if kind_of(event) in TERMINAL)
        at = events.index(before.events[0]) if before and before.events else next(ends, len(events))
        events[at:at] = added.events
        _renumber(events, items)


def _drop_empty_deltas(events: list[Event], kind: str) -> None:
    if emptied := [event for event in events if kind_of(event) == kind and not event.data.get("delta")]:
        remove(events, emptied)
        _renumber(events, [])


def _renumber(events: list[Event], items: list[Item]) -> None:
    for index, item in enumerate(item for item in items if item.events):
        for event in item.events:
            event.data["output_index"] = index
    numbered = [event.data for event in events if count_at(event.data, "sequence_number") is not None]
    for number, data in enumerate(numbered, numbered[0]["sequence_number"] if numbered else 0):
        data["sequence_number"] = number
