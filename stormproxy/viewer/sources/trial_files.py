"""The files of single trials, such as findings. Each holds its own verdict."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from stormproxy.checks.base import Outcome
from stormproxy.checks.registry import CHECKS
from stormproxy.core.errors import UserError
from stormproxy.results.conclusions import conclude
from stormproxy.results.format import Results, TrialResult
from stormproxy.session.reader import Session, read_session
from stormproxy.session.records import AnswerRecord, CaseRecord, PromptRecord, VerdictRecord
from stormproxy.viewer.snapshot import Snapshot

_ADVICE = {check.id: check.advice or "" for check in CHECKS}


class TrialFiles:
    def __init__(self, name: str, paths: Sequence[Path]) -> None:
        self._name, self._paths = name, paths

    def refresh(self) -> Snapshot | None:
        sessions, self._paths = list(map(read_session, self._paths)), ()
        if not sessions:
            return None
        header, trials = sessions[0].header, tuple(_result_of(each, self._name) for each in sessions)
        results = conclude(Results(seed=header.seed, time=header.time, seconds=0, trials=trials))
        findings = (
            each.model_copy(update={"command": shlex.join(["stormproxy", "replay", each.file])})
            for each in results.findings
        )
        return Snapshot.of(self._name, results.model_copy(update={"findings": tuple(findings)}))


def _result_of(session: Session, folder: str) -> TrialResult:
    records: dict[type, object] = {type(each): each for each in session.records}
    asked, answer, verdict = map(records.get, (PromptRecord, AnswerRecord, VerdictRecord))
    if not (
        isinstance(asked, PromptRecord)
        and isinstance(answer, AnswerRecord)
        and isinstance(verdict, VerdictRecord)
        and verdict.outcome in Outcome
    ):
        raise UserError(f"{session.path}: the trial's answer or verdict is missing. Restore the file.")
    stack = answer.stack
    return TrialResult(
        id=str(session.path.relative_to(folder).with_suffix(""))
        if Path(folder).is_dir()
        else session.path.stem,
        kind="replay",
        prompt=asked.text,
        golden=asked.golden,
        mutation=asked.mutation,
        outcome=Outcome(verdict.outcome),
        # Only a failed trial's file holds its case.
        failed=CaseRecord in records,
        check=verdict.check,
        cause=next(iter(verdict.evidence), verdict.outcome),
        advice=_ADVICE.get(verdict.check or "", ""),
        evidence=verdict.evidence,
        warnings=verdict.warnings,
        ledger=verdict.ledger,
        faults=tuple(fault for each in session.exchanges for fault in each.faults),
        answer=answer.text,
        seconds=answer.seconds,
        exchanges=len(session.exchanges),
        location=stack.location if stack else None,
        library_location=stack.library_location if stack else None,
        session=str(session.path),
    )
