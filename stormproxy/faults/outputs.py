"""Faults that change a tool's output: on the wire or, for a local tool, inside the next request to the model."""

import random
from abc import abstractmethod
from typing import Any, ClassVar

from stormproxy.dialects import ApiCall, ModelDialect, ToolDialect
from stormproxy.dialects.framing import Event
from stormproxy.dialects.model_input import ToolResult
from stormproxy.dialects.slots import Slot
from stormproxy.faults.base import Fault, Firing
from stormproxy.faults.editing import edit_events
from stormproxy.faults.incoming import Incoming
from stormproxy.wire.json_values import as_text, parse
from stormproxy.wire.messages import Steps, media_type
from stormproxy.wire.pump import play


class ResultFault(Fault):
    needs_tool_name: ClassVar[bool] = False
    """The fault edits tool results only if its rule matches on `tool` or `arguments`, and otherwise the reply."""

    @abstractmethod
    def edit_result(self, shot: Firing, result: ToolResult) -> str | None:
        """Change the result in place and describe the change, or return None if nothing changed."""

    def unfit(self, call: ApiCall) -> str | None:
        if isinstance(call.dialect, ToolDialect):
            return None
        carries_none = isinstance(call.dialect, ModelDialect)
        return "the request carries no tool result" if carries_none else "no tool takes part in this call"


class OutputFault(ResultFault):
    every_part: ClassVar[bool] = False
    """Whether to change every part of an output that has several. By default only the first is changed."""
    why_not: ClassVar[str] = "the output has no place for it"

    @abstractmethod
    def change(self, shot: Firing, value: Any, source: random.Random) -> tuple[Any, str] | None:
        """The new output, and what was done. `value` is text, or a JSON value that may be edited in place."""

    def may_change_structure(self, shot: Firing, value: Any) -> bool:
        return True

    def edit_result(self, shot: Firing, result: ToolResult) -> str | None:
        return self._edit(shot, [result.parts])

    async def apply(self, shot: Firing, backend: Steps) -> Steps:
        incoming = await Incoming.open(shot, backend)
        steps = edit_events(shot, incoming, lambda event: self.edit_event(shot, event), self.why_not)
        if not (incoming.obstacle or incoming.framing.streamed) and _is_prose(incoming):
            steps = self._in_text(shot, incoming)
        async for step in steps:
            yield step

    def edit_event(self, shot: Firing, event: Event) -> str | None:
        assert isinstance(shot.call.dialect, ToolDialect)
        is_greeting = shot.call.opens_websocket and not shot.call.dialect.may_finish(event)
        if (shot.effect or is_greeting) and not self.every_part:
            return None
        return self._edit(shot, shot.call.dialect.outputs(shot.call, event))

    async def _in_text(self, shot: Firing, incoming: Incoming) -> Steps:
        body = await incoming.whole()
        # With surrogateescape, bytes in another charset pass through unchanged.
        page = Slot({"page": "" if isinstance(body, str) else body.decode(errors="surrogateescape")}, "page")
        if page.text and "\0" not in page.text and (effect := self._edit(shot, [[page]])):
            shot.strike(effect)
            steps = play(incoming.with_body(page.text.encode(errors="surrogateescape")))
        else:
            steps = incoming.untouched(body if isinstance(body, str) else self.why_not)
        async for step in steps:
            yield step

    def _edit(self, shot: Firing, copies: list[list[Slot]]) -> str | None:
        effect, seed = None, shot.random.random()
        for part in (part for parts in copies for part in (parts if self.every_part else parts[:1])):
            inner = parse(part.text)
            is_json_text = isinstance(inner, dict | list)
            if not isinstance(part.value, str) and not self.may_change_structure(shot, part.value):
                continue
            # Each copy of the output gets the same random seed, so that all copies change in the same way.
            if changed := self.change(shot, inner if is_json_text else part.value, random.Random(seed)):
                part.put(as_text(changed[0]) if is_json_text else changed[0])
                effect = effect or changed[1]
        return effect


def _is_prose(incoming: Incoming) -> bool:
    kind = media_type(incoming.head.headers)
    return not kind or kind.startswith("text/") or kind.endswith(("xml", "yaml"))
