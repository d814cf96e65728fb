"""A model that is stuck in a loop."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

from cachetools import FIFOCache
from pydantic import PositiveInt

from stormproxy.dialects import ApiCall, ModelDialect
from stormproxy.dialects.framing import Event, framing_for
from stormproxy.dialects.ids import renew_ids
from stormproxy.dialects.model_input import forbids_tools, offered_tools
from stormproxy.faults.base import Fault, Firing, Memory
from stormproxy.faults.incoming import Incoming
from stormproxy.faults.rewriting import with_text_only
from stormproxy.faults.traits import MOST_STEPS, Impact, Traits
from stormproxy.wire.json_values import as_text
from stormproxy.wire.messages import BODY_LIMIT, Data, End, Head, Steps
from stormproxy.wire.pump import play

_CALLS_REMEMBERED = 1000
_NO_TOOL = "the reply calls no tool"
_LAST_WORDS = "I was unable to finish this task."


@dataclass(frozen=True)
class _Loop:
    """The backend's reply that the model is stuck on."""

    head: Head
    events: list[Event]
    had_tools: bool
    """The request listed tools. With some APIs, it need not."""
    repeats: int = 0


class StuckModel(Fault):
    """Once the model has called a tool, it answers each result by making the same call again.

    The repeats never reach the provider, so they cost no tokens. The agent does run the tool each time, for real.
    """

    name = "stuck_model"
    family = "model"
    traits = Traits(
        Impact.LOOP,
        "Limit the number of steps, and tell the user when the limit is reached.",
        hunt={"times": MOST_STEPS + 1},
        alone=True,
    )

    times: PositiveInt | None = None
    """After this many repeats, the model says that it cannot finish. So it does if its tools are taken away."""

    def unfit(self, call: ApiCall) -> str | None:
        if not isinstance(call.dialect, ModelDialect):
            return "the reply is not a model's words"
        return "the provider keeps a WebSocket's conversation" if call.is_websocket else None

    def holds_over(self, call: ApiCall, memory: Memory) -> bool:
        return _loop_of(call, memory) is not None

    def apply(self, shot: Firing, backend: Steps) -> Steps:
        loop = _loop_of(shot.call, shot.memory)
        return self._repeat(shot, loop) if loop else self._watch(shot, backend)

    async def _watch(self, shot: Firing, backend: Steps) -> Steps:
        """Pass the backend's reply on, and remember it if it calls a tool."""
        incoming = await Incoming.open(shot, backend)
        if incoming.obstacle:
            steps = incoming.untouched(incoming.obstacle)
        elif incoming.framing.streamed:
            steps = self._watch_stream(shot, incoming)
        elif isinstance(body := await incoming.whole(), str):
            steps = incoming.untouched(body)
        elif _begin_loop(shot, incoming.head, incoming.framing.split(body)):
            steps = play(incoming.with_body(body))
        else:
            steps = incoming.untouched(_NO_TOOL)
        async for step in steps:
            yield step

    async def _watch_stream(self, shot: Firing, incoming: Incoming) -> Steps:
        events: list[Event] = []
        held: list[Event] = []
        size = 0
        yield incoming.head.reframed()
        while size < BODY_LIMIT and (event := await incoming.take()):
            events.append(event)
            size += len(event.raw)
            # The last events wait until the reply is remembered, because the client may hang up once it has them.
            if held or shot.call.dialect.may_finish(event):
                held.append(event)
            else:
                yield Data(event.raw)
        if not (isinstance(incoming.ending, End) and _begin_loop(shot, incoming.head, events)):
            shot.decline(_NO_TOOL)
        for event in held:
            yield Data(event.raw)
        async for step in incoming.rest():
            yield step

    def _repeat(self, shot: Firing, loop: _Loop) -> Steps:
        call, dialect = shot.call, shot.call.dialect
        assert isinstance(dialect, ModelDialect)
        events, loop = [event.copy() for event in loop.events], replace(loop, repeats=loop.repeats + 1)
        reply = dialect.read(events)
        has_no_tools = forbids_tools(call.body) or (loop.had_tools and not offered_tools(call.body))
        if has_no_tools or (self.times and loop.repeats > self.times):
            dialect.write(events, with_text_only(reply, _LAST_WORDS))
            shot.memory["loops"].pop(_key(call, reply.tool_calls[-1].name), None)
            shot.strike("said that it could not finish")
        else:
            dialect.write(events, replace(reply, tool_calls=reply.tool_calls[-1:]))
            shot.strike(f"called {reply.tool_calls[-1].name} again")
        for event in events:
            renew_ids(event.data, loop.repeats)
        _remember(shot, loop, events)
        framing = framing_for(loop.head.headers)
        pieces = [framing.render(event) for event in events]
        head = loop.head.reframed(None if framing.streamed else len(pieces[0]))
        return play([head, *map(Data, pieces), End()])


def _begin_loop(shot: Firing, head: Head, events: list[Event]) -> bool:
    if calls := shot.call.dialect.read(events).tool_calls:
        _remember(shot, _Loop(head, events, bool(offered_tools(shot.call.body))), events)
        shot.strike(f"got stuck on {calls[-1].name}")
    return bool(calls)


def _remember(shot: Firing, loop: _Loop, sent: list[Event]) -> None:
    loops = shot.memory.setdefault("loops", FIFOCache(_CALLS_REMEMBERED))
    for tool_call in shot.call.dialect.read(sent).tool_calls[-1:]:
        # Some clients make up ids where the provider gives none, or drop the ones that it gives.
        loops[_key(shot.call, tool_call.name)] = loop
        if tool_call.id:
            loops[shot.call.dialect, shot.call.stream, tool_call.id] = loop


def _loop_of(call: ApiCall, memory: Memory) -> _Loop | None:
    """The loop whose last tool call this request answers."""
    loops = memory.get("loops", {})
    results = [each for each in call.conversation.results if each.is_new] if call.conversation else []
    keys = [(call.dialect, call.stream, each.id) for each in results] + [
        _key(call, each.name) for each in results
    ]
    return next((loops[key] for key in keys if key in loops), None)


def _key(call: ApiCall, tool: str) -> Hashable:
    return call.dialect, call.stream, as_text(call.conversation and call.conversation.opening), tool
