"""Serves a model's recorded turns to an agent whose prompt, tools, model or parameters have been edited.

The conversation itself must match as strictly as ever: every message, every tool call and every result.
"""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from stormproxy.core.text import excerpt
from stormproxy.dialects.model_settings import takes_the_same_arguments, turns_of, without_model
from stormproxy.replay.edits import ModelRequest, distance, edits_between, is_model_call
from stormproxy.replay.index import Entry, Index, RecordedMatch
from stormproxy.replay.recording import explain_miss
from stormproxy.replay.volatile import Change, masked, outline
from stormproxy.session.records import ExchangeRecord, RequestRecord, ResponseRecord
from stormproxy.wire.json_values import Object, object_at, parse, strings_in

SHARED_TURN = "two different prompts ask for one recorded turn, so one of the calls is new"

_SHORTEST_QUOTE = 4


class _ConversationIndex(Index):
    def shape_of(self, request: RequestRecord) -> Object:
        return ModelRequest.read(request, self.volatility, datetime.now(UTC)).shape


class _Quotes:
    """Finds replies that a system prompt quotes. Such a prompt holds part of the conversation, and no mere setting."""

    def __init__(self) -> None:
        self.values: set[str] = set()
        self._prompts: set[str] = set()

    def note_prompt(self, system: str) -> None:
        self._prompts.add(system)

    def note_reply(self, response: ResponseRecord) -> None:
        text = response.reply.text if response.reply else response.body or ""
        for value in map(str.strip, (text, *strings_in(parse(text)))):
            # A word that a prompt had before any reply did is the prompt's own.
            if len(value) >= _SHORTEST_QUOTE and not any(value in prompt for prompt in self._prompts):
                self.values.add(value)


class EditedTurns:
    """One trial's way through the recorded turns."""

    def __init__(
        self, index: Index, entries: Iterable[Entry], runs: Iterable[Sequence[ExchangeRecord]]
    ) -> None:
        self._learned = index.learned
        self._index = _ConversationIndex(index.volatility)
        self._index.learned = {_for_any_model(place) for place in index.learned}
        turns = [entry for entry in entries if is_model_call(entry.exchange)]
        self._entries = {self._index.add(entry.exchange): entry for entry in turns}
        self._requests = {entry: ModelRequest.of(entry.exchange, index.volatility) for entry in turns}
        self._runs = {run[0].trial: run for run in runs}
        self._quotes = _Quotes()
        self._takers: dict[tuple[str, str], tuple[str, bool]] = {}
        """For each turn that was served: the role that got it, and whether its settings were edited."""

    def matches(self, request: RequestRecord, renamed: Iterable[tuple[str, str]]) -> list[RecordedMatch]:
        """The recordings of this conversation whose settings are nearest, if their replies still fit."""
        sent = self._read(request)
        return [each for each in self._nearest(sent, renamed) if not self._objection(each.entry, sent)]

    def edits(self, entry: Entry, request: RequestRecord) -> tuple[str, ...]:
        found = edits_between(self._requests[entry], self._read(request), self._learned)
        return found or ("settings: the same words, in another order or form",)

    def take(self, entry: Entry, request: RequestRecord, *, is_edited: bool) -> bool:
        """Notes that the recording is served. Returns False if another part of the agent has had that turn."""
        if recorded := self._requests.get(entry):
            sent = self._read(request)
            turn = (outline(recorded.shape), recorded.role)
            role, was_edited = self._takers.setdefault(turn, (sent.role, is_edited))
            if role != sent.role and (is_edited or was_edited):
                return False
            self._quotes.note_prompt(sent.settings.system)
        if not entry.exchange.handshake:
            self._quotes.note_reply(_reply_of(entry.exchange))
        return True

    def explain_miss(self, request: RequestRecord, renamed: Iterable[tuple[str, str]]) -> str:
        sent = self._read(request)
        for match in self._nearest(sent, renamed):
            if objection := self._objection(match.entry, sent):
                return f"recording #{match.entry.exchange.id} has the same conversation, but {objection}"
        return explain_miss(self._index, request) if self._entries else "no turn of a model was recorded"

    def _read(self, request: RequestRecord) -> ModelRequest:
        return ModelRequest.read(request, self._index.volatility, datetime.now(UTC))

    def _nearest(self, sent: ModelRequest, renamed: Iterable[tuple[str, str]]) -> list[RecordedMatch]:
        by_distance: dict[tuple[int, int], list[RecordedMatch]] = {}
        for match in self._index.matches(sent.shape, renamed):
            entry = self._entries[match.entry]
            recorded = self._requests[entry]
            found = RecordedMatch(entry, match.changes + self._made_up(recorded, sent), is_edited=True)
            by_distance.setdefault(distance(recorded, sent, self._learned), []).append(found)
        return by_distance[min(by_distance)] if by_distance else []

    def _made_up(self, recorded: ModelRequest, sent: ModelRequest) -> tuple[Change, ...]:
        """The words that the agent makes up for its system prompt in each run, which a reply may echo."""
        old, new = (
            masked(each.settings.system, "", each.time, self._learned)[1] for each in (recorded, sent)
        )
        pairs = zip(old, new, strict=True) if len(old) == len(new) else ()
        return tuple(
            Change("", before, after, is_incidental=False) for before, after in pairs if before != after
        )

    def _objection(self, entry: Entry, sent: ModelRequest) -> str | None:
        old, new = self._requests[entry].settings, sent.settings
        if not (turns_of(sent.shape["body"]) or entry.exchange.handshake):
            return "the system prompt is all that the model is given, and it has changed"
        for value in sorted(self._quotable_before(entry.exchange) | self._quotes.values):
            if (value in old.system) != (value in new.system):
                return f"only one of the two system prompts quotes the reply '{excerpt(value, 60)}'"
        reply = _reply_of(entry.exchange).reply
        for call in (each for each in (reply.tool_calls if reply else ()) if each.name in old.tools):
            arguments = object_at(parse(call.arguments))
            if call.name not in new.tools:
                return f"its reply calls {call.name}, which is no longer offered"
            if not takes_the_same_arguments(old.tools[call.name], new.tools[call.name], arguments):
                return f"its reply calls {call.name}, which now takes other arguments"
        return None

    def _quotable_before(self, exchange: ExchangeRecord) -> set[str]:
        quotes = _Quotes()
        for each in self._runs.get(exchange.trial, ()):
            if each.id < exchange.id and not each.handshake:
                if is_model_call(each):
                    quotes.note_prompt(ModelRequest.of(each, self._index.volatility).settings.system)
                quotes.note_reply(each.response)
        return quotes.values


def _reply_of(exchange: ExchangeRecord) -> ResponseRecord:
    return exchange.upstream or exchange.response


def _for_any_model(place: str) -> str:
    """A learned place begins with its request's method and path."""
    return " ".join(without_model(part) if at == 1 else part for at, part in enumerate(place.split(" ", 2)))
