"""The files of single trials or audited conversations, such as findings. Each holds its own verdict."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from stormproxy.checks.base import Outcome
from stormproxy.checks.registry import CHECKS
from stormproxy.core.errors import UserError
from stormproxy.history.answers import answer_of, turns_in
from stormproxy.results.conclusions import conclude
from stormproxy.results.format import Finding, Results, TrialResult
from stormproxy.session.reader import header_of, holds_a_trial, read_session
from stormproxy.session.records import AnswerRecord, CaseRecord, PromptRecord, VerdictRecord
from stormproxy.viewer.snapshot import Snapshot

_ADVICE = {check.id: check.advice or "" for check in CHECKS}
_NO_FAILURES = (Outcome.PASSED, Outcome.DEGRADED, Outcome.UNVERIFIED, Outcome.INCONCLUSIVE)


class TrialFiles:
    def __init__(self, path: Path, files: Sequence[Path]) -> None:
        self._path, self._unread = path, files

    def refresh(self) -> Snapshot | None:
        files, self._unread = self._unread, ()
        if not files:
            return None
        folder, header = self._path if self._path.is_dir() else self._path.parent, header_of(files[0])
        trials = tuple(_result_of(each, str(each.relative_to(folder).with_suffix(""))) for each in files)
        results = conclude(Results(seed=header.seed, time=header.time, seconds=0, trials=trials))
        findings = tuple(map(_with_command, results.findings))
        return Snapshot.of(str(self._path), results.model_copy(update={"findings": findings}))


def _with_command(finding: Finding) -> Finding:
    how = "replay" if holds_a_trial(Path(finding.file)) else "--replay"
    return finding.model_copy(update={"command": shlex.join(["stormproxy", how, finding.file])})


def _result_of(path: Path, name: str) -> TrialResult:
    session = read_session(path)
    asked, verdict = session.first(PromptRecord), session.first(VerdictRecord)
    if verdict is None or verdict.outcome not in Outcome:
        raise UserError(f"{path}: the trial's verdict is missing. Restore the file.")
    turns = [] if asked else turns_in(session.exchanges)
    prompt = asked.text if asked else "\n".join(each.user for each in turns)
    answer = session.first(AnswerRecord) or answer_of(name, turns)
    stack = answer and answer.stack
    return TrialResult(
        id=name,
        kind="replay" if asked else "conversation",
        prompt=prompt,
        golden=asked.golden if asked else prompt,
        mutation=asked and asked.mutation,
        outcome=Outcome(verdict.outcome),
        # A trial's file holds its case only if it failed, which also settles whether `degraded` was accepted.
        failed=bool(session.first(CaseRecord)) if asked else verdict.outcome not in _NO_FAILURES,
        check=verdict.check,
        cause=next(iter(verdict.evidence), verdict.outcome),
        advice=_ADVICE.get(verdict.check or "", ""),
        evidence=verdict.evidence,
        warnings=verdict.warnings,
        ledger=verdict.ledger,
        faults=tuple(fault for each in session.exchanges for fault in each.faults),
        answer=answer.text if answer else "",
        exchanges=len(session.exchanges),
        location=stack.location if stack else None,
        library_location=stack.library_location if stack else None,
        session=str(path),
    )
