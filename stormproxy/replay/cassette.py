"""Serves backends' recorded replies to many trials, so that a trial costs nothing and repeats no write."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Literal

from stormproxy.dialects import ApiCall, ModelDialect, stdio
from stormproxy.dialects.openai_sockets import ResponsesSocket
from stormproxy.faults.traits import Impact
from stormproxy.redaction.markers import MARKER, has_marker
from stormproxy.replay.edits import is_for_embeddings
from stormproxy.replay.index import Entry, Index, Ports, RecordedMatch
from stormproxy.replay.model_names import ModelNames
from stormproxy.replay.read_backs import ReadBacks, wordings_of
from stormproxy.replay.recording import explain_miss
from stormproxy.replay.responses import Miss, Served, adapted
from stormproxy.replay.shapes import fingerprint, relabelled, shape_of
from stormproxy.replay.traces import Trace
from stormproxy.replay.turns import SHARED_TURN, EditedTurns
from stormproxy.rules.trials import EditedTurnPolicy
from stormproxy.session.children import without_children
from stormproxy.session.records import ExchangeRecord, RequestRecord, ResponseRecord, Volatility
from stormproxy.wire.json_values import Object
from stormproxy.wire.messages import header

type Live = Literal["none", "reads", "all"]

LOOP_LIMIT = 30
"""A trial is taken for a loop once its model calls exceed both this and three times those of the clean run."""
READING_METHODS = ("GET", "HEAD", "OPTIONS")

_READING_CALLS = ("resources/read", "prompts/get", "completion/complete")
_IGNORED = ResponseRecord(
    status=200, headers=(("content-type", "application/json"),), body="{}", end="complete", end_ms=0
)
_NOT_OFFERED = ResponseRecord(status=405, headers=(("content-length", "0"),), end="complete", end_ms=0)
# The Responses API says nothing outside its turns, so a socket that was opened before the trial needs no recording.
_OPENED = ResponseRecord(
    status=101,
    headers=(("Upgrade", "websocket"), ("Connection", "Upgrade")),
    messages=(),
    end="complete",
    end_ms=0,
)
_SILENCE = ResponseRecord(end="open", end_ms=0)


def real_reply(exchange: ExchangeRecord) -> ResponseRecord | None:
    """The backend's own reply, before any fault changed it, or None if there is no usable one."""
    reply = exchange.upstream or exchange.response
    usable = exchange.source in ("backend", "recording") and reply.status and not reply.omitted
    if reply.status == 101 and (exchange.request.omitted or not exchange.opens_websocket):
        return None
    return reply if usable and (exchange.upstream or not exchange.faults) else None


class Cassette:
    def __init__(self, exchanges: Iterable[ExchangeRecord], volatility: Volatility) -> None:
        self.index = Index(volatility)
        self.writes_before: dict[Entry, int] = {}
        self.model_calls = 0
        self._costliest = (0, 1)
        """The tokens of a call to a model, and the size of its request."""
        runs: dict[str | None, list[ExchangeRecord]] = {}
        exchanges, self.children = without_children(exchanges)
        self.omissions: dict[str, str] = {}
        """Why a reply that a URL gave is not in the cassette."""
        for exchange in exchanges:
            if omitted := (exchange.upstream or exchange.response).omitted:
                self.omissions[exchange.request.url] = omitted
            runs.setdefault(exchange.trial, []).append(exchange)
        self.runs = list(runs.values())
        for run in self.runs:
            self._add_run(run)
        clean = next((run for run in runs.values() if not any(each.faults for each in run)), [])
        self.clean_writes = [Trace.of(each) for each in clean if each.writes and each.response.succeeded]

    def add(self, exchange: ExchangeRecord, writes_before: int) -> None:
        self._costliest = max(self._costliest, (exchange.likely_tokens, len(exchange.request.content) or 1))
        for wording in wordings_of(exchange):
            self.writes_before[self.index.add(wording)] = writes_before

    def likely_tokens(self, request: RequestRecord) -> int:
        """A cautious guess: the costliest recorded call, scaled up if this request is longer."""
        tokens, size = self._costliest
        return max(1, math.ceil(tokens * max(1, len(request.content) / size)))

    def _add_run(self, run: list[ExchangeRecord]) -> None:
        writes = Counter[str]()
        last = {fingerprint(shape_of(each.request)): each for each in run if real_reply(each)}
        for exchange in filter(real_reply, run):
            # A faulted call is skipped if it was retried, since two copies of its reply would be served in turn.
            if not exchange.spoiled or last[fingerprint(shape_of(exchange.request))] is exchange:
                self.add(exchange, writes[exchange.request.host])
            is_late = any(fault.impact is Impact.LATE_EFFECT for fault in exchange.faults)
            writes[exchange.request.host] += bool(exchange.writes) and not is_late
        calls = sum(each.backend == "llm" for each in run)
        self.model_calls = max(self.model_calls, 0 if any(each.faults for each in run) else calls)


