"""Bedrock's InvokeModel, whose bodies are each model's own, while its errors and framing are Bedrock's."""

import re
from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import unquote

from stormproxy.dialects.anthropic import Anthropic
from stormproxy.dialects.base import ApiCall, ModelDialect
from stormproxy.dialects.bedrock import Converse
from stormproxy.dialects.bedrock_errors import BedrockService, exception_in
from stormproxy.dialects.framing import Event
from stormproxy.dialects.framing.aws import CHUNK
from stormproxy.dialects.model_input import ModelInput
from stormproxy.dialects.openai_chat import OpenAIChat
from stormproxy.dialects.reply import Reply, ToolCall, Usage
from stormproxy.dialects.slots import Slot, present
from stormproxy.wire.json_values import count_at, dig, object_at, objects_at, text_at
from stormproxy.wire.messages import Request

_PATH = re.compile(r"/model/(.+)/(invoke|invoke-with-response-stream)/?$")
_METRICS = "amazon-bedrock-invocationMetrics"
_GUARDRAIL = "amazon-bedrock-guardrailAction"


class _NestedConverse(Converse):
    """Amazon Nova's format. It is Converse's, but a stream nests each event under its name."""

    def is_last(self, event: Event) -> bool:
        return super().is_last(_unnested(event))

    def usage_slots(self, event: Event) -> list[Slot]:
        return super().usage_slots(_unnested(event))

    def read(self, events: list[Event]) -> Reply:
        return super().read(list(map(_unnested, events)))

    def write(self, events: list[Event], reply: Reply) -> None:
        outer = {_unnested(event): event for event in events}
        super().write(inner := list(outer), reply)
        events[:] = [outer.get(event) or Event({event.name: event.data}) for event in inner]


class _Invoked(BedrockService, ModelDialect):
    """Adds to a model's own format what Bedrock puts around it, such as token counts in a stream's last chunk."""

    model_format: ClassVar[ModelDialect]

    def recognise(self, request: Request, body: Any) -> ApiCall | None:
        if not (found := _PATH.search(request.path)):
            return None
        return self._call(request, body, unquote(found[1]), stream=found[2].endswith("stream"))

    def conversation(self, body: Any) -> ModelInput:
        return self.model_format.conversation(body)

    def is_last(self, event: Event) -> bool:
        return _METRICS in object_at(event.data) or self.model_format.is_last(event)

    def usage_slots(self, event: Event) -> list[Slot]:
        return self.model_format.usage_slots(event) + present([event.data], _METRICS)

    def read(self, events: list[Event]) -> Reply:
        reply = self.model_format.read(events)
        for event in events:
            if (counts := object_at(event.data, _METRICS)) and not reply.usage:
                usage = Usage(count_at(counts, "inputTokenCount"), count_at(counts, "outputTokenCount"))
                reply = replace(reply, usage=usage)
            if dig(event.data, _GUARDRAIL) == "INTERVENED":
                reply = replace(reply, finish="content_filter")
            if error := exception_in(event):
                reply = replace(reply, error=error)
        return reply

    def write(self, events: list[Event], reply: Reply) -> None:
        old = self.read(events)
        self.model_format.write(events, reply)
        if reply.usage and reply.usage != old.usage and reply.usage.output_tokens is not None:
            self.set_output_tokens(events, reply.usage.output_tokens)
        for event in events:
            event.name = event.name if event.raw else CHUNK

    def set_text(self, events: list[Event], text: str) -> None:
        self.write(events, replace(self.read(events), text=text))

    def set_tool_calls(self, events: list[Event], calls: tuple[ToolCall, ...]) -> None:
        self.write(events, replace(self.read(events), tool_calls=calls))

    def set_finish(self, events: list[Event], word: str) -> None:
        self.write(events, replace(self.read(events), finish=word))

    def set_output_tokens(self, events: list[Event], tokens: int) -> None:
        self.model_format.write(events, replace(self.read(events), usage=Usage(output_tokens=tokens)))
        for event in events:
            if counts := object_at(event.data, _METRICS):
                counts["outputTokenCount"] = tokens


class _Claude(_Invoked):
    model_format = Anthropic()
    finishes = Anthropic.finishes


class _Chat(_Invoked):
    """OpenAI's Chat format, which gpt-oss, Qwen and other open models use."""

    model_format = OpenAIChat()
    finishes = OpenAIChat.finishes


class _Nova(_Invoked):
    """This also stands for the formats that we do not know, of which it reads only errors and a stream's tokens."""

    model_format = _NestedConverse()
    finishes = Converse.finishes


_CLAUDE, _CHAT, _NOVA = _Claude(), _Chat(), _Nova()


class Bedrock(Converse):
    """Both operations go by one name in rules and sessions, so a request's body decides how it is read."""

    def recognise(self, request: Request, body: Any) -> ApiCall | None:
        if _PATH.search(request.path):
            return _format_of(body).recognise(request, body)
        return super().recognise(request, body)

    def conversation(self, body: Any) -> ModelInput:
        return _format_of(body).conversation(body)


def _format_of(body: Any) -> ModelDialect:
    if text_at(body, "anthropic_version"):
        return _CLAUDE
    # In Converse's format, content is always a list of blocks that have no `type`.
    is_chat = any(
        text_at(message, "content") or any("type" in part for part in objects_at(message, "content"))
        for message in objects_at(body, "messages")
    )
    return _CHAT if is_chat else _NOVA


def _unnested(event: Event) -> Event:
    """The event inside a chunk. It shares the chunk's data, so an edit changes both."""
    fields = object_at(event.data).items() if event.name == CHUNK else ()
    inner = (Event(data, name) for name, data in fields if isinstance(data, dict) and name != _METRICS)
    return next(inner, event)
