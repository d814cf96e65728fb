"""Reads a recorded conversation's turns. The model's last words stand in for what the user was told."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from stormproxy.dialects import DIALECTS, ModelDialect
from stormproxy.dialects.transcripts import Message, transcript
from stormproxy.history.exchanges import is_call
from stormproxy.history.outlines import seconds_of
from stormproxy.history.words import stems_in
from stormproxy.replay.edits import is_model_call
from stormproxy.session.records import AnswerRecord, ExchangeRecord, Turn, timestamp
from stormproxy.wire.json_values import parse

# Frameworks that want a structured answer have the model call a tool with it.
_GIVES_THE_ANSWER = re.compile(r"final|answer|respon[ds]", re.IGNORECASE)
_ENDS_A_SENTENCE = re.compile(r"\w[.!?。][\"')*]*(?:\s|$)")


@dataclass
class RecordedTurn:
    user: str
    exchanges: list[ExchangeRecord] = field(default_factory=list)
    words: ExchangeRecord | None = None
    """The call to the model that gave the turn's last words, if it ended with any."""

    @property
    def text(self) -> str:
        return _said_in(self.words) if self.words else ""

    @property
    def ended(self) -> float:
        return max(seconds_of(each.time) + each.response.end_ms / 1000 for each in self.exchanges)


def turns_in(exchanges: Sequence[ExchangeRecord]) -> list[RecordedTurn]:
    turns: list[RecordedTurn] = []
    first_system = router_system = None
    for exchange in (each for each in exchanges if is_call(each) and not each.parent):
        if turns and exchange.tool_results:
            _note_reply(turns[-1], exchange, is_aside=False)
        elif is_model_call(exchange):
            body = parse(exchange.request.content)
            messages, system = transcript(body), _system_of(exchange, body)
            asked = next((each.words for each in reversed(messages) if each.role == "user"), "")
            first_system = system if first_system is None else first_system
            if system != first_system and router_system is None and _takes_over(turns, exchange, messages):
                router_system, first_system = first_system, system
                turns[0].user, turns[0].words = asked, None
            # A router, a judge or a writer of titles has a system prompt of its own, and is given no history.
            is_aside = system != first_system and all(each.role == "user" for each in messages)
            is_asked = bool(messages) and messages[-1].role == "user" and not is_aside
            if not turns or (is_asked and _is_a_new_turn(turns[-1], asked)):
                turns.append(RecordedTurn(asked))
            if not (is_aside and system == router_system):
                _note_reply(turns[-1], exchange, is_aside=is_aside)
        elif turns and turns[-1].words and "{" in turns[-1].text:
            # The reply was a request for a tool, written as JSON.
            turns[-1].words = None
        if turns:
            turns[-1].exchanges.append(exchange)
    return turns


def answer_of(name: str, turns: Sequence[RecordedTurn]) -> AnswerRecord | None:
    """None if no turn ended in words."""
    if not any(each.words for each in turns):
        return None
    said = tuple(
        Turn(
            user=each.user,
            agent=each.text,
            seconds=round(each.ended - seconds_of(each.exchanges[0].time), 4),
            # Calls are sorted into turns by this time, so it must fall before the next turn's first call.
            time=timestamp(seconds_of(following.exchanges[0].time) - 0.001 if following else each.ended),
        )
        for each, following in zip(turns, [*turns[1:], None], strict=True)
    )
    replies = [each.words.response.reply for each in turns if each.words]
    return AnswerRecord(
        trial=name,
        text="\n".join(each.agent for each in said if each.agent),
        ended="answered",
        seconds=round(sum(each.seconds for each in said), 4),
        turns=said if len(said) > 1 else (),
        has_credential=any(each and each.has_credential for each in replies) or None,
    )


def _takes_over(turns: Sequence[RecordedTurn], exchange: ExchangeRecord, messages: Sequence[Message]) -> bool:
    """Whether this is the agent's first call, and the calls before it only routed or screened the same words."""
    if len(turns) != 1 or not messages or any(each.role != "user" for each in messages):
        return False
    earlier = turns[0].exchanges
    return messages[-1].words in turns[0].user and _has_tools(exchange) and not any(map(_has_tools, earlier))


def _has_tools(exchange: ExchangeRecord) -> bool:
    reply = exchange.response.reply
    return bool(reply and reply.tool_calls) or '"tools"' in (exchange.request.body or "")


def _rewords(words: str, answer: str) -> bool:
    """Whether another prompt's reply is a new form of the answer, and not a judge's word on it."""
    if words.startswith(("{", "```")) or not _ENDS_A_SENTENCE.search(words):
        return False
    return any(len(each) > 3 for each in stems_in(words) & stems_in(answer))


def _is_a_new_turn(turn: RecordedTurn, asked: str) -> bool:
    last = turn.exchanges[-1]
    # Without tool messages, a tool's result comes back as if the user had said it.
    return bool(turn.words) or (asked != turn.user and last.backend == "llm")


def _note_reply(turn: RecordedTurn, exchange: ExchangeRecord, *, is_aside: bool) -> None:
    reply, words = exchange.response.reply, _said_in(exchange)
    # The agent may well have discarded a reply that was spoiled, so the user is not known to have seen it.
    is_whole = exchange.response.succeeded and not exchange.response.omitted and not (reply and reply.error)
    is_spoiled = any(fault.spoils and not fault.target for fault in exchange.faults) and words != _real(
        exchange
    )
    if is_whole and words and not is_spoiled:
        if not (is_aside and turn.words) or _rewords(words, turn.text):
            turn.words = exchange
    elif not (is_aside and turn.words):
        turn.words = None


def _said_in(exchange: ExchangeRecord) -> str:
    if not (reply := exchange.response.reply):
        return ""
    if not reply.tool_calls:
        return reply.text.strip()
    return next((each.arguments for each in reply.tool_calls if _GIVES_THE_ANSWER.search(each.name)), "")


def _real(exchange: ExchangeRecord) -> str:
    return exchange.upstream.reply.text.strip() if exchange.upstream and exchange.upstream.reply else ""


def _system_of(exchange: ExchangeRecord, body: object) -> str:
    dialect = DIALECTS[exchange.dialect]
    assert isinstance(dialect, ModelDialect)
    return dialect.conversation(body).system
