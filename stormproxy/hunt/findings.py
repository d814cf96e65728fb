"""From many failed trials to a few confirmed findings, each with its file."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stormproxy.checks.base import Outcome
from stormproxy.engine.engine import Engine
from stormproxy.engine.interruption import gather
from stormproxy.engine.trials import TrialRun
from stormproxy.hunt.causes import Cause, causes_of, variants_of
from stormproxy.hunt.points import delivered_faults
from stormproxy.hunt.shrinking import shrink
from stormproxy.hunt.targets import Attempt, HuntTarget
from stormproxy.results.format import Finding, TrialResult
from stormproxy.scenarios.steps import StepScript
from stormproxy.session.writer import copy_session

RUNS = 3
VARIANTS = "variants"
"""The folder, beside the findings' files, for other ways in which their causes show."""
_MOST_VARIANTS = 10


@dataclass(frozen=True)
class Confirmed:
    run: TrialRun
    failures: int
    runs: int = RUNS


async def confirm(engine: Engine, run: TrialRun) -> Confirmed | None:
    """None unless it fails again in a fresh process. A hang must do so every time, since load can cause one."""
    run = await shrink(engine, run)
    trial = replace(run.trial, seed_key=run.trial.seed_key or run.trial.id, fresh=True)
    again = await gather(
        engine.run(replace(trial, round=trial.round + more), keep=False) for more in range(1, RUNS)
    )
    outcome = run.result.outcome
    failures = 1 + sum(each.result.failed and each.result.outcome is outcome for each in again)
    return Confirmed(run, failures) if failures >= (RUNS if outcome is Outcome.HUNG else 2) else None


async def report(engine: Engine, cause: Cause) -> list[TrialRun]:
    """Adds the finding of the simplest attempt that fails again. Returns those before it, which did not."""
    for at, attempt in enumerate(cause.attempts):
        if confirmed := await confirm(engine, attempt.run):
            first = engine.trials[confirmed.run.trial.id] = confirmed.run.result
            rest = cause.attempts[at:]
            ids = dict.fromkeys([first.id, *(each.run.trial.id for each in rest)])
            variants = [each.run.result for each in variants_of(attempt, rest)[:_MOST_VARIANTS]]
            engine.add_finding(finding_of(engine, confirmed, cause.words, list(ids), variants))
            return [each.run for each in cause.attempts[:at]]
        result = attempt.run.result
        why = f"It ended as {result.outcome}, but that did not happen again in a fresh process."
        doubt = {
            "outcome": Outcome.INCONCLUSIVE,
            "failed": False,
            "check": "not_confirmed",
            "advice": "",
            "cause": why,
        }
        engine.trials[result.id] = result.model_copy(update=doubt | {"evidence": (why, *result.evidence)})
    return [each.run for each in cause.attempts]


def report_unconfirmed(engine: Engine, attempts: Sequence[Attempt]) -> None:
    """So that a hunt that was stopped still leaves a file for each failure."""
    reported = {name for finding in engine.findings for name in finding.trials}
    for cause in causes_of(attempts):
        runs = (each.run for each in cause.attempts if each.run.trial.id not in reported)
        if standing := [run for run in runs if (now := engine.trials[run.trial.id]) and now.failed]:
            once = Confirmed(standing[0], failures=1, runs=1)
            engine.findings.append(
                finding_of(engine, once, cause.words, [each.trial.id for each in standing])
            )


async def shrink_failures(engine: Engine, failures: Mapping[str, TrialRun]) -> None:
    """`run --shrink`. Like a hunt it writes nothing new, and a failure that does not recur stays as it is."""
    await engine.block_writes("reads")
    for finding in engine.results().findings:
        if confirmed := await _confirm_from_recording(engine, failures[finding.trials[0]]):
            hits = [
                f"{fault.fault} at {call.label}"
                for call in confirmed.run.history.calls
                for fault in call.faults
            ]
            story = ", then ".join(hits) or f"the prompt {confirmed.run.result.prompt!r:.300}"
            shrunk = finding_of(engine, confirmed, finding.cause, finding.trials)
            engine.add_finding(shrunk.model_copy(update={"story": story}))


async def _confirm_from_recording(engine: Engine, run: TrialRun) -> Confirmed | None:
    histories = list(filter(None, (run.history, run.trial.baseline)))
    if isinstance(run.trial.script, StepScript) or any(
        each.local_writes or each.unread_model for each in histories
    ):
        return None
    volatility, replies = engine.suite.volatility(), [each for one in histories for each in one.exchanges]
    source = await engine.load_cassette(replies, volatility, "reads", learns=True)
    trial = replace(
        run.trial,
        name=f"{run.trial.name}-shrunk",
        profile=None,
        source=source,
        busy_seconds=run.result.seconds,
    )
    plan = delivered_faults(run.history)
    again = await engine.run(HuntTarget(trial).trial_of(plan) if plan else trial, keep=False)
    if not (again.result.failed and again.result.outcome is run.result.outcome):
        return None
    learned = await engine.with_learned(volatility, source)
    trial = replace(again.trial, source=source.model_copy(update={"learns": False}), volatility=learned)
    return await confirm(engine, replace(again, trial=trial))


def finding_of(
    engine: Engine,
    confirmed: Confirmed,
    cause: str,
    trials: Sequence[str],
    variants: Sequence[TrialResult] = (),
) -> Finding:
    result, profile, answer = confirmed.run.result, confirmed.run.trial.profile, confirmed.run.history.answer
    is_recovery = answer and answer.after_faults
    file = _keep_file(result, engine.options.out / "findings", result.check if is_recovery else None)
    story = profile.description if profile else ""
    return Finding(
        outcome=result.outcome,
        check=result.check,
        cause=cause,
        advice=result.advice,
        command=shlex.join(["stormproxy", "replay", str(file), *engine.options.suite_flags]),
        file=str(file.absolute()),
        other_files=tuple(str(_keep_file(each, file.parent / VARIANTS).absolute()) for each in variants),
        trials=tuple(trials),
        story=f"{story}, then a clean prompt" if is_recovery else story,
        confirmed=(confirmed.failures, confirmed.runs),
        location=result.location,
        library_location=result.library_location,
        stack=answer.stack.frames if answer and answer.stack else (),
    )


def _keep_file(result: TrialResult, folder: Path, name: str | None = None) -> Path:
    words = name or "-".join([result.outcome, *result.fault_names, result.mutation or ""])
    return copy_session(Path(result.session), folder, re.sub(r"\W+", "_", words).strip("_")[:80])
