"""Recorded sessions, as conversations that can each be read on their own."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from stormproxy.core.errors import UserError
from stormproxy.history.answers import RecordedTurn, answer_of, turns_in
from stormproxy.history.conversation import History
from stormproxy.history.grouping import Conversation, GroupBy, group
from stormproxy.history.outlines import ModelOutline, Outline, ToolOutline, outline_of, seconds_of
from stormproxy.history.values import values_of
from stormproxy.rules.matching import Tool
from stormproxy.session.files import Place, SessionFiles, read_exchanges
from stormproxy.session.records import AnswerRecord, ExchangeRecord, PromptRecord

_MOST_STARTUP_CALLS = 200


@dataclass(frozen=True)
class RecordedConversation:
    conversation: Conversation
    history: History
    turns: Sequence[RecordedTurn]
    is_trial: bool
    """stormproxy drove the agent, so the prompt and the answer are the real ones."""

    @property
    def lacks_its_start(self) -> bool:
        return not self.is_trial and not all(each.is_opening for each in self.conversation.model_calls[:1])

    @property
    def lacks_its_end(self) -> bool:
        return not (self.history.answer and (self.is_trial or self.turns[-1].words))


class Traffic:
    """The sessions of one proxy or several. Only outlines are kept in memory, and the rest is read on demand."""

    def __init__(
        self, paths: Sequence[Path], group_by: GroupBy | None = None, most: int | None = None
    ) -> None:
        """`most` limits how many exchanges are read for now."""
        self.files = SessionFiles(paths)
        self._group_by = group_by or GroupBy()
        self._prompts: dict[Hashable, str] = {}
        self._answers: dict[Hashable, AnswerRecord] = {}
        self._handshakes: defaultdict[Hashable, dict[Hashable, Outline]] = defaultdict(dict)
        self._seen: set[int] = set()
        self._keys: dict[Outline, Hashable] = {}
        if not self.read_more(most):
            self._sort()

    def read_more(
        self, most: int | None, on_exchange: Callable[[Place, ExchangeRecord], None] = lambda *_: None
    ) -> int:
        """Read on in the files, which may have grown, and sort everything anew. Returns how many were read."""
        count = 0
        for place, record in itertools.islice(self._new_exchanges(), most):
            count += 1
            self._note(place, record)
            on_exchange(place, record)
        if count:
            self._sort()
        return count

    def _sort(self) -> None:
        # Grouping drops the keys that seem useless, and more traffic may show that they are not.
        for outline, key in self._keys.items():
            outline.key = key
        outlines = list(self._keys)
        self.exchange_count = len(outlines)
        self.seconds = max((each.end for each in outlines), default=0) - min(
            (each.start for each in outlines), default=0
        )
        self.has_keys = any(each.key for each in outlines)
        outlines += map(_lost_call, self.files.lost_times)
        outlines.sort(key=lambda each: (each.start, each.id))
        grouping = group(outlines, keys_are_whole=self._group_by.header is not None)
        self.conversations = grouping.conversations
        self.unplaced = [each for each in grouping.unplaced if not each.is_lost]
        self.tool_call_count = sum(isinstance(each, ToolOutline) and not each.is_lost for each in outlines)
        self._unplaced_starts = [each.start for each in self.unplaced]

    def leave_out_before(self, moment: float) -> None:
        """Forget what was over by then. Earlier calls still belong to the conversations that went on."""
        self.conversations = [
            each for each in self.conversations if any(call.end >= moment for call in each.outlines)
        ]
        self.unplaced = [each for each in self.unplaced if each.end >= moment]
        self._unplaced_starts = [each.start for each in self.unplaced]
        placed = (call for each in self.conversations for call in each.outlines)
        self.tool_call_count = len(self.unplaced) + sum(isinstance(each, ToolOutline) for each in placed)

    def read(self, conversation: Conversation, tools: Mapping[str, Tool]) -> RecordedConversation:
        exchanges, key = self.exchanges(conversation.outlines), conversation.outlines[0].key
        turns, answer = turns_in(exchanges), self._answers.get(key)
        prompt = self._prompts.get(key) or (turns[0].user if turns else "")
        history = History(exchanges, tools, prompt, answer or answer_of(conversation.id, turns))
        return RecordedConversation(conversation, history, turns, answer is not None)

    def exchanges(self, outlines: Sequence[Outline]) -> tuple[ExchangeRecord, ...]:
        """In one order and on one clock, even if they come from several files or proxies."""
        outlines = sorted(outlines, key=lambda each: (each.start, each.id))
        found = list(read_exchanges(each.place for each in outlines))
        if len({each.place.path for each in outlines}) <= 1:
            return tuple(sorted(found, key=lambda each: each.id))
        ids = [each.id for each in outlines]
        new = ids if ids == sorted(set(ids)) else range(1, len(ids) + 1)
        renumbered: dict[Hashable, int] = {
            (each.process, each.id): at for each, at in zip(outlines, new, strict=True)
        }
        return tuple(
            exchange.model_copy(
                update={
                    "id": renumbered[each.process, each.id],
                    "parent": renumbered.get((each.process, each.parent)),
                    "at": round(each.start - outlines[0].start, 4),
                }
            )
            for exchange, each in zip(found, outlines, strict=True)
        )

    def exchanges_named(self, name: str) -> tuple[ExchangeRecord, ...]:
        """Those of a conversation, by its id, or those that are `unplaced`."""
        if name == "unplaced":
            return self.exchanges(self.unplaced)
        if found := next((each for each in self.conversations if each.id in (name, f"c{name}")), None):
            return self.exchanges(found.outlines)
        raise UserError(f"there is no conversation '{name}'. Leave out --conversation to list them.")

    def handshakes_for(self, conversation: Conversation) -> list[Outline]:
        """What an agent needs before it can start on a replay of the conversation, such as MCP's list of tools."""
        own = set(conversation.outlines)
        return [
            each for each in self._handshakes[conversation.outlines[0].process].values() if each not in own
        ]

    @property
    def startup_calls(self) -> list[ToolOutline]:
        """The calls from before the first conversation, such as a read of the agent's settings."""
        first = self.conversations[0].outlines[0].start if self.conversations else 0
        return self.unplaced[: min(bisect.bisect(self._unplaced_starts, first), _MOST_STARTUP_CALLS)]

    def unplaced_near(self, conversation: Conversation, seconds: float) -> list[ToolOutline]:
        first, last = conversation.outlines[0], max(conversation.outlines, key=lambda each: each.end)
        starts = self._unplaced_starts
        return self.unplaced[
            bisect.bisect_left(starts, first.start - seconds) : bisect.bisect(starts, last.end + seconds)
        ]

    def _new_exchanges(self) -> Iterator[tuple[Place, ExchangeRecord]]:
        for place, record in self.files.scan():
            if isinstance(record, PromptRecord):
                self._prompts[place.path, record.trial] = record.text
            elif isinstance(record, AnswerRecord):
                self._answers[place.path, record.trial] = record
            # One exchange may be in two files, if one is a copy or an excerpt of the other.
            elif isinstance(record, ExchangeRecord) and (mark := _mark_of(record)) not in self._seen:
                self._seen.add(mark)
                yield place, record

    def _note(self, place: Place, record: ExchangeRecord) -> None:
        header, outline = self.files.headers[place.path], outline_of(record, place)
        outline.process = hash((header.replica, header.seed, place.path if record.trial else None))
        outline.key = (place.path, record.trial) if record.trial else self._group_by.key_of(record)
        if record.handshake or record.backend == "credentials":
            self._handshakes[outline.process].setdefault((record.request.url, record.rpc), outline)
        if record.trial or isinstance(outline, ModelOutline | ToolOutline):
            self._keys[outline] = outline.key


def _mark_of(exchange: ExchangeRecord) -> int:
    request = exchange.request
    return hash(
        (exchange.id, exchange.time, exchange.response.end_ms, request.url, request.body, request.headers)
    )


def _lost_call(time: str) -> ToolOutline:
    """A damaged or missing line may have held anything, so it is taken for a write that failed."""
    start = seconds_of(time)
    return ToolOutline(
        place=Place(Path(), 0, 0),
        id=0,
        parent=None,
        start=start,
        end=start,
        failed=True,
        tool=None,
        label="",
        words=frozenset(),
        values=values_of(None),
        result_ids=frozenset(),
        identity=0,
        may_write=True,
    )
