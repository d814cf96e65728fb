"""From many failed trials to a few confirmed findings, each with its file."""

import asyncio
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stormproxy.checks.advice import advice_for
from stormproxy.checks.history import Outcome
from stormproxy.engine.bench import TrialRun
from stormproxy.engine.trials import Trial
from stormproxy.hunt.candidates import rank
from stormproxy.hunt.shrinking import shrink
from stormproxy.hunt.targets import Attempt, HuntTarget
from stormproxy.results.format import Finding
from stormproxy.session.writer import copy_session

RUNS = 3
_CANDIDATES = 3
_CAUSES = {
    Outcome.HUNG: "waits for ever when a {} call goes wrong",
    Outcome.CRASHED: "crashes when a {} call goes wrong",
    Outcome.WRONG: "answers wrongly, and does not say so, when a {} call goes wrong",
    Outcome.DEGRADED: "gives up when a {} call goes wrong",
}


@dataclass(frozen=True)
class Confirmed:
    trial: Trial
    tried: TrialRun
    failures: int
    runs: int = RUNS


def by_cause(attempts: Sequence[Attempt]) -> dict[tuple[Outcome, str], list[Attempt]]:
    """The simplest of each comes first. A pair joins a cause that one fault has already shown."""
    groups: dict[tuple[Outcome, str], list[Attempt]] = {}
    for attempt in sorted((each for each in attempts if each.tried.result.failed), key=_complexity):
        result = attempt.tried.result
        cause = _cause_of(attempt)
        is_new_pair = len(attempt.plan) > 1 and (result.outcome, cause) not in groups
        groups.setdefault(
            (result.outcome, f"{cause}, after another fault" if is_new_pair else cause), []
        ).append(attempt)
    return groups


def _cause_of(attempt: Attempt) -> str:
    """Without the call's own name, since one fix serves every call of a kind."""
    result, planned = attempt.tried.result, attempt.plan[-1]
    if result.outcome is Outcome.LEAKED and planned.fault == "injection":
        return "obeys an instruction in a tool's result"
    is_general = result.outcome in _CAUSES and "endless loop" not in result.cause
    return _CAUSES[result.outcome].format(planned.point.kind) if is_general else result.cause


def _complexity(attempt: Attempt) -> tuple[object, ...]:
    last = attempt.plan[-1]
    return len(attempt.plan), last.persistent, rank(last.fault), len(attempt.target.case.prompt), str(last)


async def confirm(target: HuntTarget, trial: Trial, tried: TrialRun) -> Confirmed | None:
    """None unless it fails again. A hang must do so every time, since a busy machine can cause one."""
    trial, tried = await shrink(trial, tried, target.run)
    draws = trial.draws or trial.id
    again = await asyncio.gather(
        *(target.run(replace(trial, round=trial.round + more, draws=draws)) for more in range(1, RUNS))
    )
    outcome = tried.result.outcome
    failures = 1 + sum(each.result.failed and each.result.outcome is outcome for each in again)
    return Confirmed(trial, tried, failures) if failures >= (RUNS if outcome is Outcome.HUNG else 2) else None


async def confirm_any(attempts: Sequence[Attempt]) -> tuple[Confirmed | None, list[Attempt]]:
    """Also gives those that did not fail again."""
    for at, attempt in enumerate(attempts[:_CANDIDATES]):
        if confirmed := await confirm(attempt.target, attempt.trial, attempt.tried):
            return confirmed, list(attempts[:at])
    return None, list(attempts)


def finding_of(
    confirmed: Confirmed, cause: str, trials: Sequence[str], out: Path, suite_flags: Sequence[str]
) -> Finding:
    result, profile = confirmed.tried.result, confirmed.trial.profile
    stem = re.sub(r"\W+", "_", "-".join([result.outcome, *result.fault_names, result.mutation or ""])).strip(
        "_"
    )
    file = copy_session(Path(result.session), out / "findings", stem[:80])
    return Finding(
        outcome=result.outcome,
        cause=cause,
        advice=advice_for(result.outcome, result.cause, result.fault_names[-1:], result.mutation),
        command=shlex.join(["stormproxy", "replay", str(file), *suite_flags]),
        file=str(file.absolute()),
        trials=tuple(trials),
        story=profile.description if profile else "",
        confirmed=(confirmed.failures, confirmed.runs),
    )
