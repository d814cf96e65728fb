"""The fewest faults, and the plainest prompt, that fail in the same way."""

import re
from collections.abc import Iterator
from dataclasses import replace

from stormproxy.checks.base import Outcome
from stormproxy.engine.engine import Engine
from stormproxy.engine.trials import Trial, TrialRun
from stormproxy.rules.profile import Profile

_MOST_TRIALS = 24
_SENTENCE = re.compile(r"(?<=[.!?\n])(?=\s)")


async def shrink(engine: Engine, run: TrialRun) -> TrialRun:
    name, seed_key, outcome = run.trial.name, run.trial.seed_key or run.trial.id, run.result.outcome
    candidates = _simpler(run.trial, outcome)
    for number in range(1, _MOST_TRIALS + 1):
        if (simpler := next(candidates, None)) is None:
            break
        again = await engine.run(
            replace(simpler, name=f"{name}~{number}", round=1, seed_key=seed_key), keep=False
        )
        if again.result.failed and (again.result.outcome, again.result.check) == (outcome, run.result.check):
            run, candidates = again, _simpler(again.trial, outcome)
    return run


def _simpler(trial: Trial, outcome: Outcome) -> Iterator[Trial]:
    yield from _with_fewer_rules(trial)
    yield from _with_plainer_prompt(trial, outcome)


def _with_fewer_rules(trial: Trial) -> Iterator[Trial]:
    rules = trial.profile.as_written().get("rules", []) if trial.profile else []
    for at in range(len(rules)) if trial.profile and len(rules) > 1 else ():
        kept = {"name": trial.profile and trial.profile.name, "rules": rules[:at] + rules[at + 1 :]}
        yield replace(trial, profile=Profile.model_validate(kept))


def _with_plainer_prompt(trial: Trial, outcome: Outcome) -> Iterator[Trial]:
    case = trial.case
    pieces = _SENTENCE.split(case.prompt) if case.prompt != case.golden and not trial.script else []
    # Without the request, a wrong answer would be right.
    needs_request = outcome in (Outcome.WRONG, Outcome.DEGRADED)
    size = len(pieces) // 2
    while size:
        for at in range(0, len(pieces), size):
            prompt = "".join(pieces[:at] + pieces[at + size :]).strip()
            if prompt and (case.golden in prompt or not needs_request):
                yield replace(trial, case=replace(case, prompt=prompt))
        size //= 2
