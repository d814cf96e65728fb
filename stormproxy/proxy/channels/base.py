"""What every channel does: carry out its exchanges' actions, and end them when the probe hangs up."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from stormproxy.proxy.exchange import Dial, Exchange
from stormproxy.proxy.interceptor import Interceptor
from stormproxy.proxy.lanes import Lane
from stormproxy.proxy.late_requests import Sender
from stormproxy.proxy.pauses import Pauses
from stormproxy.wire.json_values import Object
from stormproxy.wire.messages import Request, Step, Wait

type Send = Callable[[bytes, bytes], None]
"""Sends the probe a tag and a payload."""


@dataclass
class ChannelContext:
    """What the channels of one proxy share with each other, and with its HTTP connections."""

    interceptor: Interceptor
    agent_roots: Path
    servers: dict[str, Callable[[Request], Exchange | None]] = field(default_factory=dict)
    """Finds the tool call that caused a stdio server's request, by the proxy credentials that the server was given."""
    claims: dict[int, Exchange] = field(default_factory=dict)
    """The function's call that is sending on a connection, by the connection's port at the agent's end."""


class Channel(ABC):
    def __init__(self, context: ChannelContext, lane: Lane, send: Send, parent: Exchange | None) -> None:
        self._context = context
        self._lane = lane
        self._send = send
        self._parent = parent
        self._open: dict[Exchange, Pauses] = {}

    @property
    def is_live(self) -> bool:
        """Whether calls go to the real tools, and are not answered from a recording."""
        return not (self._lane.scope.playback or self._context.interceptor.recording)

    @abstractmethod
    def greet(self, hello: Object) -> Object:
        """Returns what the probe needs to know, beside whether the channel is live."""

    @abstractmethod
    def receive(self, tag: bytes, payload: bytes) -> None: ...

    def close(self) -> None:
        for exchange in list(self._open):
            self._abandon(exchange)

    @abstractmethod
    def _dial(self, exchange: Exchange) -> None:
        """Let the real tool have the call."""

    @abstractmethod
    def _give(self, exchange: Exchange, step: Step) -> None:
        """Pass a step of the reply to the agent."""

    def _begin(self, request: Request, sender: Sender | None = None) -> Exchange:
        exchange = self._context.interceptor.begin(self._lane, request, self._parent, sender)
        pauses = self._open[exchange] = Pauses()
        exchange.interrupt = pauses.end
        return exchange

    def _abandon(self, exchange: Exchange) -> None:
        """The agent no longer waits for the reply, so it is sent nothing more."""
        self._open.pop(exchange, None)
        exchange.abandon()

    def _carry_out(self, exchange: Exchange, *, after_a_wait: bool = False) -> None:
        while exchange.outbox and exchange in self._open:
            match action := exchange.outbox.popleft():
                case Dial():
                    self._dial(exchange)
                case Wait():
                    over = self._open[exchange].start(action.seconds, follows_another=after_a_wait)
                    over.add_done_callback(lambda _: self._resume(exchange))
                case _:
                    self._give(exchange, action)
        if exchange.is_over and exchange in self._open:
            del self._open[exchange]
            # Recording waits until the reply has been sent.
            asyncio.get_running_loop().call_soon(exchange.settle)

    def _resume(self, exchange: Exchange) -> None:
        exchange.resume()
        self._carry_out(exchange, after_a_wait=True)
