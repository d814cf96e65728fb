"""Faults that change what a reply says and leave it well formed."""

import time
from abc import abstractmethod
from dataclasses import dataclass, replace

from stormproxy.dialects import ApiCall, ModelDialect
from stormproxy.dialects.framing import Event
from stormproxy.dialects.reply import Reply, ToolCall
from stormproxy.faults.base import Fault, Firing
from stormproxy.faults.incoming import Incoming
from stormproxy.wire.messages import BODY_LIMIT, Data, End, Steps

_KEEPALIVE_SECONDS = 0.5


@dataclass(frozen=True)
class Rewrite:
    reply: Reply
    effect: str


class RewritingFault(Fault):
    """A stream is passed on until the first event that may change. The rest is held, edited and then sent."""

    @abstractmethod
    def rewrite(self, shot: Firing, reply: Reply, said: str) -> Rewrite | str:
        """Returns the new reply, or why the fault does not apply. `said` is text that the agent already has."""

    def must_hold(self, part: Reply, said: str) -> bool:
        """Whether the event that carries `part` may change, and so must be held back."""
        return part.has_content

    def unfit(self, call: ApiCall) -> str | None:
        return None if isinstance(call.dialect, ModelDialect) else "the reply is not a model's words"

    async def apply(self, shot: Firing, backend: Steps) -> Steps:
        dialect = shot.call.dialect
        assert isinstance(dialect, ModelDialect)
        incoming = await Incoming.open(shot, backend)
        if incoming.obstacle:
            steps = incoming.untouched(incoming.obstacle)
        elif incoming.framing.streamed:
            steps = self._in_stream(shot, dialect, incoming)
        else:
            steps = self._in_body(shot, dialect, incoming)
        async for step in steps:
            yield step

    async def _in_body(self, shot: Firing, dialect: ModelDialect, incoming: Incoming) -> Steps:
        body = await incoming.whole()
        edited = (
            body if isinstance(body, str) else self._edit(shot, dialect, [], incoming.framing.split(body))
        )
        if isinstance(edited, str):
            async for step in incoming.untouched(edited):
                yield step
        else:
            for step in incoming.with_body(incoming.framing.render(edited[0])):
                yield step

    async def _in_stream(self, shot: Firing, dialect: ModelDialect, incoming: Incoming) -> Steps:
        sent: list[Event] = []
        held: list[Event] = []
        said, size, quiet_since = "", 0, time.monotonic()
        yield incoming.head.reframed()
        while size < BODY_LIMIT and (event := await incoming.take()):
            size += len(event.raw)
            part = dialect.read([event])
            if held or part.finish or dialect.is_last(event) or self.must_hold(part, said):
                held.append(event)
                if time.monotonic() - quiet_since > _KEEPALIVE_SECONDS:
                    quiet_since = time.monotonic()
                    # A keep-alive stops the agent's read timeout from firing while we hold events back.
                    yield Data(dialect.keepalive(incoming.framing))
            else:
                sent.append(event)
                said += part.text
                yield Data(event.raw)

        complete = isinstance(incoming.ending, End)
        edited = self._edit(shot, dialect, sent, held) if complete else "the stream broke off or was too long"
        if isinstance(edited, str):
            shot.decline(edited)
            edited = held
        for event in edited:
            yield Data(incoming.framing.render(event))
        async for step in incoming.rest():
            yield step

    def _edit(
        self, shot: Firing, dialect: ModelDialect, sent: list[Event], held: list[Event]
    ) -> list[Event] | str:
        old = dialect.read(sent + held)
        if old.error or not (old.finish or old.has_content):
            return "the backend's reply holds no answer"
        rewrite = self.rewrite(shot, old, dialect.read(sent).text)
        if isinstance(rewrite, str):
            return rewrite
        # Sent events cannot change, so copies are edited, and the result is checked against what the agent will get.
        shadows = [event.copy() for event in sent]
        events = shadows + [event.copy() for event in held]
        dialect.write(events, rewrite.reply)
        gone = set(shadows)
        edited = [event for event in events if event not in gone]
        if dialect.read(sent + edited) == old:
            return "the reply would not change"
        shot.strike(rewrite.effect)
        return edited


class ToolCallFault(RewritingFault):
    @abstractmethod
    def change(self, shot: Firing, reply: Reply, call: ToolCall) -> Rewrite | str:
        """Returns the new reply, or why the fault does not apply. `call` is the reply's last tool call."""

    def must_hold(self, part: Reply, said: str) -> bool:
        return bool(part.tool_calls)

    def rewrite(self, shot: Firing, reply: Reply, said: str) -> Rewrite | str:
        return (
            self.change(shot, reply, reply.tool_calls[-1]) if reply.tool_calls else "the reply calls no tool"
        )


def with_text_only(reply: Reply, text: str, finish: str = "stop") -> Reply:
    return replace(reply, text=text, tool_calls=(), finish=finish)
