"""`stormproxy replay`: findings' files, run against the agent as it is now."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace

from stormproxy.checks.invariants.trajectory import GoalMet
from stormproxy.checks.outages import outages
from stormproxy.engine.bench import Bench, TrialRun
from stormproxy.engine.interruption import together, unless_interrupted
from stormproxy.engine.regressions import STARTUP, Regression, clean_records
from stormproxy.engine.resources import ScenarioResources
from stormproxy.engine.rig import Rig, lanes_for, open_rig
from stormproxy.engine.runner import RunOptions, Watcher
from stormproxy.hunt.hunter import LANES
from stormproxy.replay.cassette import Live
from stormproxy.results.conclusions import conclude
from stormproxy.results.format import Results, TrialResult
from stormproxy.rules.trials import ReplySource
from stormproxy.scenarios.conversation import ConversationScript
from stormproxy.session.records import timestamp
from stormproxy.session.writer import append_to_session
from stormproxy.suites.suite import Suite

# SDKs refuse to start with no key at all.
_KEYS = (
    "OPENAI_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "GEMINI_API_KEY",
    "AWS_BEARER_TOKEN_BEDROCK",
)
_BUSY_SECONDS = 2


class Replayer:
    def __init__(
        self, suite: Suite, options: RunOptions, files: Sequence[Regression], live: Live, watcher: Watcher
    ) -> None:
        self._suite = suite
        self._options = options
        self._files = files
        self._live = live
        self._resources = ScenarioResources(suite, options.proxy_options)
        self._watcher = watcher
        self._done: dict[int, TrialResult] = {}
        self._notes = list(options.notes)
        self._not_updated: list[str] = []

    async def run(self) -> Results:
        began, started = timestamp(), time.monotonic()
        for check in (check for file in self._files for check in file.trial.case.invariants):
            check.prepare()
        interrupted = not await unless_interrupted(self._run_all())
        await self._resources.aclose()
        done = [(self._files[at], result) for at, result in sorted(self._done.items())]
        gaps = [self._gap(file, result) for file, result in done if not result.is_conclusive]
        draft = Results(
            seed=self._options.seed,
            time=began,
            seconds=round(time.monotonic() - started, 2),
            notes=tuple(self._notes),
            untested=(*gaps, *self._not_updated),
            interrupted=interrupted,
            trials=tuple(result for _, result in done),
        )
        return conclude(draft)

    async def _run_all(self) -> None:
        lanes = min(lanes_for(self._suite, self._options.concurrency, usual=LANES), len(self._files) or 1)
        startup = [each for file in self._files for each in file.replies if each.trial == STARTUP]
        offline = self._live == "none"
        keys = {name: "stormproxy-replay" for name in _KEYS if offline and name not in os.environ}
        async with open_rig(
            self._suite,
            self._options.proxy_options,
            lanes,
            needs_traffic=True,
            lazy=True,
            startup=startup if offline else None,
            defaults=keys,
        ) as rig:
            await rig.guard(self._live)
            self._watcher.began(len(self._files), rig)
            async with together() as tasks:
                for at in range(len(self._files)):
                    tasks.create_task(self._replay(rig, at))

    async def _replay(self, rig: Rig, at: int) -> None:
        file = self._files[at]
        source = ReplySource(library=await rig.shelve(file.replies, file.volatility), live=self._live)
        twins = sum(each.trial.name == file.trial.name for each in self._files[:at])
        trial = replace(
            file.trial, source=source, tools=file.tools, round=twins + 1, busy_seconds=_BUSY_SECONDS
        )
        if isinstance(trial.script, ConversationScript) and any(
            isinstance(each, GoalMet) for each in trial.case.invariants
        ):
            trial = replace(trial, script=replace(trial.script, model=self._resources.model))
        tried = await Bench(rig, file.seed, self._options.out).run(trial, file.baseline, file.volatility)
        self._update(rig, file, tried)
        self._done[at] = tried.result
        self._watcher.finished(tried.result)

    def _update(self, rig: Rig, file: Regression, tried: TrialRun) -> None:
        if self._live != "none" and outages(tried.history):
            self._not_updated.append(f"{file.path} was left as it was, because a backend failed.")
        elif new := [
            each for each in tried.history.exchanges if each.source == "backend" and not each.handshake
        ]:
            append_to_session(
                file.path, clean_records(tried.history.exchanges, f"update {timestamp()}"), rig.redactor
            )
            self._notes.append(
                f"{file.path} now also holds {', '.join(dict.fromkeys(each.label for each in new))}."
            )

    def _gap(self, file: Regression, result: TrialResult) -> str:
        if "replay miss" in result.cause:
            flags = "--update" if self._live == "none" else "--update --allow-writes"
            return f"{file.path}: the agent now makes a call that the file lacks. Record it with {flags}."
        return f"{file.path}: {result.cause}"
