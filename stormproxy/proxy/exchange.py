"""One request's life, with no sockets: backend steps go in, and actions for the transport come out."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

from stormproxy.dialects import DIALECTS, ApiCall
from stormproxy.dialects.framing import framing_for
from stormproxy.faults import Firing
from stormproxy.faults.requests import edited_request
from stormproxy.faults.traits import Impact
from stormproxy.session.capture import Capture
from stormproxy.session.messages import AgentMessages
from stormproxy.session.records import Ended
from stormproxy.wire.compression import encoding_of
from stormproxy.wire.messages import (
    BODY_LIMIT,
    Cut,
    Data,
    End,
    Ending,
    Head,
    Request,
    Response,
    Step,
    Steps,
    Wait,
)
from stormproxy.wire.pump import Pump, wait_for_backend

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Dial:
    """Send this request to the backend."""

    request: Request


type Action = Dial | Step | Wait
type Source = Callable[[Request], Steps | None]
"""A source gives a recorded response in the backend's place, or None to send the request to the backend."""


class Observer:
    """Is told about an exchange's progress. This base class ignores it all."""

    def head_to_send(self, exchange: "Exchange", head: Head) -> Head:
        """A change that is made here reaches the agent, and stays out of the record."""
        return head

    def began_response(self, exchange: "Exchange") -> None: ...

    def delivered(self, exchange: "Exchange", shot: Firing) -> None: ...

    def delayed(self, shot: Firing, seconds: float) -> None: ...

    def finished(self, exchange: "Exchange") -> None: ...


