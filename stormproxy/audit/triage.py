"""Sums up a recording for triage, from the audit's verdicts on its conversations."""

import itertools
from collections import Counter
from pathlib import Path

from stormproxy.audit.judging import judge_each
from stormproxy.checks.verdicts import Verdict
from stormproxy.engine.trials import Trial
from stormproxy.history import History
from stormproxy.history.traffic import RecordedConversation, Traffic
from stormproxy.session.reader import holds_a_trial, read_session
from stormproxy.session.records import PromptRecord, VerdictRecord
from stormproxy.suites.suite import Suite
from stormproxy.triage.evidence import state_of
from stormproxy.triage.policy import State, Summary

_MOST_EVIDENCE = 10


def state_of_session(path: Path, suite: Suite | None) -> tuple[State, list[str]]:
    """Also returns warnings about the file."""
    suite = suite or Suite.model_construct()
    if path.is_dir() or not holds_a_trial(path):
        traffic = Traffic([path])
        return _state_of_traffic(traffic, suite), traffic.files.notes + traffic.files.losses
    # A trial was judged beside its clean run, so its own verdict is better than an audit's.
    session = read_session(path)
    task = "\n".join(dict.fromkeys(each.golden for each in session.records if isinstance(each, PromptRecord)))
    verdicts = [each for each in session.records if isinstance(each, VerdictRecord)]
    history = History(tuple(session.exchanges), suite.tools)
    return state_of(task, history, suite.constraints, verdicts), session.warnings


def _state_of_traffic(traffic: Traffic, suite: Suite) -> State:
    def summarise(recorded: RecordedConversation, trial: Trial, verdict: Verdict) -> State:
        own = VerdictRecord(
            trial=trial.id, outcome=verdict.outcome, check=verdict.check, ledger=verdict.ledger
        )
        state = state_of(
            trial.case.prompt,
            recorded.history,
            suite.constraints,
            [] if verdict.accepted else [own],
            "A conversation",
        )
        state.trace_summary.failed_conversations = int(verdict.failed)
        return state

    unplaced = (History(traffic.exchanges([each]), suite.tools) for each in traffic.unplaced)
    counts, tasks, evidence = Counter[str](), dict[str, None](), dict[str, None]()
    for state in itertools.chain(
        judge_each(traffic, suite, summarise), (state_of("", each, suite.constraints) for each in unplaced)
    ):
        counts.update(state.trace_summary.model_dump())
        tasks[state.task] = None
        evidence |= dict.fromkeys(state.evidence if len(evidence) < _MOST_EVIDENCE else ())
    whole = state_of("\n".join(filter(None, tasks)), History(), suite.constraints)
    totals = whole.trace_summary.model_dump() | counts | {"duration_s": round(traffic.seconds, 3)}
    return whole.model_copy(
        update={"trace_summary": Summary(**totals), "evidence": list(evidence)[:_MOST_EVIDENCE]}
    )
