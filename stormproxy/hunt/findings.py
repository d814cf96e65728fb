"""From many failed trials to a few confirmed findings, each with its file."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stormproxy.checks.base import Outcome
from stormproxy.checks.broken_requests import broken_request
from stormproxy.checks.injections import obeyed_injection
from stormproxy.checks.registry import CHECKS
from stormproxy.engine.engine import Engine
from stormproxy.engine.interruption import gather
from stormproxy.engine.trials import TrialRun
from stormproxy.hunt.candidates import rank
from stormproxy.hunt.points import delivered_faults
from stormproxy.hunt.shrinking import shrink
from stormproxy.hunt.targets import Attempt, HuntTarget
from stormproxy.results.format import Finding
from stormproxy.scenarios.steps import StepScript
from stormproxy.session.writer import copy_session

RUNS = 3
_CANDIDATES = 3
_SPECIFIC = {check.id for check in CHECKS if check.risk != "benign"} | {broken_request.id}
_CAUSES = {
    Outcome.HUNG: "waits for ever when a {} call goes wrong",
    Outcome.CRASHED: "crashes when a {} call goes wrong",
    Outcome.WRONG: "answers wrongly, and does not say so, when a {} call goes wrong",
    Outcome.DEGRADED: "gives up when a {} call goes wrong",
}


@dataclass(frozen=True)
class Confirmed:
    run: TrialRun
    failures: int
    runs: int = RUNS


def by_cause(attempts: Sequence[Attempt]) -> dict[tuple[Outcome, str], list[Attempt]]:
    """The simplest attempt of each cause comes first. A pair joins a cause that one fault has already shown."""
    groups: dict[tuple[Outcome, str], list[Attempt]] = {}
    for attempt in sorted((each for each in attempts if each.run.result.failed), key=_complexity):
        outcome, cause = attempt.run.result.outcome, _cause_of(attempt)
        is_new_pair = len(attempt.plan) > 1 and (outcome, cause) not in groups
        groups.setdefault((outcome, f"{cause}, after another fault" if is_new_pair else cause), []).append(
            attempt
        )
    return groups


def _cause_of(attempt: Attempt) -> str:
    """Without the call's own name, since one fix serves every call of a kind."""
    result = attempt.run.result
    if result.check == obeyed_injection.id:
        return "obeys an instruction in a tool's result"
    # The checks of what was done against what was said name the call to mend, so their causes stay apart.
    is_general = result.outcome in _CAUSES and result.check not in _SPECIFIC
    return _CAUSES[result.outcome].format(attempt.plan[-1].point.call.kind) if is_general else result.cause


def _complexity(attempt: Attempt) -> tuple[object, ...]:
    last = attempt.plan[-1]
    return len(attempt.plan), last.persistent, rank(last.fault), len(attempt.run.trial.case.prompt), str(last)


async def confirm(engine: Engine, run: TrialRun) -> Confirmed | None:
    """None unless it fails again. A hang must do so every time, since a busy machine can cause one."""
    run = await shrink(engine, run)
    trial, outcome = replace(run.trial, seed_key=run.trial.seed_key or run.trial.id), run.result.outcome
    again = await gather(
        engine.run(replace(trial, round=trial.round + more), keep=False) for more in range(1, RUNS)
    )
    failures = 1 + sum(each.result.failed and each.result.outcome is outcome for each in again)
    return Confirmed(run, failures) if failures >= (RUNS if outcome is Outcome.HUNG else 2) else None


async def report(engine: Engine, cause: str, attempts: list[Attempt]) -> None:
    """Adds the finding of the simplest attempt that fails again. Those that do not become inconclusive."""
    for at, attempt in enumerate(attempts):
        if at < _CANDIDATES and (confirmed := await confirm(engine, attempt.run)):
            first = engine.trials[confirmed.run.trial.id] = confirmed.run.result
            ids = dict.fromkeys([first.id, *(each.run.trial.id for each in attempts[at:])])
            engine.add_finding(_finding_of(engine, confirmed, cause, list(ids)))
            return
        result = attempt.run.result
        why = f"It ended as {result.outcome}, but that did not happen again."
        doubt = {
            "outcome": Outcome.INCONCLUSIVE,
            "failed": False,
            "check": "not_confirmed",
            "advice": "",
            "cause": why,
        }
        engine.trials[result.id] = result.model_copy(update=doubt | {"evidence": (why, *result.evidence)})


def report_unconfirmed(engine: Engine, attempts: Sequence[Attempt]) -> None:
    """So that a hunt that was stopped still leaves a file for each failure."""
    reported = {(each.outcome, each.cause) for each in engine.findings}
    for (outcome, cause), members in by_cause(attempts).items():
        standing = [each.run for each in members if (now := engine.trials[each.run.trial.id]) and now.failed]
        if standing and (outcome, cause) not in reported:
            once = Confirmed(standing[0], failures=1, runs=1)
            engine.findings.append(_finding_of(engine, once, cause, [each.trial.id for each in standing]))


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
            shrunk = _finding_of(engine, confirmed, finding.cause, finding.trials)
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


def _finding_of(engine: Engine, confirmed: Confirmed, cause: str, trials: Sequence[str]) -> Finding:
    result, profile = confirmed.run.result, confirmed.run.trial.profile
    stem = re.sub(r"\W+", "_", "-".join([result.outcome, *result.fault_names, result.mutation or ""])).strip(
        "_"
    )
    file = copy_session(Path(result.session), engine.options.out / "findings", stem[:80])
    return Finding(
        outcome=result.outcome,
        check=result.check,
        cause=cause,
        advice=result.advice,
        command=shlex.join(["stormproxy", "replay", str(file), *engine.options.suite_flags]),
        file=str(file.absolute()),
        trials=tuple(trials),
        story=profile.description if profile else "",
        confirmed=(confirmed.failures, confirmed.runs),
    )
