"""Plays the backend's side of a recorded WebSocket.

A message of the backend's is taken to answer the agent's latest message before it. So it is played only when the
agent has sent that message again.
"""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from stormproxy.dialects import ApiCall
from stormproxy.dialects.framing.websocket import HOLDS_MESSAGES, packed
from stormproxy.dialects.openai_sockets import AUDIO_BYTES, TURN
from stormproxy.redaction.redactor import Redactor
from stormproxy.replay.cassette import Playback, real_reply
from stormproxy.replay.index import Entry, Index, time_of
from stormproxy.replay.recording import explain_miss
from stormproxy.replay.responses import Served, with_changes
from stormproxy.replay.volatile import Change
from stormproxy.session.messages import AgentMessages, record_message
from stormproxy.session.records import ExchangeRecord, RequestRecord, ResponseRecord
from stormproxy.session.socket_records import SocketMessage
from stormproxy.wire.json_values import count_at, object_at, parse, serialise, text_at
from stormproxy.wire.messages import Cut, Data, End, Reset, Steps
from stormproxy.wire.pump import pause, wait_for_backend
from stormproxy.wire.websocket import INTERNAL_ERROR, Message, accepting


@dataclass(eq=False)
class Round:
    """One message of the agent's, and all that the backend sent before the next. The first round has no message."""

    exchange: ExchangeRecord | None
    asked: SocketMessage | None
    replies: list[SocketMessage] = field(default_factory=list)
    ending: tuple[float, Cut | Reset] | None = None


def rounds_of(exchange: ExchangeRecord | None, response: ResponseRecord) -> list[Round]:
    sent = (exchange and exchange.request.messages) or ()
    rounds = [Round(exchange, asked) for asked in (None, *sent)]
    latest = 0
    for reply in response.messages or ():
        # A message that a fault made has no place of its own, and stays behind the one before it.
        latest = min(max(latest, reply.after or 0), len(rounds) - 1)
        rounds[latest].replies.append(reply)
    if response.end in ("cut", "reset"):
        rounds[-1].ending = (response.end_ms, Cut() if response.end == "cut" else Reset())
    return rounds


class Script(ABC):
    def __init__(self, rounds: list[Round]) -> None:
        self.greeting, *self._rounds = rounds

    @abstractmethod
    def answer(self, message: Message) -> list[Round] | str:
        """The rounds to play for a message of the agent's, or why there is no recording of it."""


class ByContent(Script):
    """For a protocol that we do not know. A message must match a recorded one, as a request's body must."""

    def __init__(
        self,
        exchange: ExchangeRecord,
        rounds: list[Round],
        others: Callable[[], Iterator[Round]],
        index: Index,
        redactor: Redactor,
        *,
        learns: bool,
    ) -> None:
        super().__init__(rounds)
        self._exchange = exchange
        self._others = others
        """The rounds of other sockets to the same address, since the handshake alone cannot tell which this one is."""
        self._redactor = redactor
        self._learns = learns
        self._index = Index(index.volatility)
        self._index.learned = index.learned
        self._entries: dict[Entry, Round] = {}
        self._used: set[Round] = set()
        self._renamed: dict[str, str] = {}

    def answer(self, message: Message) -> list[Round] | str:
        sent, position = record_message(message, 0, self._redactor), len(self._used)
        found = self._rounds[position] if position < len(self._rounds) else None
        # Building the index is slow, and is needless while the agent repeats its recording word for word.
        if not (found and found.asked and found not in self._used and found.asked.content == sent.content):
            request = _as_request(self._exchange, sent)
            if (found := self._search(request)) is None:
                why = explain_miss(self._index, request) if self._entries else "it was sent no messages"
                return f"a message on the WebSocket is new; {why}"
        self._used.add(found)
        return [replace(found, replies=[self._adapted(each, found, sent) for each in found.replies])]

    def _search(self, request: RequestRecord) -> Round | None:
        if not self._entries:
            for each in (*self._rounds, *self._others()):
                if each.exchange and each.asked and each.asked.is_data:
                    self._entries[self._index.add(_as_exchange(each.exchange, each.asked))] = each
        shape = self._index.shape_of(request)
        matches = list(self._index.matches(shape, self._renamed.items()))
        if self._learns and not matches:
            used = {entry for entry, each in self._entries.items() if each in self._used}
            matches = list(filter(None, [self._index.learn_from(shape, used)]))
        if not matches:
            return None
        best = min(matches, key=lambda match: (self._entries[match.entry] in self._used, match.entry.number))
        self._renamed |= {change.old: change.new for change in best.changes if not change.is_incidental}
        return self._entries[best.entry]

    def _adapted(self, reply: SocketMessage, recorded: Round, sent: SocketMessage) -> SocketMessage:
        """The reply, with what it echoes of the recorded message, such as an id, taken from this one."""
        if not (reply.is_data and reply.text and recorded.asked):
            return reply
        text = with_changes(reply.text, (Change("", *pair, False) for pair in self._renamed.items()))
        if recorded.asked.text != sent.text:
            old, new, data = (object_at(parse(each or "")) for each in (recorded.asked.text, sent.text, text))
            if echoed := {
                key: new[key] for key in old if key in new and new[key] != old[key] == data.get(key)
            }:
                text = serialise(data | echoed).decode()
        return reply if text == reply.text else reply.model_copy(update={"text": text})


