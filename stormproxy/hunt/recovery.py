"""Finds a long-lived agent that stays broken once the faults are over, as one does that leaks its connections."""

from collections.abc import Sequence
from dataclasses import replace

from stormproxy.engine.engine import Engine
from stormproxy.engine.interruption import gather
from stormproxy.engine.trials import Trial, TrialRun, after_faults
from stormproxy.hunt.findings import Confirmed, finding_of
from stormproxy.hunt.targets import HuntTarget
from stormproxy.scenarios.steps import StepScript

# The fault that broke the agent is likely among the last that it met.
_SUSPECTS = 3
_MOST_SUSPECTS = 6
_MOST_ROUNDS = 40


async def clean_failures(engine: Engine, target: HuntTarget) -> list[TrialRun]:
    """Sends a clean prompt to each copy of the agent that has met faults. Returns the runs that failed."""
    clean = replace(target.template, name=f"{target.name}-recovery", busy_seconds=None)
    runs = await gather(
        engine.run(replace(clean, round=at + 1), keep=False) for at in range(engine.used_agents)
    )
    return [each for each in runs if each.result.failed or each.result.accepted_by]


async def report_recovery(engine: Engine, failed: Sequence[TrialRun], doubtful: Sequence[TrialRun]) -> None:
    """`doubtful` are the trials that went otherwise in a fresh process than in the one that first ran them."""
    broken = [*failed, *doubtful]
    suspects = {
        (trial.target, trial.profile.description): (trial, len(run.earlier))
        for back in range(1, _SUSPECTS + 1)
        for run in broken
        for trial in run.earlier[-back:][:1]
        if trial.profile and _is_one_prompt(trial)
    }
    for trial, served in list(suspects.values())[:_MOST_SUSPECTS]:
        if run := await _reproduce(engine, trial, min(4 * served + 4, _MOST_ROUNDS)):
            result = engine.trials[run.trial.id] = run.result
            if result.failed:
                engine.add_finding(finding_of(engine, Confirmed(run, 2, 2), result.cause, [result.id]))
            return
    if failed:
        why = " ".join(failed[0].result.evidence[:1])
        engine.untested.append(
            f"After the faults a clean prompt failed, and no single fault repeats that. {why}"
        )


def _is_one_prompt(trial: Trial) -> bool:
    return len(trial.script.prompts) == 1 if isinstance(trial.script, StepScript) else not trial.script


async def _reproduce(engine: Engine, suspect: Trial, rounds: int) -> TrialRun | None:
    """None unless the fault breaks a fresh agent. Otherwise a second run, in which the agent has time to recover."""
    trial = replace(suspect, name=f"{suspect.name}-recovery", busy_seconds=None)
    first = await engine.run(after_faults(trial, rounds), keep=False)
    if not (
        (first.result.failed or first.result.accepted_by)
        and first.history.answer
        and first.history.answer.after_faults
    ):
        return None
    patient = after_faults(replace(trial, round=2), first.history.answer.after_faults + 1, engine.suite.agent)
    return await engine.run(patient, keep=False)
