"""A WebSocket whose protocol we do not know. All of it is one exchange, whose reply is the backend's messages."""

from collections.abc import Callable
from dataclasses import replace

from stormproxy.dialects.framing.websocket import HOLDS_MESSAGES, packed
from stormproxy.proxy.exchange import Dial, Exchange
from stormproxy.proxy.lanes import Lane
from stormproxy.proxy.websocket.base import Socket
from stormproxy.proxy.websocket.carried import Carried, Output
from stormproxy.wire.messages import Cut, Data, Ending, Head, Request
from stormproxy.wire.websocket import INTERNAL_ERROR, SERVICE_RESTART, Message

_LONGEST_GREETING = 64 * 1024


class WholeSocket(Socket):
    """If the socket outlives a trial, a profile or a tool call, the agent's next message begins a new exchange.

    Messages reach the backend only through an exchange that has dialled. That is how a hunt holds back a write on a
    socket that was opened before it began.
    """

    def __init__(self, handshake: Exchange, lane: Lane, begin: Callable[[Request], Exchange]) -> None:
        super().__init__(handshake, lane, begin)
        self._note_scope()
        self._greeting = bytearray()
        """What the backend sent before the agent's first message."""
        self._waiting: list[Message] = []
        """Messages that came while a fault was delaying the exchange's dial."""
        self._waiting_size = 0

    @property
    def unsent(self) -> int:
        return self._waiting_size

    @property
    def _is_untouched(self) -> bool:
        return self._main.is_untouched

    def _agent_may_pass(self, is_control: bool) -> bool:
        if not (is_control or self._is_closed or self._backend_closed) and self._is_outdated:
            self._continue_anew()
        return self._is_untouched

    @property
    def _is_outdated(self) -> bool:
        scope, exchange = self._lane.scope, self._main.exchange
        if scope is not self._scope or (scope.schedule is not self._schedule and self._is_live):
            return True
        # Only a trial has a single conversation, in which a call to the model separates two calls of a tool.
        is_next_call = (
            bool(scope.trial) and scope.model_calls > self._model_calls and self.call.backend == "tool"
        )
        return (is_next_call or bool(exchange.parent and exchange.parent.is_over)) and not exchange.is_waiting

    def _note_scope(self) -> None:
        self._scope = self._lane.scope
        self._schedule, self._model_calls = self._scope.schedule, self._scope.model_calls

    def _backend_may_pass(self, is_control: bool) -> bool:
        return self._is_untouched

    def _continue_anew(self) -> None:
        if self._main.exchange.is_waiting:
            self._cut(Cut())
            return
        self._main.finish("complete")
        self._main = Carried(self._begin(self.call.request), self._wake)
        self._agent.is_continued = True
        self._note_scope()
        self._main.exchange.start()
        self._advance()

    def _agent_said(self, message: Message) -> None:
        main = self._main
        self._agent.add(message, main.elapsed)
        if main.is_dialled:
            self._to_backend.send(message)
        elif self._agent.omitted:
            self._fail(self._agent.omitted.partition(";")[0])
        else:
            self._agent.unanswered.append(message)
            if main.exchange.received is None:
                self._waiting.append(message)
                self._waiting_size += len(message.content)
            main.exchange.nudge()

    def _backend_said(self, message: Message) -> None:
        is_greeting = message.is_data and not (self._agent.count or self._agent.is_continued)
        if is_greeting and len(self._greeting) + len(message.content) < _LONGEST_GREETING:
            self._greeting += packed(message)
        if self._main.is_dialled:
            self._main.feed(replace(message, after=self._agent.count))

    def _backend_ended(self, close: Message | None, ending: Ending) -> None:
        if self._main.is_dialled:
            if close:
                self._backend_said(close)
            self._main.exchange.from_backend(ending)

    def _advance(self) -> None:
        while (output := self._main.take()) is not None:
            (self._carry_out_anew if self._agent.is_continued else self._carry_out)(output)
        self.held = self._main.exchange.held

    def _carry_out_anew(self, output: Output) -> None:
        """The socket is open already, so the exchange's handshake is only played out."""
        if isinstance(output, Dial):
            self._reconnect()
        elif isinstance(output, Head) and output.status != 101:
            self._close(Message.closing(INTERNAL_ERROR, f"status {output.status}"))
        elif not isinstance(output, Head | Data):
            self._carry_out(output)

    def _reconnect(self) -> None:
        if not (self._acceptance and self._is_live) or self._backend_closed:
            self._close(Message.closing(SERVICE_RESTART))
            return
        exchange = self._main.exchange
        exchange.from_backend(Head(101, (HOLDS_MESSAGES, *self._acceptance.headers)))
        # The record repeats the greeting, so that it can also be replayed to an agent that connects afresh.
        for capture in filter(None, {exchange.given, exchange.received}):
            capture.add(Data(bytes(self._greeting)), 0)
        for message in self._waiting:
            self._to_backend.send(message)
        self._waiting, self._waiting_size = [], 0

    def _lost_sight(self, why: str) -> None:
        self._agent.omitted = f"{why}, so later messages were not read"
