"""Runs one trial, judges it, and saves its session."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from stormproxy.checks.history import History, Outcome
from stormproxy.checks.verdicts import Verdict, judge
from stormproxy.core.errors import UserError, reason
from stormproxy.engine.proxy_client import ProxyError
from stormproxy.engine.regressions import case_records
from stormproxy.engine.rig import Rig
from stormproxy.engine.trials import Trial
from stormproxy.results.format import CheckResult, Cost, TrialResult
from stormproxy.rules.counting import RuleStats
from stormproxy.session.records import (
    PromptRecord,
    Record,
    SessionHeader,
    VerdictRecord,
    Volatility,
    timestamp,
)
from stormproxy.session.writer import SessionWriter, redact_strings
from stormproxy.triage.evidence import state_of
from stormproxy.triage.policy import triage

_ANSWER_KEPT = 2000


@dataclass(frozen=True)
class TrialRun:
    trial: Trial
    history: History
    result: TrialResult
    rule_stats: tuple[RuleStats, ...]


class Bench:
    def __init__(self, rig: Rig, seed: int, out: Path) -> None:
        self._rig = rig
        self._seed = seed
        self.cost = Cost()
        self._sessions = out.absolute() / "sessions"

    async def run(
        self, trial: Trial, baseline: History | None, volatility: Volatility | None = None
    ) -> TrialRun:
        trial = trial.poisoned(self._seed)
        history, rule_stats = await self._rig.run(trial, self._seed)
        # Off the loop: a slow check would otherwise count against the trials that are being timed.
        verdict = await asyncio.to_thread(judge, trial.case, history, baseline)
        if (
            trial.kind == "replay"
            and trial.profile
            and not (history.faults or verdict.failed)
            and not verdict.cause
        ):
            why = "The agent never made the call that the file's fault or reply was meant for."
            verdict = replace(verdict, outcome=Outcome.INCONCLUSIVE, cause=why, evidence=(why,))
        texts = [trial.case.prompt, trial.case.golden, verdict.cause, verdict.evidence, verdict.warnings]
        texts = redact_strings(texts, self._rig.redactor_for(trial))
        with suppress(ProxyError):
            texts = await self._rig.redact(texts, trial)
        prompt, golden, cause, evidence, warnings = texts
        verdict = replace(verdict, cause=cause, evidence=tuple(evidence), warnings=tuple(warnings))
        asked = PromptRecord(trial=trial.id, text=prompt, golden=golden, mutation=trial.case.mutation)
        records: list[Record] = [asked]
        if verdict.failed:
            volatility = volatility or self._rig.suite.volatile.added_to(Volatility())
            records += case_records(trial, history, baseline, volatility, self._rig.startup)
        result = TrialResult(
            id=trial.id,
            case=trial.name,
            kind=trial.kind,
            prompt=prompt,
            golden=golden,
            mutation=trial.case.mutation,
            profile=trial.profile and trial.profile.name,
            scenario=trial.scenario,
            call=trial.call,
            weight=trial.weight,
            outcome=verdict.outcome,
            failed=verdict.failed,
            cause=verdict.cause,
            evidence=verdict.evidence,
            warnings=verdict.warnings,
            checks=tuple(
                CheckResult(name=check.name, severity=check.severity, held=held)
                for check, held in verdict.checks
            ),
            faults=(*trial.case.faults, *history.faults),
            answer=_shortened(history.answer.text),
            seconds=history.answer.seconds,
            exchanges=len(history.exchanges),
            risk=triage(state_of(golden, history, self._rig.suite.constraints, [verdict.outcome])).risk,
            user=history.answer.user,
            tokens=sum(exchange.tokens for exchange in history.exchanges),
            session=str(self._save(trial, records, history, verdict)),
        )
        self.cost = self.cost.with_calls(history.exchanges)
        return TrialRun(trial, history, result, rule_stats)

    def _save(self, trial: Trial, opening: list[Record], history: History, verdict: Verdict) -> Path:
        profiles = (trial.profile.as_written(),) if trial.profile else ()
        header = SessionHeader(time=timestamp(), seed=self._seed, profiles=profiles)
        judged = VerdictRecord(
            trial=trial.id, outcome=verdict.outcome, evidence=verdict.evidence, warnings=verdict.warnings
        )
        stem = re.sub(r"[^\w-]+", "_", trial.id)[:80]
        writer = SessionWriter.in_folder(self._sessions, header, self._rig.redactor_for(trial), stem)
        records: list[Record] = [*opening, *history.exchanges, history.answer, judged]
        try:
            for record in records:
                writer.write(record)
        except OSError as error:
            raise UserError(
                f"cannot write to {writer.path}: {reason(error)}. Choose another --out."
            ) from None
        finally:
            writer.close()
        return writer.path


def _shortened(answer: str) -> str:
    if len(answer) <= _ANSWER_KEPT:
        return answer
    return f"{answer[:_ANSWER_KEPT]} [truncated; the trial's session has the rest]"
