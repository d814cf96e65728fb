"""One of the exchanges that a WebSocket carries: the socket as a whole, or a model's turn."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

from stormproxy.dialects.framing.websocket import HOLDS_MESSAGES, WebSocketMessages, message_in, packed
from stormproxy.proxy.exchange import Dial, Exchange
from stormproxy.proxy.pauses import Pauses
from stormproxy.session.records import Ended
from stormproxy.wire.allowance import Allowance
from stormproxy.wire.messages import Data, End, Ending, Head, Step, Wait
from stormproxy.wire.websocket import Kind, Message

type Output = Dial | Step | tuple[Message, int]
"""A message comes with the number of pieces that a fault split it into."""


class Carried:
    """Times the exchange's waits, and turns its data back into messages."""

    def __init__(self, exchange: Exchange, on_output: Callable[[], None]) -> None:
        self.exchange = exchange
        self.is_dialled = False
        """The exchange has asked for the backend, and neither a fault nor a recording answers in its place."""
        self._on_output = on_output
        self._output: deque[Output] = deque()
        self._pauses = Pauses()
        self._framing: WebSocketMessages | None = None
        self._allowance = Allowance()
        self._pieces = 0
        self._follows_a_wait = False
        exchange.interrupt = self._interrupt

    @property
    def is_untouched(self) -> bool:
        return self.is_dialled and self.exchange.received is self.exchange.given

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.exchange.started

    @property
    def is_closing(self) -> bool:
        """Whether the next output ends the socket."""
        self._collect()
        first = self._output[0] if self._output else None
        return isinstance(first, Ending) or (isinstance(first, tuple) and first[0].kind is Kind.CLOSE)

    def feed(self, message: Message) -> None:
        """Give the exchange a message of the backend's."""
        self.exchange.from_backend(self.admit(message))

    def admit(self, message: Message) -> Data:
        """A message of the backend's as a step. If the messages expand too far, the record keeps only their start."""
        if not message.fits(self._allowance):
            for capture in filter(None, (self.exchange.given, self.exchange.received)):
                capture.overflow()
        return Data(packed(message))

    def take(self) -> Output | None:
        self._collect()
        output = self._output.popleft() if self._output else None
        self.is_dialled |= isinstance(output, Dial)
        if self.exchange.is_over and output is not None and not self._output:
            # Recording waits until the messages have been sent.
            asyncio.get_running_loop().call_soon(self.exchange.settle)
        return output

    def finish(self, end: Ended) -> None:
        """End the exchange from outside, and drop whatever it has yet to send."""
        exchange = self.exchange
        exchange.interrupt = self._pauses.end
        exchange.given.close(end, self.elapsed)
        if exchange.received and end == "complete":
            exchange.received.close(end, self.elapsed)
        exchange.outbox.clear()
        self._output.clear()
        asyncio.get_running_loop().call_soon(exchange.abandon)

    def _collect(self) -> None:
        while self.exchange.outbox:
            match action := self.exchange.outbox.popleft():
                case Wait():
                    over = self._pauses.start(action.seconds, follows_another=self._follows_a_wait)
                    over.add_done_callback(self._resume)
                case Data() if self._framing:
                    self._pieces += 1
                    for event in self._framing.feed(action.content):
                        self._output.append((message_in(event), max(self._pieces, 1)))
                        self._pieces = 0
                case End() if self._framing:
                    self._output += [*((message_in(event), 1) for event in self._framing.close()), action]
                case Head() if HOLDS_MESSAGES in action.headers or not self.exchange.call.opens_websocket:
                    self._framing = WebSocketMessages()
                    self._output.append(action)
                case _:
                    self._output.append(action)

    def _resume(self, _: object) -> None:
        self.exchange.resume()
        self._follows_a_wait = True
        self._on_output()
        self._follows_a_wait = False

    def _interrupt(self) -> None:
        self._pauses.end()
        if self.exchange.is_over:
            self._on_output()