class Playback:
    """Serves one trial from a cassette, and tracks which recordings that trial has used."""

    def __init__(
        self,
        cassette: Cassette,
        live: Live,
        *,
        learns: bool = False,
        edited_turns: EditedTurnPolicy | None = None,
        max_tokens: int | None = None,
    ) -> None:
        self.cassette = cassette
        self.live = live
        self.ports = Ports(cassette.index)
        self.learns = learns
        self.read_backs = ReadBacks(cassette.clean_writes)
        self._used: set[Entry] = set()
        self._renamed: dict[str, str] = {}
        self._writes = Counter[str]()
        self._model_calls = 0
        self._tokens_left = max_tokens
        self._policy = edited_turns
        self._turns = edited_turns and EditedTurns(cassette.index, cassette.writes_before, cassette.runs)
        self.model_names = edited_turns and ModelNames(cassette.runs, cassette.index.volatility)

    def note_fault(self) -> None:
        if self._policy == "until_fault":
            self._policy = "never"

    def writes_before(self, request: RequestRecord) -> int:
        return self._writes[request.host]

    def with_recorded_labels(self, record: Object) -> Object:
        """Give each new secret the label of the recorded one that it replaced, so that checks can compare runs."""
        recorded = {new: old for old, new in self._renamed.items() if has_marker(old)}
        if not recorded:
            return record
        return relabelled(
            record, lambda text: MARKER.sub(lambda found: recorded.get(found[0], found[0]), text)
        )

    def serve(
        self, call: ApiCall, request: RequestRecord, *, faulted: bool, is_late: bool = False
    ) -> Served | Miss | None:
        """Returns a recorded reply, a miss, or None if the request should go to the real backend.

        A write that `is_late` lands after the rest of the trial, so no read sees it.
        """
        self._model_calls += call.backend == "llm"
        if call.backend == "telemetry":
            return Served(_IGNORED)
        if call.backend == "llm" and self._model_calls > max(LOOP_LIMIT, 3 * self.cassette.model_calls):
            return Served(_SILENCE)
        # These go to the real backend, because live calls could not use a recorded token or MCP session.
        # A stdio server is the exception: it is started, and given the handshake, only when a call needs it.
        is_set_up = call.backend == "credentials" or (call.handshake and call.request.scheme != stdio.SCHEME)
        if self.live != "none" and is_set_up:
            return None
        reads = _reads(call)
        match = self._find(call, request, faulted=faulted)
        if match and self._turns and not self._turns.take(match.entry, request, is_edited=match.is_edited):
            return Miss(SHARED_TURN)
        writes = (
            bool(match and match.entry.exchange.writes) if call.hints.writes is None else call.hints.writes
        )
        if match or self.live == "all":
            self._writes[request.host] += writes and not is_late
        if match and writes:
            self.read_backs.note_write(match.entry.exchange, match.changes, has_landed=not is_late)
        if match:
            self._used |= set() if faulted and not self.learns else {match.entry}
            self._renamed |= {change.old: change.new for change in match.changes}
            exchange = match.entry.exchange
            response = adapted(exchange, real_reply(exchange) or exchange.response, request, match.changes)
            children = self.cassette.children.get((exchange.trial, exchange.id), ())
            edits = self._turns.edits(match.entry, request) if self._turns and match.is_edited else ()
            return Served(response, children=children, exchange=exchange, edits=edits)
        if self.live != "none" and call.backend == "llm" and self._tokens_left is not None:
            self._tokens_left -= self.cassette.likely_tokens(request)
            if self._tokens_left < 0:
                return Miss("it is new, and the tokens that this trial may use are spent")
        if self.live == "all" or (reads and self.live == "reads"):
            return None
        if call.opens_websocket and isinstance(call.dialect, ResponsesSocket):
            return Served(_OPENED)
        if call.handshake and request.method in ("GET", "DELETE") and not call.is_websocket:
            return Served(_NOT_OFFERED)
        if omitted := self.cassette.omissions.get(request.url):
            return Miss(omitted)
        why = "it is new" if reads else "it may write, and is not one that the clean run made"
        if turns := self._turns_for(call, request):
            return Miss(f"{why}; {turns.explain_miss(request, self._renamed.items())}")
        return Miss(f"{why}; {explain_miss(self.cassette.index, request)}")

    def _turns_for(self, call: ApiCall, request: RequestRecord) -> EditedTurns | None:
        is_turn = isinstance(call.dialect, ModelDialect) and not is_for_embeddings(request)
        return self._turns if is_turn and (self._policy != "never" or call.handshake) else None

    def _find(self, call: ApiCall, request: RequestRecord, *, faulted: bool) -> RecordedMatch | None:
        index = self.cassette.index
        shape = index.shape_of(request)
        matches = list(index.matches(shape, self._renamed.items()))
        if self.learns and all(match.entry in self._used for match in matches):
            matches = list(filter(None, [index.learn_from(shape, self._used)])) or matches
        if not matches and (turns := self._turns_for(call, request)):
            matches = turns.matches(request, self._renamed.items())
        if not matches and call.backend == "credentials" and (nearest := index.nearest(shape)):
            matches = [RecordedMatch(nearest[0])] if nearest[0].exchange.backend == "credentials" else []
        if call.backend == "tool" and _reads(call) and not call.handshake:
            # A recorded read is served only after the same number of writes, since a write may change its result.
            matches = [
                each
                for each in matches
                if each.entry.exchange.writes
                or self.cassette.writes_before[each.entry] == self.writes_before(request)
            ]
        # A recording that a fault cut short is served only to a call that is about to be faulted again.
        whole = [each for each in matches if call.handshake or _is_whole(each.entry.exchange)]
        matches = whole or (matches if faulted else [])
        matches.sort(key=lambda each: each.entry.number)
        run = [each for each in matches if each.entry.exchange.trial == matches[0].entry.exchange.trial]
        return next((each for each in run if each.entry not in self._used), run[-1] if run else None)


def is_read_back(call: ApiCall) -> bool:
    """Whether the call's reply could show an earlier write."""
    return call.backend == "tool" and _reads(call) and not (call.handshake or call.is_websocket)


def _is_whole(exchange: ExchangeRecord) -> bool:
    return (exchange.upstream or exchange.response).end == "complete"


def _reads(call: ApiCall) -> bool:
    """Whether the call only reads. A tool call of unknown effect counts as a write."""
    if call.handshake:
        return True
    if header(call.request.headers, "upgrade"):
        return call.is_websocket and call.hints.writes is False
    if call.backend != "tool":
        return (
            call.dialect.has_envelope
            or call.request.method in READING_METHODS
            or call.request.path.endswith("/completions")
        )
    if call.hints.writes is not None:
        return not call.hints.writes
    return call.rpc in _READING_CALLS if call.rpc else call.request.method in READING_METHODS
