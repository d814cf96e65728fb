"""One of OpenAI's WebSockets. Each turn is an exchange of its own, and the main exchange has the other events."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from stormproxy.dialects import recognise
from stormproxy.dialects.framing.websocket import HOLDS_MESSAGES
from stormproxy.dialects.openai_sockets import TURN, speech_note, speech_size, status_of, turn_request
from stormproxy.dialects.socket_conversations import Conversation, Turn
from stormproxy.faults.requests import edited_request
from stormproxy.proxy.exchange import Dial, Exchange
from stormproxy.proxy.lanes import Lane
from stormproxy.proxy.websocket.base import Socket
from stormproxy.proxy.websocket.carried import Carried, Output
from stormproxy.session.records import Ended
from stormproxy.wire.json_values import Object, object_at, objects_at, parse, serialise, text_at
from stormproxy.wire.messages import Cut, End, Ending, Head, Request, Reset, Step
from stormproxy.wire.websocket import NORMAL_CLOSURE, Kind, Message


@dataclass(eq=False)
class _OpenTurn:
    turn: Turn
    carried: Carried
    asking: Message | None
    """The agent's `response.create`, or None if the backend began the turn."""
    early: list[Step] = field(default_factory=list)
    """What the backend has sent, and the exchange has not yet asked for."""
    has_head: bool = False
    has_ended: bool = False
    """The agent has had the turn's last event."""


def _as_message(event: Object) -> Message:
    return Message(Kind.TEXT, serialise(event))


