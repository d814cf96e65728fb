"""Faults in which the connection fails."""

import math
from typing import Annotated

from pydantic import AfterValidator

from stormproxy.config.documents import one_of
from stormproxy.dialects import ApiCall, stdio
from stormproxy.dialects.framing.websocket import packed
from stormproxy.faults.base import Fault, Firing
from stormproxy.faults.incoming import Incoming
from stormproxy.faults.midway import MidwayFault, ResponseProgress
from stormproxy.faults.places import EVERY_PLACE
from stormproxy.faults.traits import CHECK_THE_FINISH, Impact, Traits
from stormproxy.wire.messages import Cut, Data, End, Reset, Steps
from stormproxy.wire.websocket import Message, may_be_sent


def _close_code(code: int) -> int:
    if not may_be_sent(code):
        raise ValueError(
            f"a WebSocket cannot be closed with {code}; use 1000-1003, 1007-1014 or 3000-4999. "
            "For 1006, leave close_code out"
        )
    return code


class Unreachable(Fault):
    """The connection fails before the backend has the request, as when the host is down."""

    name = "unreachable"
    family = "connection"
    calls_backend = False
    traits = Traits(Impact.NO_CONNECTION)

    async def apply(self, shot: Firing, backend: Steps) -> Steps:
        shot.strike("reset before the request was passed on")
        yield Reset()


class ResetConnection(MidwayFault):
    """The connection is reset (TCP RST) part-way. Over HTTP/2 only the stream is reset."""

    name = "reset"
    family = "connection"
    traits = Traits(Impact.ERROR, CHECK_THE_FINISH)

    async def strike(self, shot: Firing, progress: ResponseProgress) -> Steps:
        shot.strike(f"reset {progress.where}")
        yield Reset()


class CutConnection(MidwayFault):
    """The connection closes part-way, with the HTTP body unfinished. Over HTTP/2 the stream is reset."""

    name = "cut"
    family = "connection"
    traits = Traits(Impact.ERROR, CHECK_THE_FINISH, rank=13, variants=EVERY_PLACE)

    close_code: Annotated[int, AfterValidator(_close_code)] | None = None
    """For a WebSocket: close it with this code, such as 1011. By default there is no close frame (1006)."""
    close_reason: str = ""
    """The words that go with `close_code`."""

    async def strike(self, shot: Firing, progress: ResponseProgress) -> Steps:
        if self.close_code and shot.call.is_websocket:
            shot.strike(f"closed with {self.close_code} {progress.where}")
            yield Data(packed(Message.closing(self.close_code, self.close_reason)))
            yield End()
        else:
            shot.strike(f"cut {progress.where}")
            yield Cut()


class ServerExit(Fault):
    """An MCP server on stdio exits during the call. Every call fails until the client starts the server again."""

    name = "server_exit"
    family = "connection"
    traits = Traits(
        Impact.ERROR,
        "Catch the closed connection, and start the server again. The call may have taken effect, "
        "so repeat a write only with its idempotency key.",
        hunt={"phase": "response"},
        rank=1,
    )

    phase: Annotated[str, one_of("phase", ("request", "response"))] = "request"
    """`request` exits before the tool runs; `response` exits after it has acted."""

    def unfit(self, call: ApiCall) -> str | None:
        return None if call.request.scheme == stdio.SCHEME else "the call is not to an MCP server on stdio"

    async def apply(self, shot: Firing, backend: Steps) -> Steps:
        if self.phase == "response":
            await (await Incoming.open(shot, backend)).whole()
        shot.strike(f"the server exited {'after' if self.phase == 'response' else 'before'} the tool ran")
        yield Reset()


class DropResponse(Fault):
    """The backend acts, and its reply is lost. An agent that retries will write twice, for real."""

    name = "drop_response"
    family = "connection"
    traits = Traits(Impact.ERROR, rank=1)

    keep_open: bool = False
    """For a WebSocket: leave it open, so that nothing tells the agent of the loss."""

    async def apply(self, shot: Firing, backend: Steps) -> Steps:
        incoming = await Incoming.open(shot, backend)
        if shot.call.opens_websocket and not incoming.obstacle:
            async for step in self._drop_message(shot, incoming):
                yield step
            return
        if not incoming.head.status:
            async for step in incoming.untouched("there was no response"):
                yield step
            return
        # Wait for the backend to finish acting. A GET's stream may never end, so that one is not waited for.
        if not incoming.framing.streamed:
            await incoming.whole()
        elif shot.call.request.method != "GET":
            while (event := await incoming.take()) and not shot.call.dialect.is_last(event):
                pass
        if self.keep_open and shot.call.is_websocket and not shot.call.opens_websocket:
            await shot.delay(math.inf, "dropped the backend's response")
        shot.strike(f"dropped the backend's {incoming.head.status if shot.call.dialect.is_http else 'reply'}")
        yield Cut()

    async def _drop_message(self, shot: Firing, incoming: Incoming) -> Steps:
        """Drop the first message that follows one of the agent's."""
        yield incoming.head
        while (event := await incoming.peek()) and not shot.call.dialect.may_finish(event):
            await incoming.take()
            yield Data(event.raw)
        if event is None or event.is_filler:
            shot.decline("the backend answered no message")
        else:
            await incoming.take()
            shot.strike("dropped the backend's first reply")
            # A fault counts as delivered when its next step is sent, and clients ignore a ping.
            yield Data(incoming.framing.comment) if self.keep_open else Cut()
        async for step in incoming.rest():
            yield step
