"""Gemini's Interactions API, direct or through Vertex. A reply is a list of steps."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar
from urllib.parse import parse_qs

from stormproxy.dialects.api_errors import Allowances, ApiError, json_response, retry_after_header
from stormproxy.dialects.base import ApiCall
from stormproxy.dialects.blocks import Block, BlockDialect
from stormproxy.dialects.framing import Event
from stormproxy.dialects.framing.sse import ServerSentEvents
from stormproxy.dialects.interactions_errors import BLOCKED_CODES, BLOCKED_MESSAGE, describe
from stormproxy.dialects.model_input import ModelInput, ToolResult, text_parts
from stormproxy.dialects.reply import Reply, Usage, error_in
from stormproxy.dialects.slots import Slot, filled, present
from stormproxy.wire.json_values import Object, count_at, dig, object_at, objects_at, text_at
from stormproxy.wire.messages import Headers, Request, Response, header

_CREATE = re.compile(r"/interactions/?$")
_FETCH = re.compile(r"/interactions/[^/]+/?$")
_UNDER_WAY = ("", "in_progress", "queued")
_BLOCKED: Object = {"code": "safety", "message": BLOCKED_MESSAGE}


class Interactions(BlockDialect):
    name = "gemini_interactions"
    title = "Interactions"
    methods = ("POST", "GET")
    index_key = "index"
    id_key = "id"
    arguments_key = "arguments"
    filters_whole_replies = True
    finishes: ClassVar[Mapping[str, str]] = {
        "stop": "completed",
        "tool_calls": "requires_action",
        "length": "incomplete",
        "content_filter": "safety",
    }

    def recognise(self, request: Request, body: Any) -> ApiCall | None:
        # The path alone is not enough, because other APIs, such as CRMs, have /interactions too.
        if request.method == "GET":
            if not (_FETCH.search(request.path) and _is_for_google(request)):
                return None
            query = parse_qs(request.target.partition("?")[2])
            return self._call(request, body, "", stream=query.get("stream") == ["true"])
        model = text_at(body, "model") or text_at(body, "agent")
        if not (
            model and _CREATE.search(request.path) and (_is_for_google(request) or "/v1beta" in request.path)
        ):
            return None
        return self._call(request, body, model, stream=dig(body, "stream") is True)

    def conversation(self, body: Any) -> ModelInput:
        steps = objects_at(body, "input") or list(filter(None, [object_at(body, "input")]))
        spoken = _last_of(steps, "model_output", "function_call")
        calls = {text_at(step, "id"): step for step in steps if step.get("type") == "function_call"}
        results = []
        for at, step in enumerate(steps):
            if step.get("type") == "function_result":
                call_id, parts = text_at(step, "call_id"), text_parts(step, "result")
                if not isinstance(step.get("result"), list):
                    parts = present([step], "result")
                name = text_at(step, "name") or text_at(calls, call_id, "name")
                failed, mark = step.get("is_error") is True, (Slot(step, "is_error"), True)
                arguments = dig(calls, call_id, "arguments")
                results.append(ToolResult(call_id, name, parts, failed, mark, at > spoken, arguments))
        # The input may be bare text or content, with no step around it.
        first = next((step for step in steps if step.get("type") == "user_input"), None)
        opening = dig(body, "previous_interaction_id") or first or {"content": steps or dig(body, "input")}
        return ModelInput(text_at(body, "system_instruction"), opening, results)

    def error(self, call: ApiCall, api_error: ApiError) -> Response:
        status, error = describe(api_error)
        return json_response(status, {"error": error}, retry_after_header(api_error))

    def limit_headers(self, allowances: Allowances, now: float) -> Headers:
        return ()

    def blocked_prompt(self, call: ApiCall, api_error: ApiError) -> Response | None:
        if not call.stream:
            return json_response(400, {"error": _BLOCKED})
        event = ServerSentEvents().render(_event("error", error=_BLOCKED))
        return Response(200, (("content-type", "text/event-stream"),), event)

    def stream_error(self, call: ApiCall, api_error: ApiError, sent: list[Event]) -> Event:
        return _event("error", error=describe(api_error)[1])

    def is_last(self, event: Event) -> bool:
        return dig(event.data, "event_type") == "interaction.completed" or event.payload == b"[DONE]"

    def usage_slots(self, event: Event) -> list[Slot]:
        holders = [event.data, dig(event.data, "interaction"), dig(event.data, "metadata")]
        return present(holders, "step_usage", "total_usage", "usage")

    def read(self, events: list[Event]) -> Reply:
        text, calls = self._read_content(events if self._blocks(events) else _final_copy(events))
        word, usage, error = "", None, None
        for event in events:
            state = _state(event)
            word = word if text_at(state, "status") in _UNDER_WAY else state["status"]
            for problem in [object_at(state, "error"), *objects_at(state, "errors")]:
                error = error_in({"error": problem}) or error
                word = "safety" if text_at(problem, "code") in BLOCKED_CODES else word
            for counts in (slot.value for slot in self.usage_slots(event) if slot.key != "step_usage"):
                made = [count_at(counts, key) for key in ("total_output_tokens", "total_thought_tokens")]
                if (sent := count_at(counts, "total_input_tokens")) is not None:
                    usage = Usage(sent, sum(filter(None, made)), count_at(counts, "total_cached_tokens"))
        finish = "tool_calls" if calls and word == "completed" else self.neutral_finish(word, calls)
        return Reply(
            text, calls, finish, usage, error or ("the interaction failed" if word == "failed" else None)
        )

    def write(self, events: list[Event], reply: Reply) -> None:
        copy = _final_copy(events)
        super().write(events, reply)
        if copy and reply.finish != "content_filter":
            super().write(copy, reply)

    def set_finish(self, events: list[Event], word: str) -> None:
        endings = [event for event in events if text_at(_state(event), "status") not in _UNDER_WAY]
        if word != "safety":
            for event in endings:
                _state(event)["status"] = word
        elif endings and not endings[0].whole:
            events[events.index(endings[0]) :] = [_event("error", error=_BLOCKED)]
        elif endings:
            endings[0].data.update(status="failed", errors=[_BLOCKED])

    def set_output_tokens(self, events: list[Event], tokens: int) -> None:
        for usage in (object_at(slot.value) for event in events for slot in self.usage_slots(event)):
            if (excess := (count_at(usage, "total_output_tokens") or 0) - tokens) > 0:
                total = count_at(usage, "total_tokens") or excess
                usage.update(total_output_tokens=tokens, total_tokens=total - excess)

    def _content(self, body: Any) -> list[Any]:
        steps = dig(body, "steps")
        return steps if isinstance(steps, list) else []

    def _blocks(self, events: list[Event]) -> list[Block]:
        blocks = super()._blocks(events)
        if not (events and events[0].whole):
            return blocks
        # A stored interaction also lists its input, and any calls that the server has answered itself.
        return blocks[_last_of([block.parts[0] for block in blocks], "user_input", "function_result") + 1 :]

    def _text_slots(self, block: Block) -> list[Slot]:
        pieces = (
            piece
            for each in map(_holder, block.parts)
            for piece in (objects_at(each, "content") if each.get("type") == "model_output" else [each])
        )
        return filled((piece for piece in pieces if piece.get("type") == "text"), "text")

    def _tool_use(self, block: Block) -> Object:
        step = _holder(block.parts[0])
        return step if step.get("type") == "function_call" else {}

    def _argument_slots(self, block: Block) -> list[Slot]:
        deltas = [each for each in map(_holder, block.parts) if each.get("type") == "arguments_delta"]
        return filled(deltas, "arguments") or present(deltas, "arguments")

    def _text_block(self, text: str) -> Block:
        events = [
            _event("step.start", index=0, step={"type": "model_output"}),
            _event("step.delta", index=0, delta={"type": "text", "text": text}),
            _event("step.stop", index=0),
        ]
        return Block([{"type": "model_output", "content": [{"type": "text", "text": text}]}], events)

    def _ends_content(self, event: Event) -> bool:
        return self.is_last(event) or text_at(_state(event), "status") not in _UNDER_WAY


def _is_for_google(request: Request) -> bool:
    names_a_client = header(request.headers, "x-goog-api-key") or header(request.headers, "x-goog-api-client")
    return bool(names_a_client) or request.host.lower().endswith(".googleapis.com")


def _event(kind: str, **fields: Any) -> Event:
    return Event({"event_type": kind, **fields}, kind)


def _holder(part: Object) -> Object:
    return object_at(part, "step") or object_at(part, "delta") or part


def _state(event: Event) -> Object:
    """The object that holds the interaction's status and errors, if the event has any."""
    return object_at(event.data, "interaction") or object_at(event.data)


def _final_copy(events: list[Event]) -> list[Event]:
    """A stream's last event may repeat all its steps. They are returned in the form of an unstreamed reply."""
    finals = (object_at(event.data, "interaction") for event in events if not event.whole)
    return [Event(final, whole=True) for final in finals if objects_at(final, "steps")][-1:]


def _last_of(steps: list[Object], *types: str) -> int:
    return max((at for at, step in enumerate(steps) if step.get("type") in types), default=-1)
