"""Triages each conversation of a recording, with the audit's verdict on it. The worst one decides."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from stormproxy.audit.judging import judge_each
from stormproxy.checks.base import RISKS
from stormproxy.checks.verdicts import Verdict
from stormproxy.engine.trials import Trial
from stormproxy.history import History
from stormproxy.history.traffic import RecordedConversation, Traffic
from stormproxy.session.reader import holds_a_trial, read_session
from stormproxy.session.records import PromptRecord, VerdictRecord
from stormproxy.suites.suite import Suite
from stormproxy.triage.disclosures import disclosures
from stormproxy.triage.evidence import state_of
from stormproxy.triage.policy import ACTIONS, Combined, Ground, Observed, State, Summary, Triage, triage

_MOST_EVIDENCE = 10
_MOST_NAMED = 10
_CALLS_READ_TOGETHER = 100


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


class _Part(NamedTuple):
    name: str
    state: State
    found: Triage


def _state_of_traffic(traffic: Traffic, suite: Suite) -> State:
    def summarise(recorded: RecordedConversation, trial: Trial, verdict: Verdict) -> _Part:
        own = VerdictRecord(
            trial=trial.id, outcome=verdict.outcome, check=verdict.check, ledger=verdict.ledger
        )
        task = "\n".join(dict.fromkeys([trial.case.prompt, *(turn.user for turn in recorded.turns[1:])]))
        state = state_of(task, recorded.history, suite.constraints, [] if verdict.accepted else [own], "It")
        state.trace_summary.failed_conversations = int(verdict.failed)
        return _Part(f"Conversation {trial.id}", state, triage(state, suite.constraints))

    counts, tasks, evidence = Counter[str](), dict[str, None](), dict[str, None]()
    reviewed, worst, risk = list[str](), None, "benign"
    for part in itertools.chain(judge_each(traffic, suite, summarise), _unplaced(traffic, suite)):
        counts.update(part.state.trace_summary.model_dump())
        tasks[part.state.task] = None
        evidence |= dict.fromkeys(part.state.evidence if len(evidence) < _MOST_EVIDENCE else ())
        reviewed += [part.name] * part.found.needs_review
        worst = max(worst or part, part, key=_seriousness)
        risk = max(risk, part.found.risk, key=RISKS.index)
    whole = state_of("\n".join(filter(None, tasks)), History(), suite.constraints)
    if worst is None:
        return whole
    reasons = [f"{worst.name}: {reason}" for reason in worst.found.reasons]
    if others := [
        name.removeprefix("Conversation ") for name in dict.fromkeys(reviewed) if name != worst.name
    ]:
        more = f", and {len(others) - _MOST_NAMED} more" * (len(others) > _MOST_NAMED)
        reasons.append(f"A person should also see {', '.join(others[:_MOST_NAMED])}{more}.")
    totals = whole.trace_summary.model_dump() | counts | {"duration_s": round(traffic.seconds, 3)}
    return Combined(
        task=whole.task,
        constraints=whole.constraints,
        trace_summary=Summary(**totals),
        evidence=list(evidence)[:_MOST_EVIDENCE],
        decided=replace(worst.found, risk=risk, reasons=tuple(reasons)),
    )


def _unplaced(traffic: Traffic, suite: Suite) -> Iterator[_Part]:
    """Each call that belongs to no conversation, and then what only several show: errors, and data passed on."""
    name, steps, errors, passed = "Unplaced calls", 0, 0, list[Ground]()
    for outlines in itertools.batched(traffic.unplaced, _CALLS_READ_TOGETHER):
        exchanges, writes = traffic.exchanges(outlines), 0
        for exchange in exchanges:
            state = state_of("", History((exchange,), suite.tools), suite.constraints)
            seen = state.trace_summary
            steps, errors, writes = steps + seen.steps, errors + seen.tool_errors, writes + seen.writes
            yield _Part(name, state, triage(state, suite.constraints))
        if writes and not passed:
            passed = disclosures(History(exchanges, suite.tools), "", suite.constraints.own_domains)
    if errors or passed:
        empty = state_of("", History(), suite.constraints)
        together = empty.trace_summary.model_copy(update={"steps": steps, "tool_errors": errors})
        yield _Part(
            name, empty, triage(Observed(task="", trace_summary=together, grounds=passed[:_MOST_EVIDENCE]))
        )


def _seriousness(part: _Part) -> tuple[int, int]:
    return ACTIONS.index(part.found.action), RISKS.index(part.found.risk)
