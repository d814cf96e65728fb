"""Recorded traffic, judged as an audit judges it, a part at a time so that a large session shows at once."""

import time
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path

from stormproxy.audit.auditing import Judged, results_of, summarise
from stormproxy.audit.judging import judge_one
from stormproxy.core.text import excerpt
from stormproxy.history.endings import ending_of
from stormproxy.history.grouping import Conversation, GroupBy
from stormproxy.history.traffic import Traffic
from stormproxy.session.files import Place
from stormproxy.session.records import ExchangeRecord
from stormproxy.suites.suite import Suite
from stormproxy.viewer.histories import Histories
from stormproxy.viewer.snapshot import ExchangeRow, Progress, Snapshot

_FIRST_BATCH = 1000
_CONVERSATIONS_IN_A_STEP = 1000
# A conversation with no last words may still be waiting for its model this long after its last call.
_SECONDS_UNDER_WAY = 120


class Recording:
    """It follows files that are still being written."""

    def __init__(self, path: Path, suite: Suite, group_by: GroupBy, *, is_live: bool = False) -> None:
        self._path, self._suite, self._group_by, self._is_live = path, suite, group_by, is_live
        for invariant in suite.every_invariant:
            invariant.prepare()
        self._start()

    def _start(self) -> None:
        self._traffic = Traffic([self._path], self._group_by, most=0)
        self._rows: list[ExchangeRow] = []
        self._judged: dict[Hashable, Judged] = {}
        self._waiting: list[Conversation] = []
        self._has_more = True
        self._next_look = float("inf")

    def refresh(self) -> Snapshot | None:
        files = self._traffic.files
        if any(not path.exists() or path.stat().st_size < files.bytes_read(path) for path in files.headers):
            self._start()
        if not self._waiting and not self._read_on() and time.time() < self._next_look:
            return None
        # Each snapshot costs in step with all that has been judged, so the steps grow.
        count = len(self._waiting) if self._is_live else max(_CONVERSATIONS_IN_A_STEP, len(self._judged) // 2)
        for conversation in self._waiting[:count]:
            verdict = judge_one(self._traffic, conversation, self._suite)
            self._judged[_key_of(conversation)] = summarise(self._traffic, self._suite, *verdict)
        del self._waiting[:count]
        return self._snapshot()

    def _read_on(self) -> bool:
        """Whether there is anything new to show."""
        traffic, had_more = self._traffic, self._has_more
        traffic.files.find_new_files()
        most = None if self._is_live else max(_FIRST_BATCH, 3 * len(self._rows))
        count = traffic.read_more(most, self._add_row)
        self._has_more = count == most
        if count:
            keys = list(map(_key_of, traffic.conversations))
            self._judged = {key: self._judged[key] for key in keys if key in self._judged}
            pairs = zip(keys, traffic.conversations, strict=True)
            self._waiting = [each for key, each in pairs if key not in self._judged]
        return bool(count) or had_more

    def _add_row(self, place: Place, exchange: ExchangeRecord) -> None:
        label = f"Model {exchange.model or ''}" if exchange.backend == "llm" else exchange.label
        faults = tuple(each.fault for each in exchange.faults)
        failed, took = ending_of(exchange).failed, exchange.response.end_ms
        self._rows.append(
            ExchangeRow(
                place, exchange.id, exchange.time, excerpt(label, 80), exchange.result, failed, took, faults
            )
        )

    def _snapshot(self) -> Snapshot:
        traffic, judged, by_name, under_way = (
            self._traffic,
            list[Judged](),
            dict[str, Conversation](),
            set[str](),
        )
        self._next_look = float("inf")
        for conversation in traffic.conversations:
            if (pair := self._judged.get(key := _key_of(conversation))) is None:
                continue
            # A live view forgets its oldest traffic, so a conversation's place in the list cannot be its name.
            name = f"e{conversation.outlines[0].id}" if self._is_live else conversation.id
            if pair[0].id != name:
                renamed = {"id": name}
                pair = self._judged[key] = (
                    pair[0].model_copy(update=renamed),
                    pair[1].model_copy(update=renamed),
                )
            judged.append(pair)
            by_name[name] = conversation
            until = conversation.outlines[-1].end + _SECONDS_UNDER_WAY
            if pair[0].check == "no_last_words" and until > time.time():
                under_way.add(name)
                self._next_look = min(self._next_look, until)
        results = results_of(traffic, self._suite, judged, self._group_by, seconds=0)
        histories = Histories(
            results, lambda trial: traffic.read(by_name[trial.id], self._suite.tools).history
        )
        snapshot = Snapshot("session", str(self._path), results, histories, self._progress(len(judged)))
        return replace(
            snapshot,
            exchanges=tuple(self._rows),
            conversation_at={each.place: name for name, own in by_name.items() for each in own.outlines},
            under_way=frozenset(under_way),
        )

    def _progress(self, judged: int) -> Progress | None:
        if not (self._has_more or self._waiting):
            return None
        files = self._traffic.files
        read = sum(map(files.bytes_read, files.headers)) / sum(path.stat().st_size for path in files.headers)
        share = read * judged / max(1, len(self._traffic.conversations))
        return Progress("reading", f"Still reading. {judged:,} conversations have been judged so far.", share)


def _key_of(conversation: Conversation) -> Hashable:
    """Equal for as long as the verdict would be."""
    return tuple(conversation.outlines), tuple(conversation.unplaced), conversation.has_a_twin
