"""Replies that are a list of content blocks, which a stream opens, fills and closes by index."""

import copy
from abc import abstractmethod
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, ClassVar

from stormproxy.dialects.base import ModelDialect
from stormproxy.dialects.framing import Event
from stormproxy.dialects.reply import ToolCall, arguments_object
from stormproxy.dialects.slots import Slot, joined, position_of, remove, spread
from stormproxy.wire.json_values import Object, as_text, count_at, text_at


@dataclass(eq=False)
class Block:
    parts: list[Object] = field(default_factory=list)
    """The block itself if it came whole, or else the payloads of its events."""
    events: list[Event] = field(default_factory=list)


class BlockDialect(ModelDialect):
    index_key: ClassVar[str]
    id_key: ClassVar[str]
    arguments_key: ClassVar[str] = "input"

    @abstractmethod
    def _content(self, body: Any) -> list[Any]:
        """The list of blocks in an unstreamed reply."""

    @abstractmethod
    def _text_slots(self, block: Block) -> list[Slot]: ...

    @abstractmethod
    def _tool_use(self, block: Block) -> Object:
        """The object with the call's id and name. It is empty unless the block calls one of the agent's tools."""

    @abstractmethod
    def _argument_slots(self, block: Block) -> list[Slot]:
        """The streamed pieces of a call's arguments."""

    @abstractmethod
    def _text_block(self, text: str) -> Block:
        """A new text block, with `parts` for an unstreamed reply and `events` for a stream."""

    @abstractmethod
    def _ends_content(self, event: Event) -> bool: ...

    def _read_content(self, events: list[Event]) -> tuple[str, tuple[ToolCall, ...]]:
        blocks = self._blocks(events)
        calls = tuple(self._read_call(block) for block in blocks if self._tool_use(block))
        return joined(slot for block in blocks for slot in self._text_slots(block)), calls

    def set_text(self, events: list[Event], text: str) -> None:
        blocks = self._blocks(events)
        if not (slots := [slot for block in blocks for slot in self._text_slots(block)]):
            self._insert(events, blocks, self._text_block(text), next(filter(self._tool_use, blocks), None))
            return
        spoke = [part for block in blocks for part in block.parts if self._text_slots(Block([part]))]
        spread(slots, text)
        emptied = {id(part) for part in spoke if not self._text_slots(Block([part]))}
        if events[0].whole:
            content = self._content(events[0].data)
            content[:] = [block for block in content if id(block) not in emptied]
        else:
            remove(events, [event for event in events if id(event.data) in emptied and "delta" in event.data])

    def set_tool_calls(self, events: list[Event], calls: tuple[ToolCall, ...]) -> None:
        blocks = self._blocks(events)
        old = list(filter(self._tool_use, blocks))
        for call in calls[len(old) :]:
            copies = [event.copy() for event in old[0].events]
            added = Block([event.data for event in copies] or copy.deepcopy(old[0].parts), copies)
            self._write_call(added, call)
            self._insert(events, blocks, added, None)
        for block, call in zip(old, calls, strict=False):
            self._write_call(block, call)
        for block in old[len(calls) :]:
            if events[0].whole:
                remove(self._content(events[0].data), block.parts)
            remove(events, block.events)
            blocks.remove(block)
            self._renumber(blocks)

    def _blocks(self, events: list[Event]) -> list[Block]:
        if events and events[0].whole:
            return [Block([block]) for block in self._content(events[0].data) if isinstance(block, dict)]
        blocks: dict[int, Block] = defaultdict(Block)
        for event in events:
            if (index := count_at(event.data, self.index_key)) is not None:
                blocks[index].parts.append(event.data)
                blocks[index].events.append(event)
        return list(blocks.values())

    def _read_call(self, block: Block) -> ToolCall:
        use = self._tool_use(block)
        arguments = joined(self._argument_slots(block)) or as_text(use.get(self.arguments_key, {}))
        return ToolCall(text_at(use, self.id_key), text_at(use, "name"), arguments)

    def _write_call(self, block: Block, call: ToolCall) -> None:
        use, slots = self._tool_use(block), self._argument_slots(block)
        if call.arguments != self._read_call(block).arguments:
            spread(slots, call.arguments)
            if not slots:
                use[self.arguments_key] = arguments_object(call.arguments)
        use.update({self.id_key: call.id, "name": call.name})

    def _insert(self, events: list[Event], blocks: list[Block], added: Block, before: Block | None) -> None:
        if events[0].whole:
            content = self._content(events[0].data)
            content.insert(position_of(content, before.parts[0]) if before else len(content), added.parts[0])
            return
        ends = (at for at, event in enumerate(events) if self._ends_content(event))
        at = events.index(before.events[0]) if before else next(ends, len(events))
        events[at:at] = added.events
        blocks.insert(blocks.index(before) if before else len(blocks), added)
        self._renumber(blocks)

    def _renumber(self, blocks: list[Block]) -> None:
        for index, block in enumerate(blocks):
            for event in block.events:
                event.data[self.index_key] = index
