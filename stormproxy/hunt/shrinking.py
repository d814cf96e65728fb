"""The fewest faults, and the plainest prompt, that fail in the same way."""

import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace

from stormproxy.checks.history import Outcome
from stormproxy.engine.bench import TrialRun
from stormproxy.engine.trials import Trial
from stormproxy.rules.profile import Profile

_MOST_TRIALS = 24
_SENTENCE = re.compile(r"(?<=[.!?\n])(?=\s)")


async def shrink(
    trial: Trial, tried: TrialRun, run: Callable[[Trial], Awaitable[TrialRun]]
) -> tuple[Trial, TrialRun]:
    spent, improved = 0, True
    while improved:
        improved = False
        for simpler in (*_with_fewer_rules(trial), *_with_plainer_prompt(trial, tried.result.outcome)):
            if spent == _MOST_TRIALS:
                break
            spent += 1
            simpler = replace(
                simpler,
                name=f"{trial.name.partition('~')[0]}~{spent}",
                round=1,
                draws=trial.draws or trial.id,
            )
            again = await run(simpler)
            if again.result.failed and again.result.outcome is tried.result.outcome:
                trial, tried, improved = simpler, again, True
                break
    return trial, tried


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