class TurnSocket(Socket):
    def __init__(
        self,
        handshake: Exchange,
        lane: Lane,
        begin: Callable[[Request], Exchange],
        conversation: Conversation,
    ) -> None:
        super().__init__(handshake, lane, begin)
        self._conversation = conversation
        self._turns: list[_OpenTurn] = []
        """The turns that the agent has yet to get all of."""
        self._working: dict[Turn, _OpenTurn] = {}
        """The turns that the backend has yet to finish."""
        self._queue: deque[Message | _OpenTurn] = deque()
        self._queue_size = 0
        self._has_diverged = False
        """The agent may have had something other than what the backend sent."""
        self._speech = 0

    @property
    def unsent(self) -> int:
        return self._queue_size

    @property
    def _is_untouched(self) -> bool:
        return self._main.is_untouched and not self._has_diverged

    def _agent_may_pass(self, is_control: bool) -> bool:
        return False

    def _backend_may_pass(self, is_control: bool) -> bool:
        return False

    def _agent_said(self, message: Message) -> None:
        event = object_at(parse(message.content))
        self._note(message, event)
        if self._has_diverged and self._is_live:
            self._queue += map(_as_message, self._conversation.catch_up())
        if text_at(event, "type") == TURN:
            self._begin_turn(event, message)
            return
        if body := self._conversation.hear(event):
            message = self._with_edited_result(message, event, body)
        if self._is_live:
            self._queue.append(message)
            self._queue_size += len(message.content)

    def _note(self, message: Message, event: Object) -> None:
        """Record a message of the agent's. Of speech only the size is kept, so that a long call takes little memory."""
        if size := speech_size(event):
            self._speech += size
            message = _as_message(speech_note(size))
        else:
            self._note_speech()
            self._agent.add(message, self._main.elapsed)
        if not self._main.is_dialled:
            self._agent.unanswered.append(message)
            self._main.exchange.nudge()

    def _note_speech(self) -> None:
        if self._speech:
            self._agent.add(_as_message(speech_note(self._speech)), self._main.elapsed)
            self._speech = 0

    def _with_edited_result(self, message: Message, event: Object, body: Object) -> Message:
        """A Realtime backend gets a tool's result before the turn that uses it, so a fault must edit it now."""
        call = recognise(turn_request(self.call.request, {}, body))
        firings = self._lane.scope.schedule.edits_of_results(
            call, self._main.elapsed + self._main.exchange.started
        )
        if (edited := edited_request(call, firings)) is call.request:
            return message
        result = objects_at(parse(edited.body), "input")[-1]
        if result == body["input"][-1]:
            return message
        return _as_message(event | {"item": object_at(event, "item") | result})

    def _begin_turn(self, asked: Object, asking: Message | None) -> _OpenTurn:
        turn = self._conversation.begin(asked)
        exchange = self._begin(turn_request(self.call.request, asked, turn.body))
        self._turns.append(opened := _OpenTurn(turn, Carried(exchange, self._wake), asking))
        exchange.start()
        self._has_diverged |= exchange.received is not exchange.given or exchange.dialled_at is None
        return opened

    def _backend_said(self, message: Message) -> None:
        event = object_at(parse(message.content))
        if self._conversation.answers_catch_up(event):
            return
        turn = self._conversation.owner(event, list(self._working))
        if turn is None and not self._is_closed and (asked := self._conversation.unasked(event)) is not None:
            self._feed_main(Message(Kind.TURN, serialise(asked)))
            opened = self._begin_turn(asked, None)
            self._working[opened.turn] = opened
            turn = self._conversation.owner(event, [opened.turn])
        if turn is None:
            self._feed_main(message)
        elif self._conversation.is_last(event):
            self._feed(self._working.pop(turn), message, End(), status_of(event))
        else:
            self._feed(self._working[turn], message)

    def _feed_main(self, message: Message) -> None:
        self._note_speech()
        self._main.feed(replace(message, after=self._agent.count))

    def _feed(
        self, opened: _OpenTurn, message: Message | None, ending: Ending | None = None, status: int = 200
    ) -> None:
        if message and not opened.has_head:
            opened.has_head = True
            opened.early.append(Head(status, (HOLDS_MESSAGES,)))
        opened.early += [opened.carried.admit(message)] if message else []
        opened.early += [ending] if ending else []
        if opened.carried.is_dialled or opened.carried.exchange.is_over:
            steps, opened.early = opened.early, []
            for step in steps:
                opened.carried.exchange.from_backend(step)

    def _backend_ended(self, close: Message | None, ending: Ending) -> None:
        while self._working:
            opened = self._working.pop(next(iter(self._working)))
            opened.carried.exchange.backend_error = None if close else "the backend dropped the WebSocket"
            self._feed(opened, close, ending)
        if close:
            self._feed_main(close)
        self._main.exchange.from_backend(ending)

    def _advance(self) -> None:
        while self._advance_main() or any(map(self._advance_turn, list(self._turns))):
            pass
        self._send_queued()
        self.held = sum(each.carried.exchange.held for each in self._turns) + self._main.exchange.held

    def _advance_main(self) -> bool:
        # The backend's close came after its turns, so it must not overtake one that is delayed or replayed.
        if (self._turns and self._main.is_closing) or (output := self._main.take()) is None:
            return False
        if not (isinstance(output, tuple) and output[0].kind is Kind.TURN):
            self._carry_out(output)
        elif not self._main.is_dialled:
            self._begin_turn(object_at(parse(output[0].content)), None)
        return True

    def _advance_turn(self, opened: _OpenTurn) -> bool:
        has_advanced = False
        while (output := opened.carried.take()) is not None:
            has_advanced = True
            self._carry_out_turn(opened, output)
        return has_advanced

    def _carry_out_turn(self, opened: _OpenTurn, output: Output) -> None:
        if isinstance(output, tuple):
            event = object_at(parse(output[0].content)) if output[0].is_data else {}
            self._conversation.given(opened.turn, event)
            opened.has_ended |= self._conversation.is_last(event)
            self._pass_on(*output)
        elif isinstance(output, Dial) and not self._is_live:
            opened.carried.exchange.proxy_error = (
                None if self._acceptance else "a turn has no recording, and its WebSocket has no real backend"
            )
            opened.carried.exchange.from_backend(Cut())
        elif isinstance(output, Dial):
            self._queue.append(opened) if opened.asking else self._feed(opened, None)
        elif isinstance(output, Cut | Reset):
            self._cut(output)
        elif isinstance(output, End) and opened.has_ended:
            self._turns.remove(opened)
        elif isinstance(output, End):
            self._close(Message.closing(NORMAL_CLOSURE))

    def _send_queued(self) -> None:
        while self._queue:
            if isinstance(first := self._queue[0], Message):
                self._queue_size = max(0, self._queue_size - len(first.content))
                self._to_backend.send(first)
            elif any(each.carried.exchange.is_over for each in self._working.values()):
                # A fault ended a turn that the backend is still working on, and Realtime refuses a second at once.
                return
            elif not first.carried.exchange.is_over:
                self._working[first.turn] = first
                self._to_backend.send(self._request_for(first))
            self._queue.popleft()

    def _request_for(self, opened: _OpenTurn) -> Message:
        exchange = opened.carried.exchange
        edited = None if exchange.forwarded is exchange.call.request else parse(exchange.forwarded.body)
        event = self._conversation.request_for(opened.turn, edited)
        return opened.asking if opened.asking and event is opened.turn.asked else _as_message(event)

    def _wind_up(self, end: Ended) -> None:
        self._note_speech()
        while self._turns:
            self._turns.pop(0).carried.finish(end)
        super()._wind_up(end)

    def _lost_sight(self, why: str) -> None:
        self._main.exchange.proxy_error = f"stormproxy stopped reading a WebSocket, because {why}"
