"""Sums up a recording for triage, from the audit's verdicts on its conversations."""

from collections import Counter
from pathlib import Path

from stormproxy.audit.auditing import judged
from stormproxy.history import History
from stormproxy.history.traffic import Traffic
from stormproxy.session.reader import holds_a_trial, read_session
from stormproxy.session.records import PromptRecord, VerdictRecord
from stormproxy.suites.suite import Suite
from stormproxy.triage.evidence import state_of
from stormproxy.triage.policy import State, Summary

_MOST_EVIDENCE = 10


def state_of_session(path: Path, suite: Suite | None) -> tuple[State, list[str]]:
    """Also returns warnings about the file."""
    suite = suite or Suite.model_construct()
    if not holds_a_trial(path):
        traffic = Traffic([path])
        return _state_of_traffic(traffic, suite), traffic.files.notes + traffic.files.losses
    # A trial was judged beside its clean run, so its own verdict is better than an audit's.
    session = read_session(path)
    task = "\n".join(dict.fromkeys(each.golden for each in session.records if isinstance(each, PromptRecord)))
    verdicts = [each for each in session.records if isinstance(each, VerdictRecord)]
    history = History(tuple(session.exchanges), suite.tools)
    return state_of(task, history, suite.constraints, verdicts), session.warnings


def _state_of_traffic(traffic: Traffic, suite: Suite) -> State:
    counts, tasks, evidence = Counter[str](), dict[str, None](), dict[str, None]()
    span: list[float] = []

    def add(history: History, *verdicts: VerdictRecord) -> None:
        state = state_of("", history, suite.constraints, verdicts)
        counts.update(state.trace_summary.model_dump())
        evidence.update(dict.fromkeys(state.evidence if len(evidence) < _MOST_EVIDENCE else ()))

    for recorded, trial, verdict in judged(traffic, suite):
        tasks[recorded.history.prompt] = None
        own = VerdictRecord(
            trial=trial.id, outcome=verdict.outcome, check=verdict.check, ledger=verdict.ledger
        )
        add(recorded.history, *[own] * (verdict.accepted is None))
        counts["failed_conversations"] += verdict.failed
        span += (
            recorded.conversation.outlines[0].start,
            max(each.end for each in recorded.conversation.outlines),
        )
    for call in traffic.unplaced:
        add(History(traffic.exchanges([call]), suite.tools))
        span += (call.start, call.end)
    empty = state_of("\n".join(filter(None, tasks)), History(), suite.constraints)
    duration = round(max(span, default=0) - min(span, default=0), 3)
    summary = Summary.model_validate(empty.trace_summary.model_dump() | counts | {"duration_s": duration})
    return empty.model_copy(update={"trace_summary": summary, "evidence": list(evidence)[:_MOST_EVIDENCE]})