class Exchange:
    """The transport calls `start`, carries out `outbox` after every call, and then calls `settle`."""

    def __init__(
        self, call: ApiCall, shots: list[Firing], observer: Observer, source: Source | None = None
    ) -> None:
        self.id = 0
        self.parent: Exchange | None = None
        """The tool call that made this request while it ran."""
        self.call = call
        self.shots = shots
        self.forwarded = call.request
        self.outbox: deque[Action] = deque()
        self.given = Capture()
        self.received: Capture | None = None
        self.dialled_at: float | None = None
        self.closed_by: int | None = None
        self.backend_error: str | None = None
        self.proxy_error: str | None = None
        self.messages = AgentMessages() if call.opens_websocket else None
        self.held = 0
        """Bytes from the backend that no fault has read yet."""
        self.interrupt: Callable[[], None] = lambda: None
        """The transport sets this to a function that ends the current wait, so that `resume` is called."""
        self.revise: Callable[[Steps], Steps] | None = None
        """The source may set this to correct the real backend's response, before any fault or record sees it."""
        self.started = time.monotonic()
        self.wakes_at = self.started
        """When the last wait that a fault began is due to end."""
        self._observer = observer
        self._source = source
        self._inbox: deque[Step] = deque()
        self._read: list[Step] = []
        self._pump: Pump | None = None
        self._waiting_since: float | None = None
        self._settled = False
        self._armed = [shot for shot in shots if not shot.declined]

    @classmethod
    def unseen(cls, request: Request) -> Self:
        """An exchange with no faults and no record, for a host that is not intercepted."""
        return cls(ApiCall(request, DIALECTS["http"], "tool"), [], Observer())

    @property
    def is_over(self) -> bool:
        return self.given.end is not None

    @property
    def upstream_seconds(self) -> float | None:
        if self.dialled_at is None or self.received is None or self.received.head_at is None:
            return None
        return self.received.head_at - self.dialled_at

    @property
    def is_streamed(self) -> bool:
        return self.given.head is not None and framing_for(self.given.head.headers).streamed

    @property
    def is_faulted(self) -> bool:
        return any(shot.wins for shot in self._armed)

    @property
    def is_waiting(self) -> bool:
        return self._waiting_since is not None

    def start(self) -> None:
        if not self._armed and self._source is None:
            self.received = self.given
            self._dial()
            return
        steps = self._backend()
        # The winning fault is applied first, so that timing faults also delay the response that it makes.
        for shot in sorted(self._armed, key=lambda shot: not shot.wins):
            if shot.result is None:
                steps = _applied(shot, steps)
        self._pump = Pump(steps)
        self._advance()

    def from_backend(self, step: Step) -> None:
        if self.is_over:
            return
        if self.received is not None and self.received is not self.given and not self.revise:
            self.received.add(step, self._elapsed())
        if self._pump is None:
            self._give(step)
        else:
            self._inbox.append(step)
            self.held += len(step.content) if isinstance(step, Data) else 0
            self._advance()

    def note_relayed(self, contents: list[bytes]) -> bool:
        """In place of `from_backend`, for data that the transport passes on itself. False if it must not do so."""
        if (
            type(self) is not Exchange
            or self._pump
            or self.received is not self.given
            or self.outbox
            or self.is_over
        ):
            return False
        at = self._elapsed()
        for content in contents:
            self.given.add(Data(content), at)
        return True

    def backend_failed(self, error: str, ending: Ending) -> None:
        if error.startswith("Certificate verify failed"):
            self.proxy_error = (
                f"stormproxy does not trust the certificate of {self.call.request.authority} "
                f"({error.partition(': ')[2]}). If its authority is your own, name it with --upstream-ca."
            )
        self.backend_error = error
        self.from_backend(ending)

    def refuse(self, why: str, response: Response) -> None:
        """Answer in the backend's place, because the proxy itself cannot make the call."""
        self.proxy_error = why
        for step in response.steps():
            self.from_backend(step)

    def resume(self) -> None:
        """Continue after the last Wait has ended."""
        self._stop_waiting()
        self._advance()

    def nudge(self) -> None:
        """Let a replay go on that was waiting for a message from the agent."""
        self._advance()

    def blame(self, other: "Exchange") -> None:
        """Note that the other exchange is closing a connection that this one shares, if a fault made it do so."""
        is_faulted = any(
            shot.delivered and shot.fault.traits.impact is not Impact.DELAY for shot in other.shots
        )
        if is_faulted and other is not self and not self.is_over:
            self.closed_by = other.id

    def release(self) -> None:
        """End any delay that the exchange's faults are causing, and prevent further ones."""
        for shot in self._armed:
            shot.is_released = True
            if shot.pausing:
                self.interrupt()

    def abandon(self, end: Ended = "abandoned") -> None:
        """End the exchange early, because the agent hung up or, if `end` is `open`, because we are closing it."""
        self._stop_waiting()
        if not self.is_over:
            self.given.close(end, self._elapsed())
            self.outbox.append(Cut())
        self.settle()
        self.interrupt()

    def settle(self) -> None:
        """Report the exchange, if it is over. This comes after sending, so that recording adds no delay."""
        if self.is_over and not self._settled:
            self._settled = True
            # These refer back to the exchange, and the cycle would keep its bodies in memory until a collection.
            self._pump = self._source = None
            if self.received:
                self.received.close("abandoned", self._elapsed())
            self._observer.finished(self)

    def _dial(self) -> None:
        self.dialled_at = self._elapsed()
        self.outbox.append(Dial(self.forwarded))

    async def _backend(self) -> Steps:
        self.forwarded = edited_request(self.call, self._armed)
        self.received = Capture() if self._armed else self.given
        recorded = self._source(self.forwarded) if self._source else None
        async for step in recorded or (self.revise(self._live()) if self.revise else self._live()):
            if (recorded or self.revise) and self.received is not self.given:
                self.received.add(step, self._elapsed())
            yield step

    async def _live(self) -> Steps:
        self._dial()
        while True:
            while not self._inbox:
                await wait_for_backend()
            step = self._inbox.popleft()
            self.held -= len(step.content) if isinstance(step, Data) else 0
            if self.given.head is None:
                self._read.append(step)
            yield step
            if isinstance(step, Ending):
                return

    def _advance(self) -> None:
        while self._pump and self._waiting_since is None and not self.is_over:
            try:
                step = self._pump.turn()
            except Exception as error:
                self._recover(error)
                return
            if step is None:
                return
            if isinstance(step, Wait):
                self._waiting_since = time.monotonic()
                self.wakes_at = self._waiting_since + step.seconds
                self._deliver(shot for shot in self._armed if shot.pausing)
                self.outbox.append(step)
            elif not isinstance(step, Data) or step.content:
                self._deliver(self._armed)
                self._give(step)

    def _give(self, step: Step) -> None:
        first = self.given.head is None
        self.given.add(step, self._elapsed())
        self.outbox.append(self._observer.head_to_send(self, step) if isinstance(step, Head) else step)
        if first and self.given.head is not None:
            self._read.clear()
            self._observer.began_response(self)

    def _deliver(self, shots: Iterable[Firing]) -> None:
        for shot in shots:
            if shot.effect and not shot.delivered:
                shot.delivered = True
                self._observer.delivered(self, shot)

    def _stop_waiting(self) -> None:
        if self._waiting_since is not None:
            for shot in self._armed:
                if shot.pausing:
                    self._observer.delayed(shot, time.monotonic() - self._waiting_since)
            self._waiting_since = None

    def _recover(self, error: Exception) -> None:
        """Handle a crash in a fault: record it, and give the agent the real response if that is still possible."""
        _log.debug("a fault crashed", exc_info=error)
        names = ", ".join(shot.fault.name for shot in self._armed) or "the replay"
        self.proxy_error = f"stormproxy failed while applying {names}: {error!r}"
        self._pump = None
        if self.given.head is not None or (self._source and self.dialled_at is None):
            for step in self._remainder():
                self._give(step)
        elif self.dialled_at is None:
            self.received = self.given
            self._dial()
        else:
            for step in [*self._read, *self._inbox]:
                self._give(step)
        self._inbox.clear()
        self.held = 0

    def _remainder(self) -> list[Step]:
        """The rest of the real response, if what the agent has had is still the start of that."""
        real, given = self.received, self.given
        if self.dialled_at is None or not (real and real.head and given.head) or real.size > BODY_LIMIT:
            return [Cut()]
        whole, sent = (b"".join(content for _, content in each.chunks) for each in (real, given))
        fits = given.head == real.head or (
            given.head == real.head.reframed() and not encoding_of(real.head.headers)
        )
        if not (fits and whole.startswith(sent)):
            return [Cut()]
        return [Data(whole[len(sent) :]), *([End() if real.end == "complete" else Cut()] if real.end else [])]

    def _elapsed(self) -> float:
        return time.monotonic() - self.started


async def _applied(shot: Firing, backend: Steps) -> Steps:
    """Defer the call of `apply` until the pump runs, which catches a crash and lets outer delays come first."""
    async for step in shot.fault.apply(shot, backend):
        yield step
