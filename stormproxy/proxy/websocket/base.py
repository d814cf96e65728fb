"""What every WebSocket does: the handshake, pings, and closing."""

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

from stormproxy.dialects.framing.websocket import HOLDS_MESSAGES
from stormproxy.proxy.exchange import Dial, Exchange, Observer
from stormproxy.proxy.lanes import Lane
from stormproxy.proxy.websocket.carried import Carried, Output
from stormproxy.proxy.websocket.direction import Direction
from stormproxy.session.messages import AgentMessages
from stormproxy.session.records import Ended
from stormproxy.wire.messages import Cut, Data, End, Ending, Head, Request, Reset, Step, Wait, without
from stormproxy.wire.websocket import INTERNAL_ERROR, NORMAL_CLOSURE, Kind, Message, Unreadable

# After our close frame, the agent has this long to send its own.
_SECONDS_TO_CLOSE = 2


class Socket(Exchange, ABC):
    """The transport drives a socket as if it were an exchange. The socket drives the real ones, which have the faults.

    The transport is kept in an endless wait, which is interrupted whenever a timer has given it something to send.
    """

    def __init__(self, handshake: Exchange, lane: Lane, begin: Callable[[Request], Exchange]) -> None:
        super().__init__(replace(handshake.call, handshake=False), handshake.shots, Observer())
        self.uploads: list[bytes] = []
        """Bytes for the transport to send to the backend."""
        self._lane = lane
        self._begin = begin
        self._main = Carried(handshake, self._wake)
        self._to_agent = Direction(self._write_to_agent, masked=False)
        self._to_backend = Direction(self._write_to_backend, masked=True)
        self._acceptance: Head | None = None
        """The real backend's 101, if it has sent one."""
        self._is_open = self._is_closed = False
        self._agent_closed = self._backend_closed = self._backend_left = False

    @property
    def unsent(self) -> int:
        """Bytes from the agent that are waiting to go to the backend."""
        return 0

    def start(self) -> None:
        self.resume()
        self._main.exchange.start()
        self._advance()

    def resume(self) -> None:
        if not self.is_over:
            self.outbox.append(Wait(math.inf))

    def abandon(self, end: Ended = "abandoned") -> None:
        self._wind_up(end)
        self._end(Cut())
        self.interrupt()

    def from_agent(self, data: bytes) -> None:
        self._receive(self._to_backend, data, self._agent_may_pass, self._from_agent)

    def from_backend(self, step: Step) -> None:
        main = self._main.exchange
        if isinstance(step, Head) and step.status == 101:
            self._acceptance = step
            main.from_backend(Head(101, (HOLDS_MESSAGES, *step.headers)))
        elif self._acceptance is None:
            main.backend_error, main.proxy_error = self.backend_error, self.proxy_error or main.proxy_error
            main.from_backend(step)
        elif isinstance(step, Data):
            self._receive(self._to_agent, step.content, self._backend_may_pass, self._from_backend)
        elif isinstance(step, Ending):
            self._backend_left = True
            if self._is_closed or self._agent_closed:
                self._wind_up("abandoned")
                self._end(End())
            elif not self._backend_closed:
                self._backend_ended(None, step)
        self._advance()

    @property
    def _is_live(self) -> bool:
        return self._acceptance is not None and not self._backend_left

    @property
    def _agent(self) -> AgentMessages:
        assert self._main.exchange.messages is not None
        return self._main.exchange.messages

    @property
    @abstractmethod
    def _is_untouched(self) -> bool:
        """Whether each side has had, and is about to have, just what the other sent."""

    @abstractmethod
    def _agent_may_pass(self, is_control: bool) -> bool: ...

    @abstractmethod
    def _backend_may_pass(self, is_control: bool) -> bool: ...

    @abstractmethod
    def _agent_said(self, message: Message) -> None: ...

    @abstractmethod
    def _backend_said(self, message: Message) -> None: ...

    @abstractmethod
    def _backend_ended(self, close: Message | None, ending: Ending) -> None: ...

    @abstractmethod
    def _advance(self) -> None:
        """Carry out what the exchanges have put out."""

    @abstractmethod
    def _lost_sight(self, why: str) -> None:
        """Note that messages pass unread from now on."""

    def _receive(
        self,
        direction: Direction,
        data: bytes,
        may_pass: Callable[[bool], bool],
        handle: Callable[[Message], None],
    ) -> None:
        if direction.is_unread:
            may_pass(False)
            if self._is_untouched:
                (self._write_to_agent if direction is self._to_agent else self._write_to_backend)(data)
            else:
                self._fail("an earlier frame could not be read")
            return
        try:
            for message in direction.read(data, may_pass):
                handle(message)
                self._advance()
        except Unreadable as error:
            if self._is_untouched and direction.is_intact:
                direction.stop_reading()
                self._lost_sight(str(error))
            else:
                self._fail(str(error))

    def _from_agent(self, message: Message) -> None:
        if message.kind is Kind.CLOSE:
            self._agent_leaves(message)
        elif message.is_data and not self._is_closed:
            self._agent_said(message)
        elif self._is_live and (self._is_untouched or not message.is_data):
            self._to_backend.send(message)
        elif message.kind is Kind.PING:
            self._to_agent.send(Message(Kind.PONG, message.content))

    def _from_backend(self, message: Message) -> None:
        if message.is_ping_or_pong:
            # No fault holds these back, as a gateway answers pings even while the service behind it is stuck.
            if self._is_open and not self._is_closed:
                self._to_agent.send(message)
        elif message.is_data:
            self._backend_said(message)
        elif self._agent_closed:
            self._backend_closed = True
            self._close(message)
        else:
            self._backend_closed = True
            self._backend_ended(message, End())

    def _agent_leaves(self, close: Message) -> None:
        self._agent_closed = True
        if self._is_live:
            self._to_backend.send(close)
        if not self._is_closed:
            self._agent.add(close, self._main.elapsed)
        if not (self._is_untouched and self._is_live):
            self._close(close)
            self._end(End())

    def _carry_out(self, output: Output) -> None:
        """Act on an output of the main exchange."""
        if isinstance(output, tuple):
            self._pass_on(*output)
        elif isinstance(output, Head) and output.status == 101:
            self._is_open = True
            own = Head(101, without(output.headers, ("content-type", "content-length")))
            self.outbox.append(self._acceptance or own)
        elif not self._is_open:
            self._end(output) if isinstance(output, Ending) else self.outbox.append(output)
        elif isinstance(output, End):
            self._close(Message.closing(NORMAL_CLOSURE))
        elif isinstance(output, Cut | Reset):
            self._cut(output)
        else:
            assert not isinstance(output, Dial)

    def _pass_on(self, message: Message, fragments: int) -> None:
        if message.kind is Kind.CLOSE:
            self._close(message)
        elif not self._is_closed:
            self._to_agent.send(message, fragments)

    def _close(self, close: Message) -> None:
        if self._is_closed:
            return
        self._to_agent.send(close)
        self._wind_up("abandoned" if self._agent_closed else "cut")
        if not (self._backend_closed and self._is_live):
            asyncio.get_running_loop().call_later(_SECONDS_TO_CLOSE, self.abandon)

    def _cut(self, ending: Cut | Reset) -> None:
        self._wind_up("cut" if isinstance(ending, Cut) else "reset")
        self._end(ending)

    def _fail(self, why: str) -> None:
        self._main.exchange.proxy_error = f"stormproxy had to close a WebSocket, because {why}"
        self._close(Message.closing(INTERNAL_ERROR, "closed by stormproxy"))
        self._end(End())

    def _wind_up(self, end: Ended) -> None:
        """End the exchanges. The main one is complete, unless the agent was left waiting for something."""
        self._is_closed = True
        self._main.finish(end if self._main.exchange.is_waiting or not self._is_open else "complete")

    def _end(self, ending: Ending) -> None:
        if not self.is_over:
            self.given.add(ending, self._elapsed())
            self.outbox.append(ending)

    def _wake(self) -> None:
        self._advance()
        self.interrupt()

    def _write_to_agent(self, data: bytes) -> None:
        if data and not self.is_over:
            self.outbox.append(Data(data))

    def _write_to_backend(self, data: bytes) -> None:
        if data:
            self.uploads.append(data)