def _as_request(exchange: ExchangeRecord, message: SocketMessage) -> RequestRecord:
    return RequestRecord(
        method="SEND", url=exchange.request.url, body=message.text, body_base64=message.base64
    )


def _as_exchange(exchange: ExchangeRecord, message: SocketMessage) -> ExchangeRecord:
    sent_at = time_of(exchange) + timedelta(milliseconds=message.ms)
    fields = {"request": _as_request(exchange, message), "time": sent_at.isoformat()}
    return exchange.model_copy(update=fields)


class ByEventType(Script):
    """For what OpenAI sends outside its turns, such as `session.updated`. Each turn is matched as an exchange."""

    def __init__(self, rounds: list[Round]) -> None:
        super().__init__(rounds)
        self._by_type: dict[str, list[tuple[int, Round]]] = defaultdict(list)
        self._sent, self._played = Counter[str](), Counter[str]()
        recorded = Counter[str]()
        for each in self._rounds:
            kind, amount = _measure(each.asked.content if each.asked else b"")
            recorded[kind] += amount
            self._by_type[kind].append((recorded[kind], each))

    def answer(self, message: Message) -> list[Round]:
        kind, amount = _measure(message.content)
        self._sent[kind] += amount
        known, start = self._by_type[kind], self._played[kind]
        if known and start == len(known) and kind in ("session.update", "conversation.item.create"):
            # An agent may wait for the acknowledgement of one more than were recorded.
            last = known[-1][1]
            return [replace(last, replies=[each for each in last.replies if each.is_data], ending=None)]
        while self._played[kind] < len(known) and known[self._played[kind]][0] <= self._sent[kind]:
            self._played[kind] += 1
        return [each for _, each in known[start : self._played[kind]]]


def _measure(content: bytes) -> tuple[str, int]:
    """An event's type, and how much it counts. Speech counts by its size, because its pieces vary from run to run."""
    event = parse(content)
    return text_at(event, "type") or TURN, count_at(event, AUDIO_BYTES) or 1


def script_for(
    call: ApiCall, served: Served, index: Index, redactor: Redactor, playback: Playback | None
) -> Script:
    """`playback` is None when a session is served as it was recorded, faults and all."""
    exchange = served.exchange
    if exchange is None or call.handshake:
        return ByEventType(rounds_of(exchange, served.response))

    def others() -> Iterator[Round]:
        for each in index.at_same_address(exchange):
            reply = real_reply(each) if playback else each.response
            if reply and each.request.url == exchange.request.url:
                yield from rounds_of(each, reply)

    rounds, learns = rounds_of(exchange, served.response), bool(playback and playback.learns)
    return ByContent(exchange, rounds, others, index, redactor, learns=learns)


async def play_socket(
    call: ApiCall,
    response: ResponseRecord,
    script: Script,
    agent: AgentMessages,
    on_miss: Callable[[str], None],
    *,
    paced: bool,
) -> Steps:
    if paced and (response.head_ms or 0) >= 1 and not agent.is_continued:
        await pause((response.head_ms or 0) / 1000)
    head = accepting(call.request, response.headers)
    yield replace(head, headers=(HOLDS_MESSAGES, *head.headers))
    due: Sequence[Round] | str = [] if agent.is_continued else [script.greeting]
    answered = 0
    while not isinstance(due, str):
        for each in due:
            clock = each.asked.ms if each.asked else response.head_ms or 0
            for reply in each.replies:
                clock = await _wait(clock, reply.ms if paced else 0)
                yield Data(packed(replace(reply.for_the_wire(), after=answered)))
                if reply.type == "close":
                    yield End()
                    return
            if each.ending:
                await _wait(clock, each.ending[0] if paced else 0)
                yield each.ending[1]
                return
        while not agent.unanswered:
            await wait_for_backend()
        due, answered = script.answer(agent.unanswered.popleft()), answered + 1
    on_miss(due)
    yield Data(packed(Message.closing(INTERNAL_ERROR, "stormproxy replay miss")))
    yield End()


async def _wait(clock: float, moment_ms: float) -> float:
    # Timers are no finer than a millisecond, so shorter gaps are added to the next wait.
    if moment_ms - clock < 1:
        return clock
    await pause((moment_ms - clock) / 1000)
    return moment_ms
