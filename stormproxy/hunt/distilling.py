"""`run --shrink`: a run's failures, made as simple as they can be. Like a hunt, it writes nothing new."""

from dataclasses import replace

from stormproxy.checks.history import History
from stormproxy.checks.writes import unseen_writes
from stormproxy.engine.bench import Bench, TrialRun
from stormproxy.engine.rig import Rig
from stormproxy.engine.runner import RunOptions
from stormproxy.hunt.findings import confirm, finding_of
from stormproxy.hunt.points import delivered_faults
from stormproxy.hunt.targets import HuntTarget
from stormproxy.results.format import Finding
from stormproxy.rules.trials import ReplySource
from stormproxy.scenarios.steps import StepScript
from stormproxy.session.records import Volatility
from stormproxy.suites.suite import Suite


class Distiller:
    def __init__(self, suite: Suite, options: RunOptions, suite_flags: tuple[str, ...]) -> None:
        self._volatility = suite.volatile.added_to(Volatility())
        self._out = options.out
        self._suite_flags = suite_flags

    async def __call__(
        self, rig: Rig, bench: Bench, finding: Finding, tried: TrialRun, baseline: History | None
    ) -> Finding:
        """The finding as it was, if it does not happen again from its recording."""
        trial = tried.trial
        # Running it again would repeat a write that the proxy cannot hold back.
        if isinstance(trial.script, StepScript) or any(
            map(unseen_writes, filter(None, (tried.history, baseline)))
        ):
            return finding
        replies = (*tried.history.exchanges, *(baseline.exchanges if baseline else ()))
        source = ReplySource(library=await rig.shelve(replies, self._volatility), live="reads", learns=True)
        target = HuntTarget(
            f"{trial.name}-shrunk",
            trial.case,
            bench,
            baseline,
            source,
            self._volatility,
            tried.result.seconds,
        )
        target.script, plan = trial.script, delivered_faults(tried.history)
        trial = target.trial_of(plan) if plan else replace(trial, name=target.name, profile=None)
        again = await target.run(trial)
        if not (again.result.failed and again.result.outcome is finding.outcome):
            return finding
        target.source = source.model_copy(update={"learns": False})
        target.volatility = self._volatility.model_copy(update={"learned": await rig.learned(source.library)})
        if (confirmed := await confirm(target, trial, again)) is None:
            return finding
        shrunk = finding_of(confirmed, finding.cause, finding.trials, self._out, self._suite_flags)
        return shrunk.model_copy(update={"story": _story(confirmed.tried)})


def _story(tried: TrialRun) -> str:
    hits = [f"{fault.fault} at {each.label}" for each in tried.history.exchanges for fault in each.faults]
    return ", then ".join(hits) or f"the prompt {tried.result.prompt!r:.300}"
