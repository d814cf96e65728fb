"""Gives the backend a request that a fault held back until its exchange with the agent was over."""

import asyncio
import time
from collections.abc import Callable

from stormproxy.proxy.exchange import Exchange
from stormproxy.session.capture import Capture
from stormproxy.wire.messages import Ending, Request, Step, Steps, Wait
from stormproxy.wire.pump import Pump

type Sender = Callable[[Request, Callable[[Step], None]], None]
"""Sends a request to its real backend with no client waiting, and passes on each step of the response."""

# The exchange is recorded without the backend's reply if that takes longer than this.
_SECONDS_FOR_A_REPLY = 30


def delay_of(exchange: Exchange) -> float | None:
    """How long until the backend is to get the request. None if it is owed none, or we ended the exchange."""
    delays = (shot.send_after for shot in exchange.shots if shot.delivered and shot.send_after is not None)
    return None if exchange.given.end == "open" else next(delays, None)


class LateRequest:
    """Calls `finished` once the backend's reply is in the exchange, or is no longer waited for."""

    def __init__(self, exchange: Exchange, finished: Callable[[], None]) -> None:
        self._exchange = exchange
        self._finished = finished
        self._received = Capture()
        self._timer: asyncio.TimerHandle | None = None
        self._is_over = False

    def replay(self, recorded: Steps) -> None:
        self._exchange.received, pump = self._received, Pump(recorded)
        while not self._is_over:
            if (step := pump.turn()) is None or (isinstance(step, Wait) and step.seconds == float("inf")):
                self.close()
            elif not isinstance(step, Wait):
                self._receive(step)

    def send_later(self, seconds: float, sender: Sender) -> None:
        self._exchange.wakes_at = time.monotonic() + seconds
        self._timer = asyncio.get_running_loop().call_later(seconds, self._send, sender)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        if not self._is_over:
            self._is_over = True
            self._received.close("open", self._elapsed())
            self._finished()

    def _send(self, sender: Sender) -> None:
        self._exchange.received, self._exchange.dialled_at = self._received, self._elapsed()
        self._timer = asyncio.get_running_loop().call_later(_SECONDS_FOR_A_REPLY, self.close)
        sender(self._exchange.forwarded, self._receive)

    def _receive(self, step: Step) -> None:
        if not self._is_over:
            self._received.add(step, self._elapsed())
            if isinstance(step, Ending):
                self.close()

    def _elapsed(self) -> float:
        return time.monotonic() - self._exchange.started
