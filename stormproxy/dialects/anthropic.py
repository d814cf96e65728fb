"""Anthropic's Messages API, direct or through Vertex."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, ClassVar

from stormproxy.dialects.api_errors import Allowances, ApiError, ErrorKind, json_response, retry_after_header
from stormproxy.dialects.base import ApiCall
from stormproxy.dialects.blocks import Block, BlockDialect
from stormproxy.dialects.framing import Event, Framing
from stormproxy.dialects.model_input import (
    ModelInput,
    ToolResult,
    first_turn,
    last_spoken,
    text_of,
    text_parts,
)
from stormproxy.dialects.reply import Reply, Usage, error_in
from stormproxy.dialects.slots import Slot, filled, present
from stormproxy.wire.json_values import Object, count_at, dig, object_at, objects_at, text_at
from stormproxy.wire.messages import Headers, Request, Response, header

_ERRORS = {
    ErrorKind.RATE_LIMIT: (429, "This request would exceed your organization's rate limit."),
    ErrorKind.QUOTA: (429, "You have reached your spend limit for this month."),
    ErrorKind.OVERLOADED: (529, "Overloaded"),
    ErrorKind.SERVER: (500, "Internal server error"),
    ErrorKind.AUTH: (401, "invalid API key"),
    ErrorKind.CONTEXT: (400, "prompt is too long: 204800 tokens > 200000 maximum"),
    ErrorKind.REJECTED: (400, "The request was rejected."),
}
_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_INPUTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class Anthropic(BlockDialect):
    name = "anthropic"
    title = "Anthropic"
    index_key = "index"
    id_key = "id"
    finishes: ClassVar[Mapping[str, str]] = {
        "stop": "end_turn",
        "tool_calls": "tool_use",
        "length": "max_tokens",
        "content_filter": "refusal",
    }

    def recognise(self, request: Request, body: Any) -> ApiCall | None:
        path, model = request.path.rstrip("/"), text_at(body, "model")
        if text_at(body, "anthropic_version") and path.endswith((":rawPredict", ":streamRawPredict")):
            model = path.rpartition("/")[2].partition(":")[0]
        elif not path.endswith(("/messages", "/messages/count_tokens")) or (
            not header(request.headers, "anthropic-version") and not (model and objects_at(body, "messages"))
        ):
            return None
        return self._call(request, body, model, stream=dig(body, "stream") is True)

    def conversation(self, body: Any) -> ModelInput:
        messages, uses, results = objects_at(body, "messages"), {}, []
        spoken = last_spoken(messages)
        for at, message in enumerate(messages):
            for block in objects_at(message, "content"):
                if block.get("type") == "tool_use":
                    uses[text_at(block, "id")] = block
                elif block.get("type") == "tool_result":
                    use, parts = text_at(block, "tool_use_id"), text_parts(block, "content")
                    failed, mark = block.get("is_error") is True, (Slot(block, "is_error"), True)
                    name, arguments = text_at(uses, use, "name"), dig(uses, use, "input")
                    results.append(ToolResult(use, name, parts, failed, mark, at > spoken, arguments))
        return ModelInput(text_of(body, "system"), first_turn(messages), results)

    def error(self, call: ApiCall, api_error: ApiError) -> Response:
        status, body = _describe(api_error)
        return json_response(
            status, body, (("request-id", body["request_id"]), *retry_after_header(api_error))
        )

    def limit_headers(self, allowances: Allowances, now: float) -> Headers:
        return tuple(
            (f"anthropic-ratelimit-{unit}-{name}", str(value))
            for unit, each in allowances.items()
            for name, value in (
                ("limit", each.limit),
                ("remaining", each.remaining),
                ("reset", f"{datetime.fromtimestamp(math.ceil(now + each.reset), UTC):%Y-%m-%dT%H:%M:%SZ}"),
            )
        )

    def stream_error(self, call: ApiCall, api_error: ApiError, sent: list[Event]) -> Event:
        return Event(_describe(api_error)[1], "error")

    def is_last(self, event: Event) -> bool:
        return text_at(event.data, "type") == "message_stop"

    def keepalive(self, framing: Framing) -> bytes:
        return framing.render(Event({"type": "ping"}, "ping")) if framing.comment else b""

    def usage_slots(self, event: Event) -> list[Slot]:
        return present([event.data, object_at(event.data, "message")], "usage")

    def read(self, events: list[Event]) -> Reply:
        text, calls = self._read_content(events)
        counts: Object = {}
        word, error = "", None
        for event in events:
            for slot in self.usage_slots(event):
                counts |= {key: count for key, count in object_at(slot.value).items() if type(count) is int}
            word = text_at(_ending(event), "stop_reason") or word
            error = error_in(event.data) or error
        fresh, written, cached = (counts.get(key, 0) for key in _INPUTS)
        usage = Usage(fresh + written + cached, count_at(counts, "output_tokens"), cached, written)
        return Reply(text, calls, self.neutral_finish(word, calls), usage if counts else None, error)

    def set_finish(self, events: list[Event], word: str) -> None:
        for ending in map(_ending, events):
            if "stop_reason" in ending:
                ending.update(stop_reason=word, stop_sequence=None)
                if word == "refusal":
                    ending["stop_details"] = {"type": "refusal", "category": None, "explanation": None}

    def set_output_tokens(self, events: list[Event], tokens: int) -> None:
        for event in events:
            if usage := object_at(event.data, "usage"):
                usage["output_tokens"] = tokens

    def _content(self, body: Any) -> list[Any]:
        content = dig(body, "content")
        return content if isinstance(content, list) else []

    def _text_slots(self, block: Block) -> list[Slot]:
        return filled(
            (each for each in _holders(block) if each.get("type") in ("text", "text_delta")), "text"
        )

    def _tool_use(self, block: Block) -> Object:
        return next((each for each in _holders(block)[:1] if each.get("type") == "tool_use"), {})

    def _argument_slots(self, block: Block) -> list[Slot]:
        return filled(_holders(block), "partial_json") or present(_holders(block), "partial_json")

    def _text_block(self, text: str) -> Block:
        payloads: dict[str, Object] = {
            "content_block_start": {"content_block": {"type": "text", "text": ""}},
            "content_block_delta": {"delta": {"type": "text_delta", "text": text}},
            "content_block_stop": {},
        }
        events = [Event({"type": name, "index": 0, **fields}, name) for name, fields in payloads.items()]
        return Block([{"type": "text", "text": text}], events)

    def _ends_content(self, event: Event) -> bool:
        return text_at(event.data, "type") in ("message_delta", "message_stop")


def _holders(block: Block) -> list[Object]:
    return [object_at(part, "content_block") or object_at(part, "delta") or part for part in block.parts]


def _ending(event: Event) -> Object:
    return object_at(event.data) if event.whole else object_at(event.data, "delta")


def _describe(api_error: ApiError) -> tuple[int, Object]:
    usual, message = api_error.pick(_ERRORS)
    status = api_error.status or usual
    kind = _TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    error: Object = {"type": kind, "message": api_error.message or message}
    if api_error.error_kind is ErrorKind.QUOTA and status == 429:
        error["details"] = {"error_code": "enforced_spend_limit_reached"}
    return status, {"type": "error", "error": error, "request_id": f"req_{api_error.request_id[:24]}"}
