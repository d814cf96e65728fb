"""Amazon Bedrock's Converse API."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar
from urllib.parse import unquote

from stormproxy.dialects.base import ApiCall
from stormproxy.dialects.bedrock_errors import BedrockService, exception_in
from stormproxy.dialects.blocks import Block, BlockDialect
from stormproxy.dialects.framing import Event
from stormproxy.dialects.model_input import ModelInput, ToolResult, first_turn, last_spoken, text_of
from stormproxy.dialects.reply import Reply, Usage
from stormproxy.dialects.slots import Slot, filled, present
from stormproxy.wire.json_values import Object, count_at, dig, object_at, objects_at, text_at
from stormproxy.wire.messages import Request

_PATH = re.compile(r"/model/(.+)/(converse|converse-stream|count-tokens)/?$")


class Converse(BedrockService, BlockDialect):
    index_key = "contentBlockIndex"
    id_key = "toolUseId"
    finishes: ClassVar[Mapping[str, str]] = {
        "stop": "end_turn",
        "tool_calls": "tool_use",
        "length": "max_tokens",
        "content_filter": "content_filtered",
        "malformed_tool_call": "malformed_tool_use",
    }

    def recognise(self, request: Request, body: Any) -> ApiCall | None:
        if not (found := _PATH.search(request.path)):
            return None
        return self._call(request, body, unquote(found[1]), stream=found[2].endswith("stream"))

    def conversation(self, body: Any) -> ModelInput:
        messages, uses, results = objects_at(body, "messages"), {}, []
        spoken = last_spoken(messages)
        for at, message in enumerate(messages):
            for block in objects_at(message, "content"):
                if use := object_at(block, "toolUse"):
                    uses[text_at(use, "toolUseId")] = use
                elif result := object_at(block, "toolResult"):
                    use_id = text_at(result, "toolUseId")
                    parts = present(objects_at(result, "content"), "text", "json")
                    # Only some models accept the `status` field, so we change it if it is there but never add it.
                    mark = (Slot(result, "status"), "error") if "status" in result else None
                    failed = result.get("status") == "error"
                    name, arguments = text_at(uses, use_id, "name"), dig(uses, use_id, "input")
                    results.append(ToolResult(use_id, name, parts, failed, mark, at > spoken, arguments))
        return ModelInput(text_of(body, "system"), first_turn(messages), results)

    def is_last(self, event: Event) -> bool:
        return event.name == "metadata"

    def usage_slots(self, event: Event) -> list[Slot]:
        return present([event.data], "usage")

    def read(self, events: list[Event]) -> Reply:
        text, calls = self._read_content(events)
        word, usage, error = "", None, None
        for event in events:
            word = text_at(event.data, "stopReason") or word
            if counts := object_at(event.data, "usage"):
                cache = [
                    count_at(counts, key) or 0 for key in ("cacheReadInputTokens", "cacheWriteInputTokens")
                ]
                sent = count_at(counts, "inputTokens")
                usage = Usage(
                    sent if sent is None else sent + sum(cache), count_at(counts, "outputTokens"), *cache
                )
            error = exception_in(event) or error
        finish = "content_filter" if word == "guardrail_intervened" else self.neutral_finish(word, calls)
        return Reply(text, calls, finish, usage, error)

    def set_finish(self, events: list[Event], word: str) -> None:
        for slot in present((event.data for event in events), "stopReason"):
            slot.put(word)

    def set_output_tokens(self, events: list[Event], tokens: int) -> None:
        for event in events:
            if usage := object_at(event.data, "usage"):
                usage.update(outputTokens=tokens, totalTokens=(count_at(usage, "inputTokens") or 0) + tokens)

    def _content(self, body: Any) -> list[Any]:
        content = dig(body, "output", "message", "content")
        return content if isinstance(content, list) else []

    def _text_slots(self, block: Block) -> list[Slot]:
        cited = [each for part in block.parts for each in objects_at(part, "citationsContent", "content")]
        return filled([*(object_at(part, "delta") or part for part in block.parts), *cited], "text")

    def _tool_use(self, block: Block) -> Object:
        use = object_at(block.parts[0], "start", "toolUse") or object_at(block.parts[0], "toolUse")
        return {} if use.get("type") == "server_tool_use" else use

    def _argument_slots(self, block: Block) -> list[Slot]:
        deltas = [object_at(part, "delta", "toolUse") for part in block.parts]
        return filled(deltas, "input") or present(deltas, "input")

    def _text_block(self, text: str) -> Block:
        delta = Event({"contentBlockIndex": 0, "delta": {"text": text}}, "contentBlockDelta")
        return Block([{"text": text}], [delta, Event({"contentBlockIndex": 0}, "contentBlockStop")])

    def _ends_content(self, event: Event) -> bool:
        return event.name in ("messageStop", "metadata")
