"""Runs a suite: each baseline, and then the trials that build on it."""

import asyncio
import os
import re
import signal
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from stormproxy.checks.history import History, Outcome
from stormproxy.checks.verdicts import Verdict, judge
from stormproxy.driver.proxies import ProxyTrouble
from stormproxy.driver.results import Results, TrialResult
from stormproxy.driver.rig import Placement, Rig, open_rig, together
from stormproxy.driver.scoring import findings_of, gaps_of, overall, scores_of, verdict_of
from stormproxy.driver.trials import Group, Trial, plan
from stormproxy.errors import UserError, reason
from stormproxy.rules.counting import Tally
from stormproxy.rules.profile import Profile
from stormproxy.session.records import PromptRecord, Record, SessionHeader, VerdictRecord, timestamp
from stormproxy.session.writer import SessionWriter, redact_strings
from stormproxy.suites.suite import Suite

_MOST_LANES = 4
_ANSWER_KEPT = 2000


@dataclass(frozen=True)
class RunOptions:
    seed: int
    out: Path
    profiles: tuple[Profile, ...] = ()
    repeat: int = 1
    min_score: float | None = None
    concurrency: int | None = None
    placement: Placement = field(default_factory=Placement)


class Watcher(Protocol):
    def began(self, trials: int, rig: Rig) -> None: ...
    def finished(self, trial: TrialResult) -> None: ...
    def skipped(self, trials: int) -> None: ...


class Runner:
    def __init__(self, suite: Suite, options: RunOptions, watcher: Watcher) -> None:
        self._suite = suite
        self._options = options
        self._watcher = watcher
        self._groups = plan(suite, options.profiles, options.seed, options.repeat)
        self._planned = [trial for group in self._groups for trial in (group.baseline, *group.others)]
        self._done: dict[str, TrialResult] = {}
        self._tallies: dict[str, dict[str, Tally]] = defaultdict(dict)

    async def run(self) -> Results:
        began, started = timestamp(), time.monotonic()
        interrupted = not await _unless_interrupted(asyncio.create_task(self._run_all()))
        trials = tuple(self._done[trial.id] for trial in self._planned if trial.id in self._done)
        tallies = {profile.name: self._tallies[profile.name].values() for profile in self._options.profiles}
        gaps = (["The run was interrupted."] if interrupted else []) + gaps_of(trials, tallies)
        scores = scores_of(trials)
        verdict = verdict_of(trials, overall(scores), self._options.min_score, gaps)
        return Results(
            verdict=verdict,
            score=None if verdict == "inconclusive" else overall(scores),
            min_score=self._options.min_score,
            scores=scores,
            gaps=tuple(gaps),
            seed=self._options.seed,
            time=began,
            seconds=round(time.monotonic() - started, 2),
            not_run=len(self._planned) - len(trials),
            interrupted=interrupted,
            findings=findings_of(trials),
            trials=trials,
        )

    async def _run_all(self) -> None:
        options = self._options
        wanted = (
            options.concurrency or self._suite.advanced.concurrency or min(os.cpu_count() or 1, _MOST_LANES)
        )
        lanes = min(wanted, max(len(self._groups), len(self._planned) - len(self._groups)))
        async with open_rig(
            self._suite, options.placement, lanes, needs_traffic=bool(options.profiles)
        ) as rig:
            self._watcher.began(len(self._planned), rig)
            async with together() as tasks:
                for group in self._groups:
                    tasks.create_task(self._run_group(rig, group, tasks))

    async def _run_group(self, rig: Rig, group: Group, tasks: asyncio.TaskGroup) -> None:
        baseline, verdict = await self._run_trial(rig, group.baseline, None)
        if verdict.outcome is not Outcome.PASSED:
            self._watcher.skipped(len(group.others))
            return
        for trial in group.others:
            tasks.create_task(self._run_trial(rig, trial, baseline))

    async def _run_trial(self, rig: Rig, trial: Trial, baseline: History | None) -> tuple[History, Verdict]:
        history, tallies = await rig.run(trial, self._options.seed)
        verdict = judge(trial.case, history, baseline)
        texts = [trial.case.prompt, trial.case.golden, verdict.cause, verdict.evidence, verdict.warnings]
        texts = redact_strings(texts, rig.redactor)
        with suppress(ProxyTrouble):
            texts = await rig.redact(texts)
        prompt, golden, cause, evidence, warnings = texts
        verdict = replace(verdict, cause=cause, evidence=tuple(evidence), warnings=tuple(warnings))
        asked = PromptRecord(trial=trial.id, text=prompt, golden=golden, mutation=trial.case.mutation)
        result = TrialResult(
            id=trial.id,
            kind=trial.kind,
            prompt=prompt,
            golden=golden,
            mutation=trial.case.mutation,
            profile=trial.profile and trial.profile.name,
            weight=trial.weight,
            outcome=verdict.outcome,
            failed=verdict.failed,
            cause=verdict.cause,
            evidence=verdict.evidence,
            warnings=verdict.warnings,
            faults=tuple(history.faults),
            answer=history.answer.text[:_ANSWER_KEPT],
            seconds=history.answer.seconds,
            exchanges=len(history.exchanges),
            session=str(self._save(rig, trial, asked, history, verdict)),
        )
        for tally in tallies:
            totals = self._tallies[result.profile or ""]
            totals[tally.rule] = tally + totals[tally.rule] if tally.rule in totals else tally
        self._done[trial.id] = result
        self._watcher.finished(result)
        return history, verdict

    def _save(self, rig: Rig, trial: Trial, asked: PromptRecord, history: History, verdict: Verdict) -> Path:
        profiles = (trial.profile.as_written(),) if trial.profile else ()
        header = SessionHeader(time=timestamp(), seed=self._options.seed, profiles=profiles)
        judged = VerdictRecord(
            trial=trial.id, outcome=verdict.outcome, evidence=verdict.evidence, warnings=verdict.warnings
        )
        stem = re.sub(r"[^\w-]+", "_", trial.id)[:80]
        writer = SessionWriter.in_folder(
            self._options.out.absolute() / "sessions", header, rig.redactor, stem
        )
        records: list[Record] = [asked, *history.exchanges, history.answer, judged]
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


async def _unless_interrupted(work: asyncio.Task[None]) -> bool:
    """Whether the work finished. A second signal is ignored, since it would cut the cleaning up short."""
    loop = asyncio.get_running_loop()
    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    for number in signals:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            loop.add_signal_handler(number, lambda: work.cancelling() or work.cancel())
    try:
        await asyncio.wait([work])
    finally:
        for number in signals:
            loop.remove_signal_handler(number)
    if not work.cancelled():
        work.result()
    return not work.cancelled()
