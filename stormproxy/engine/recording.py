"""What is kept of a trial: its entry in the results, and its session file."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from stormproxy.checks.verdicts import Verdict
from stormproxy.core.errors import UserError, reason
from stormproxy.engine.regressions import case_records
from stormproxy.engine.trials import Trial, TrialRun
from stormproxy.history import History
from stormproxy.history.prices import spend_of
from stormproxy.redaction.redactor import Redactor
from stormproxy.results.format import CheckResult, TrialResult, TrialSpend
from stormproxy.session.records import (
    AnswerRecord,
    ExchangeRecord,
    PromptRecord,
    Record,
    SessionHeader,
    VerdictRecord,
    Volatility,
    timestamp,
)
from stormproxy.session.writer import SessionWriter
from stormproxy.suites.suite import Suite
from stormproxy.triage.evidence import state_of
from stormproxy.triage.policy import triage
from stormproxy.wire.json_values import Object

_ANSWER_KEPT = 2000


def texts_of(trial: Trial, verdict: Verdict) -> Object:
    """The fields of a trial's result that have not been redacted yet."""
    return {
        "prompt": trial.case.prompt,
        "golden": trial.case.golden,
        "cause": verdict.cause,
        "evidence": list(verdict.evidence),
        "warnings": list(verdict.warnings),
        "ledger": verdict.ledger and verdict.ledger.as_json(),
        "advisories": [
            {
                "check": check.id,
                "cause": found.cause,
                "evidence": found.evidence,
                "advice": check.advice or "",
            }
            for check, found, _ in verdict.advisories
        ],
    }


def result_of(trial: Trial, history: History, verdict: Verdict, texts: Object, suite: Suite) -> TrialResult:
    answer = history.answer or AnswerRecord(trial=trial.id, text="", ended="not_run", seconds=0)
    judged = VerdictRecord(
        trial=trial.id, outcome=verdict.outcome, check=verdict.check, ledger=verdict.ledger
    )
    # A crash that a replay miss caused says nothing about where another kind of failure lies.
    is_missed = any(call.source == "proxy" for call in history.calls)
    stack = None if is_missed and verdict.holds_despite_miss else answer.stack
    is_long = len(answer.text) > _ANSWER_KEPT
    return TrialResult(
        id=trial.id,
        case=trial.name,
        kind=trial.kind,
        mutation=trial.case.mutation,
        profile=trial.profile and trial.profile.name,
        scenario=trial.scenario,
        target=trial.target,
        call=trial.call,
        story=trial.profile.description if trial.call and trial.profile else "",
        weight=trial.weight,
        outcome=verdict.outcome,
        failed=verdict.failed,
        check=verdict.check,
        advice=verdict.advice,
        checks=tuple(
            CheckResult(name=each.name, severity=each.severity, held=held)
            for each, held in verdict.invariants
        ),
        faults=(*trial.case.faults, *history.faults),
        answer=answer.text[:_ANSWER_KEPT] + " [truncated; the trial's session has the rest]" * is_long,
        seconds=answer.seconds,
        exchanges=len(history.exchanges),
        risk=triage(state_of(texts["golden"], history, suite.constraints, [judged]), suite.constraints).risk,
        passing_fault=verdict.had_passing_fault,
        user=answer.user,
        accepted_by=verdict.accepted and str(verdict.accepted),
        location=stack.location if stack else None,
        library_location=stack.library_location if stack else None,
        tokens=sum(call.tokens or 0 for call in history.calls),
        spend=TrialSpend(**spend_of(history.exchanges)._asdict()),
        session="",
        **texts,
    )


def save_session(
    run: TrialRun,
    out: Path,
    seed: int,
    volatility: Volatility,
    startup: Sequence[ExchangeRecord],
    redactor: Redactor,
    *,
    was_probed: bool,
) -> TrialRun:
    """Returns the run with the path of its file."""
    trial, result = run.trial, run.result
    assert run.history.answer is not None
    records: list[Record] = [
        PromptRecord(trial=trial.id, text=result.prompt, golden=result.golden, mutation=result.mutation),
        *(case_records(trial, run.history, volatility, startup) if result.failed else ()),
        *run.history.exchanges,
        run.history.answer,
        verdict_record(result),
    ]
    header = SessionHeader(
        time=timestamp(),
        seed=seed,
        probe=was_probed or None,
        profiles=(trial.profile.as_written(),) if trial.profile else (),
    )
    path = write_session(out, trial.id, header, records, redactor)
    return replace(run, result=result.model_copy(update={"session": str(path)}))


def verdict_record(result: TrialResult) -> VerdictRecord:
    return VerdictRecord(
        trial=result.id,
        outcome=result.outcome,
        check=result.check,
        evidence=result.evidence,
        warnings=result.warnings,
        ledger=result.ledger,
    )


def write_session(
    out: Path, name: str, header: SessionHeader, records: Sequence[Record], redactor: Redactor
) -> Path:
    stem = re.sub(r"[^\w-]+", "_", name)[:80]
    writer = SessionWriter.in_folder(out.absolute() / "sessions", header, redactor, stem)
    try:
        for record in records:
            writer.write(record)
    except OSError as error:
        raise UserError(f"cannot write to {writer.path}: {reason(error)}. Choose another --out.") from None
    finally:
        writer.close()
    return writer.path
