"""From many failed trials to a few confirmed findings, each with its file."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from stormproxy.checks.base import Outcome
from stormproxy.engine.engine import Engine
from stormproxy.engine.interruption import gather
from stormproxy.engine.trials import TrialRun
from stormproxy.hunt.causes import Cause, variants_of
from stormproxy.hunt.locations import CallSite, call_site
from stormproxy.hunt.points import delivered_faults
from stormproxy.hunt.shrinking import shrink
from stormproxy.hunt.targets import HuntTarget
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
    site: CallSite | None = None


type Repeats = Mapping[str, Confirmed | None]
"""The trials that were run again, by id. None stands for one that did not fail again."""


async def confirm(engine: Engine, run: TrialRun) -> Confirmed | None:
    """None unless it fails again in a fresh process. A hang must do so every time, since load can cause one."""
    run = await shrink(engine, run)
    trial = replace(run.trial, seed_key=run.trial.seed_key or run.trial.id, fresh=True, apart=True)
    outcome = run.result.outcome
    # A crash or a hang has a stack of its own. For the rest, one of the runs also shows where the calls are made.
    needs_site = outcome not in (Outcome.CRASHED, Outcome.HUNG)
    again = await gather(
        engine.run(
            replace(trial, round=trial.round + more, notes_callers=needs_site and more == 1), keep=False
        )
        for more in range(1, RUNS)
    )
    failures = 1 + sum(each.result.failed and each.result.outcome is outcome for each in again)
    if failures < (RUNS if outcome is Outcome.HUNG else 2):
        return None
    noting = again[0]
    is_alike = noting.result.failed and noting.result.check == run.result.check
    site = call_site(noting.history, noting.subject, noting.noted) if is_alike else None
    return Confirmed(run, failures, site=site)


def doubted(cause: Cause, repeats: Repeats) -> list[TrialRun]:
    """The runs that did not fail again, and are simpler than any that did."""
    runs = takewhile(lambda run: not repeats.get(run.trial.id), (each.run for each in cause.attempts))
    return [run for run in runs if run.trial.id in repeats]


def report(engine: Engine, cause: Cause, repeats: Repeats) -> Finding | None:
    """The finding of the simplest attempt that failed again. A hunt that was stopped may not have repeated any."""
    dropped = {run.trial.id: run.result for run in doubted(cause, repeats)}
    for result in dropped.values():
        why = f"It ended as {result.outcome}, but that did not happen again in a fresh process."
        doubt = {
            "outcome": Outcome.INCONCLUSIVE,
            "failed": False,
            "check": "not_confirmed",
            "advice": "",
            "cause": why,
        }
        engine.trials[result.id] = result.model_copy(update=doubt | {"evidence": (why, *result.evidence)})
    standing = {each.run.trial.id: each for each in cause.attempts if each.run.trial.id not in dropped}
    attempts = list(standing.values())
    for name, attempt in standing.items():
        if confirmed := repeats.get(name):
            first = engine.trials[confirmed.run.trial.id] = confirmed.run.result
            variants = [each.run.result for each in variants_of(attempt, attempts)[:_MOST_VARIANTS]]
            ids = list(dict.fromkeys([first.id, *standing]))
            return finding_of(engine, confirmed, cause.words, ids, variants)
    if not attempts:
        return None
    return finding_of(engine, Confirmed(attempts[0].run, failures=1, runs=1), cause.words, list(standing))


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
    """The finding, with its files copied to the folder of findings."""
    result, answer = confirmed.run.result, confirmed.run.history.answer
    file = _keep_file(
        result, engine.options.out / "findings", result.check if answer and answer.after_faults else None
    )
    others = tuple(str(_keep_file(each, file.parent / VARIANTS).absolute()) for each in variants)
    return draft_finding(engine, confirmed, cause, trials, file).model_copy(update={"other_files": others})


def draft_finding(
    engine: Engine, confirmed: Confirmed, cause: str, trials: Sequence[str], file: Path | None = None
) -> Finding:
    result, profile, answer = confirmed.run.result, confirmed.run.trial.profile, confirmed.run.history.answer
    is_recovery, file = answer and answer.after_faults, file or Path(result.session)
    story = profile.description if profile else ""
    site = confirmed.site
    stack = site.stack if site else answer and answer.stack
    return Finding(
        outcome=result.outcome,
        check=result.check,
        cause=cause,
        advice=result.advice,
        command=shlex.join(["stormproxy", "replay", str(file), *engine.options.suite_flags]),
        file=str(file.absolute()),
        trials=tuple(trials),
        story=f"{story}, then a clean prompt" if is_recovery else story,
        confirmed=(confirmed.failures, confirmed.runs),
        location=site.stack.location if site else result.location,
        located_call=site.call if site else None,
        library_location=result.library_location,
        stack=stack.frames if stack else (),
    )


def _keep_file(result: TrialResult, folder: Path, name: str | None = None) -> Path:
    words = name or "-".join([result.outcome, *result.fault_names, result.mutation or ""])
    return copy_session(Path(result.session), folder, re.sub(r"\W+", "_", words).strip("_")[:80])
