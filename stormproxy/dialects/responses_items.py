"""The output items of a Responses reply. A stream repeats each item's content up to four times."""

from collections import defaultdict
from dataclasses import dataclass, field

from stormproxy.dialects.framing import Event
from stormproxy.dialects.slots import Slot, filled, joined, spread
from stormproxy.wire.json_values import Object, count_at, object_at, objects_at, text_at

TERMINAL = ("response.completed", "response.incomplete", "response.failed", "response.done")
"""The events that end a response. The last one is Realtime's."""
# Realtime also sends words as the transcript of speech, and its beta has other names for both.
_WORDS = {"output_text": "text", "text": "text", "output_audio": "transcript", "audio": "transcript"}
_TEXT_EVENTS = ("output_text", "text", "output_audio_transcript", "audio_transcript")


def kind_of(event: Event) -> str:
    return text_at(event.data, "type")


def final_response(events: list[Event]) -> Object:
    for event in reversed(events):
        if event.whole:
            return object_at(event.data)
        if kind_of(event) in TERMINAL:
            return object_at(event.data, "response")
    return {}


@dataclass
class Repeated:
    """A text that a stream sends first in deltas, and then again in complete copies."""

    deltas: list[Slot] = field(default_factory=list)
    copies: list[Slot] = field(default_factory=list)

    @property
    def text(self) -> str:
        return joined(self.deltas) or joined(self.copies[-1:])

    def put(self, text: str, /) -> None:
        spread(self.deltas, text)
        for copy in self.copies:
            copy.put(text)


@dataclass(eq=False)
class Item:
    events: list[Event] = field(default_factory=list)
    final: Object | None = None
    """The item's copy in the final response object."""

    @property
    def copies(self) -> list[Object]:
        found = [item for event in self.events if (item := object_at(event.data, "item"))]
        return found + ([self.final] if self.final else [])

    @property
    def finished(self) -> list[Object]:
        done = [object_at(data, "item") for data in self._payloads("output_item.done")]
        return done + ([self.final] if self.final else [])

    def field(self, key: str) -> str:
        return joined(filled(self.copies, key)[:1])

    @property
    def texts(self) -> list[Repeated]:
        parts: dict[int, Repeated] = defaultdict(Repeated)
        for data in self._payloads(*(f"{name}.delta" for name in _TEXT_EVENTS)):
            parts[count_at(data, "content_index") or 0].deltas += filled([data], "delta")
        for data in self._payloads(*(f"{name}.done" for name in _TEXT_EVENTS)):
            parts[count_at(data, "content_index") or 0].copies += filled([data], "text") or filled(
                [data], "transcript"
            )
        for data in self._payloads("content_part.done"):
            parts[count_at(data, "content_index") or 0].copies += _output_text(object_at(data, "part"))
        for item in self.finished:
            for index, part in enumerate(objects_at(item, "content")):
                parts[index].copies += _output_text(part)
        return [part for _, part in sorted(parts.items()) if part.text]

    @property
    def arguments(self) -> Repeated:
        holders = self._payloads("function_call_arguments.done") + self.finished
        deltas = filled(self._payloads("function_call_arguments.delta"), "delta")
        return Repeated(deltas, [Slot(holder, "arguments") for holder in holders])

    def _payloads(self, *kinds: str) -> list[Object]:
        wanted = [f"response.{kind}" for kind in kinds]
        return [event.data for event in self.events if kind_of(event) in wanted]


def _output_text(part: Object) -> list[Slot]:
    key = _WORDS.get(text_at(part, "type"))
    return filled([part], key) if key else []


def items_of(events: list[Event]) -> list[Item]:
    streamed: dict[int, Item] = defaultdict(Item)
    for event in events:
        if (index := count_at(event.data, "output_index")) is not None:
            streamed[index].events.append(event)
    items = list(streamed.values())
    # Streamed and final items are paired by type and order, because some gateways change the id at the end.
    waiting: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        waiting[item.field("type") or ("message" if item.texts else "")].append(item)
    for final in objects_at(final_response(events), "output"):
        if candidates := waiting[text_at(final, "type")]:
            candidates.pop(0).final = final
        else:
            items.append(Item(final=final))
    return items


def message_item(text: str, like: str) -> Item:
    """A new message, with every event that announces one."""

    def part(words: str) -> Object:
        return {"type": "output_text", "annotations": [], "logprobs": [], "text": words}

    def message(status: str, *parts: Object) -> Object:
        return {"id": name, "type": "message", "status": status, "role": "assistant", "content": list(parts)}

    name = f"msg_{like.removeprefix('resp_')}"
    place = {"item_id": name, "content_index": 0}
    payloads: dict[str, Object] = {
        "response.output_item.added": {"item": message("in_progress")},
        "response.content_part.added": {**place, "part": part("")},
        "response.output_text.delta": {**place, "delta": text, "logprobs": []},
        "response.output_text.done": {**place, "text": text, "logprobs": []},
        "response.content_part.done": {**place, "part": part(text)},
        "response.output_item.done": {"item": message("completed", part(text))},
    }
    common = {"sequence_number": 0, "output_index": 0}
    events = [Event({"type": kind, **common, **fields}, kind) for kind, fields in payloads.items()]
    return Item(events, message("completed", part(text)))
