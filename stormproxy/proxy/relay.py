"""Stands between a transport and an exchange whose steps do not all travel on its own connection."""

import asyncio
import math

from stormproxy.proxy.exchange import Action, Dial, Exchange, Observer
from stormproxy.proxy.pauses import Pauses
from stormproxy.session.records import Ended
from stormproxy.wire.messages import Cut, Data, Step, Wait


class Relay(Exchange):
    """The transport drives the relay, and the relay drives `inner`, which has the faults and the record.

    A transport reads the outbox only when something happens on its own connection, or when a wait ends. So the relay
    keeps it in an endless wait, and interrupts that whenever another connection has given it something to send.
    """

    def __init__(self, inner: Exchange) -> None:
        super().__init__(inner.call, inner.shots, Observer())
        self.inner = inner
        inner.interrupt = self._interrupt_inner
        self._pauses = Pauses()
        self._is_being_read = False

    def start(self) -> None:
        self.resume()
        self.inner.start()
        if self.inner.received is self.inner.given:
            self.received = self.given
        self.advance()

    def from_backend(self, step: Step) -> None:
        self._is_being_read = True
        self.receive(step)
        self._is_being_read = False

    def resume(self) -> None:
        if not self.is_over:
            self.outbox.append(Wait(math.inf))

    def abandon(self, end: Ended = "abandoned") -> None:
        if not self.is_over:
            self.send(Cut())
            self.inner.abandon(end)

    def receive(self, step: Step) -> None:
        """Handle a step that the backend sent on this connection."""
        self.feed(step)

    def pass_on(self, action: Action) -> None:
        """Handle one of the inner exchange's actions. A wait has been started already."""
        if not isinstance(action, Wait):
            self.send(action)

    def feed(self, step: Step) -> None:
        """Give the inner exchange a step of its backend's response."""
        self.inner.backend_error = self.backend_error or self.inner.backend_error
        self.inner.proxy_error = self.proxy_error or self.inner.proxy_error
        self.inner.from_backend(step)
        self.advance()

    def send(self, action: Dial | Step) -> None:
        """Have the transport carry out an action on this connection."""
        if self.is_over:
            return
        if not isinstance(action, Dial | Data):
            self.given.add(action, self._elapsed())
        self.outbox.append(action)
        if not self._is_being_read:
            self.interrupt()

    def advance(self, *, after_wait: bool = False) -> None:
        while self.inner.outbox:
            action = self.inner.outbox.popleft()
            if isinstance(action, Wait):
                pause = self._pauses.start(action.seconds, follows_another=after_wait)
                pause.add_done_callback(self._resume_inner)
            self.pass_on(action)
        self.held = self.inner.held
        if self.inner.is_over:
            asyncio.get_running_loop().call_soon(self.inner.settle)

    def _resume_inner(self, _: object) -> None:
        self.inner.resume()
        self.advance(after_wait=True)

    def _interrupt_inner(self) -> None:
        self._pauses.end()
        if self.inner.is_over:
            self.advance()
