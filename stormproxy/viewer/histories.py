"""Finds what happened in each trial of some results, and in the clean run that it is compared with."""

from collections.abc import Callable
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Literal, TypedDict

from pydantic import TypeAdapter, ValidationError

from stormproxy.core.errors import UserError
from stormproxy.engine.regressions import CLEAN
from stormproxy.history import History
from stormproxy.history.answers import answer_of, turns_in
from stormproxy.history.outlines import seconds_of
from stormproxy.results.format import ConversationResult, Results, TrialResult
from stormproxy.rules.matching import Tool
from stormproxy.session.files import Place, read_exchanges
from stormproxy.session.reader import read_session
from stormproxy.session.records import AnswerRecord, CaseRecord, CleanRecord, ExchangeRecord
from stormproxy.session.scanner import Scanner

_REMEMBERED = 32


class _IdAndTime(TypedDict):
    type: Literal["exchange"]
    id: int
    time: str


class Histories:
    """A method raises a UserError if a trial's session cannot be read."""

    def __init__(self, results: Results, read: Callable[[TrialResult], History] | None = None) -> None:
        """`read` is for trials that have no file of their own."""
        self.trials = {each.id: each for each in results.trials}
        self._conversations = {each.id: each for each in results.conversations}
        self._baselines = {
            (each.golden, each.scenario): each for each in reversed(results.trials) if _is_baseline(each)
        }
        self._index = lru_cache(_REMEMBERED)(_index_of)
        self._session = lru_cache(_REMEMBERED)(lambda path: read_session(Path(path)))
        self._history = lru_cache(_REMEMBERED)(lambda name: (read or self._read)(self.trials[name]))

    def trial(self, name: str) -> TrialResult:
        if name not in self.trials:
            raise UserError(f"There is nothing named '{name}' in these results. Choose one from the list.")
        return self.trials[name]

    def of(self, trial: TrialResult) -> History:
        return self._history(trial.id)

    def baseline_of(self, trial: TrialResult) -> TrialResult | None:
        if _is_baseline(trial):
            return None
        return self._baselines.get((trial.golden, trial.scenario)) or self._baselines.get(
            (trial.golden, None)
        )

    def clean_run_of(self, trial: TrialResult) -> History | None:
        """A failed trial's file holds a copy of its clean run, which serves where the results have none."""
        if baseline := self.baseline_of(trial):
            return self.of(baseline)
        if not trial.session:
            return None
        session = self._session(trial.session)
        if not (case := session.first(CaseRecord)):
            return None
        kept = (each.exchange for each in session.records if isinstance(each, CleanRecord))
        exchanges = tuple(each for each in kept if each.trial == CLEAN)
        return History(exchanges, _tools_of(case), trial.golden, case.clean_answer) if exchanges else None

    def _read(self, trial: TrialResult) -> History:
        if trial.session:
            session = self._session(trial.session)
            exchanges, answer = session.exchanges, session.first(AnswerRecord)
            tools = _tools_of(session.first(CaseRecord))
        elif conversation := self._conversations.get(trial.id):
            exchanges, answer, tools = self._exchanges_of(conversation), None, {}
        else:
            raise UserError("These results name no session for it.")
        answer = answer or answer_of(trial.id, turns_in(exchanges))
        return History(tuple(exchanges), tools, trial.prompt, answer)

    def _exchanges_of(self, conversation: ConversationResult) -> list[ExchangeRecord]:
        """An audit copies only the conversations that did not pass. The others are in the files that it read."""
        began, ended = seconds_of(conversation.started), seconds_of(conversation.ended)
        places = {
            (start, number): place
            for index in map(self._index, conversation.files)
            for number in conversation.exchanges
            for time, place in index.get(number, ())
            if began - 0.001 <= (start := seconds_of(time)) <= ended + 0.001
        }
        # Where two proxies gave out the same ids, the calls of another user could be taken for this one's.
        if len(places) != len(conversation.exchanges):
            raise UserError(
                "Its calls cannot be found again in the sessions. Open those with `stormproxy ui`."
            )
        exchanges = read_exchanges(places[each] for each in sorted(places))
        return [each.model_copy(update={"at": seconds_of(each.time) - began}) for each in exchanges]


def _index_of(file: str) -> dict[int, list[tuple[str, Place]]]:
    """The time and the place of each exchange, by its id."""
    index: dict[int, list[tuple[str, Place]]] = {}
    with closing(Scanner(path := Path(file), _IdAndTime)) as scanner:
        for location, summary in scanner.scan(lambda _: None):
            place = Place(path, location.line, location.offset)
            index.setdefault(summary["id"], []).append((summary["time"], place))
    return index


def _is_baseline(trial: TrialResult) -> bool:
    return trial.kind == "baseline" or (trial.kind == "scenario" and not trial.profile)


def _tools_of(case: CaseRecord | None) -> dict[str, Tool]:
    try:
        return TypeAdapter(dict[str, Tool]).validate_python(case.tools) if case and case.tools else {}
    except ValidationError:
        return {}
