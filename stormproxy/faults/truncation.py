"""Faults in which a reply stops short, and the connection behaves as if all were well."""

import math
from dataclasses import replace
from typing import Literal

from pydantic import NonNegativeInt

from stormproxy.dialects.reply import CHARACTERS_PER_TOKEN, Reply, ToolCall
from stormproxy.faults.base import Firing
from stormproxy.faults.incoming import Incoming
from stormproxy.faults.midway import MidwayFault, ResponseProgress
from stormproxy.faults.places import EVERY_PLACE
from stormproxy.faults.rewriting import Rewrite, RewritingFault, ToolCallFault
from stormproxy.faults.traits import CHECK_THE_CALL, CHECK_THE_FINISH, Impact, Traits
from stormproxy.wire.messages import Data, End, Steps

# If `tokens` is not set, this many are sent at once. The rest is held, because its length decides the cut.
_LIVE_TOKENS = 3


class EarlyEnd(MidwayFault):
    """A stream ends cleanly with no terminal event. SDKs raise nothing."""

    name = "early_end"
    family = "truncation"
    streams_only = True
    needs_next_event = True
    traits = Traits(Impact.CORRUPTION, CHECK_THE_FINISH, rank=3, variants=EVERY_PLACE)

    async def strike(self, shot: Firing, progress: ResponseProgress) -> Steps:
        shot.strike(f"ended cleanly {progress.where}")
        yield End()


class TruncatedBody(MidwayFault):
    """A well-framed response holds half of the body, or a stream ends cleanly inside an event."""

    name = "truncated_body"
    family = "truncation"
    needs_next_event = True
    traits = Traits(Impact.CORRUPTION, CHECK_THE_FINISH)

    async def in_body(self, shot: Firing, incoming: Incoming, body: bytes) -> Steps:
        size = len(body.strip()) // 2
        shot.strike(f"kept {size} of {len(body)} bytes")
        for step in incoming.with_body(body[:size]):
            yield step

    async def strike(self, shot: Firing, progress: ResponseProgress) -> Steps:
        event = await progress.incoming.take()
        assert event is not None
        shot.strike(f"ended inside an event, {progress.where}")
        yield Data(event.raw[: len(event.raw) // 2])
        yield End()


class MaxTokens(RewritingFault):
    """The model runs out of output tokens: its text or tool call stops, and the finish reason says so."""

    name = "max_tokens"
    family = "truncation"
    traits = Traits(Impact.CORRUPTION, CHECK_THE_FINISH, rank=10)

    tokens: NonNegativeInt | None = None
    """Tokens to keep, at four characters each. By default half of the reply."""

    def must_hold(self, part: Reply, said: str) -> bool:
        tokens = _LIVE_TOKENS if self.tokens is None else self.tokens
        return bool(part.tool_calls) or len(said) + len(part.text) > tokens * CHARACTERS_PER_TOKEN

    def rewrite(self, shot: Firing, reply: Reply, said: str) -> Rewrite | str:
        total = len(reply.text) + sum(len(call.arguments) for call in reply.tool_calls)
        if self.tokens is None:
            limit = max(total // 2, len(said))
        elif (limit := self.tokens * CHARACTERS_PER_TOKEN) >= total:
            return f"the reply fits in {self.tokens} tokens"
        room, calls = limit - len(reply.text), []
        for call in reply.tool_calls:
            if room > 0:
                calls.append(replace(call, arguments=call.arguments[:room]))
            room -= len(call.arguments)
        usage = reply.usage and replace(reply.usage, output_tokens=math.ceil(limit / CHARACTERS_PER_TOKEN))
        shortened = Reply(reply.text[:limit], tuple(calls), "length", usage)
        return Rewrite(shortened, f"stopped after {limit} of {total} characters")


class TruncatedToolCall(ToolCallFault):
    """A tool call's arguments stop short. Providers that send them parsed leave out the unfinished ones."""

    name = "truncated_tool_call"
    family = "truncation"
    traits = Traits(Impact.CORRUPTION, CHECK_THE_CALL, variants=({"at": "last_value"},))

    at: Literal["middle", "last_value"] = "middle"
    """With `last_value` they stop just before the last value ends, so a lenient parser reads 18.5 as 18."""
    silent: bool = False
    """Keep the original finish reason. By default the finish reason says that the tokens ran out."""

    def change(self, shot: Firing, reply: Reply, call: ToolCall) -> Rewrite | str:
        kept = call.arguments[: len(call.arguments) // 2]
        if self.at == "last_value":
            kept = call.arguments.rstrip('"]} \t\r\n')[:-1].rstrip(".")
        calls = (*reply.tool_calls[:-1], replace(call, arguments=kept))
        effect = f"kept {len(kept)} of {len(call.arguments)} characters of the arguments of {call.name}"
        return Rewrite(
            replace(reply, tool_calls=calls, finish=reply.finish if self.silent else "length"), effect
        )
