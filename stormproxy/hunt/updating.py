"""Runs one finding's file and, for `replay --update`, adds the agent's new calls to it."""

from dataclasses import replace

from stormproxy.checks.base import Outcome
from stormproxy.engine.engine import Engine
from stormproxy.engine.regressions import Regression, clean_records
from stormproxy.engine.trials import Trial, TrialRun
from stormproxy.hunt.proof import NEEDS_UPDATE, Proof, turns_after_fault
from stormproxy.replay.cassette import Live
from stormproxy.replay.edits import is_model_call
from stormproxy.replay.turns import SHARED_TURN
from stormproxy.rules.trials import EditedTurnPolicy
from stormproxy.session.records import ExchangeRecord, Volatility, timestamp
from stormproxy.session.writer import append_to_session

SAMPLES = 10
"""A finding in the model's own words counts as fixed only if the model behaves this many times in a row."""


class FileRunner:
    def __init__(self, engine: Engine, file: Regression, trial: Trial, live: Live) -> None:
        self._engine = engine
        self._file = file
        self._proof = Proof(file)
        self._trial = replace(trial, review=self._proof.review)
        self._live = live
        self._tool_calls: list[ExchangeRecord] = []
        """Those of the runs so far that reached a backend, so that a further run sends no write again."""
        self._runs = 0

    async def run(self, policy: EditedTurnPolicy) -> TrialRun:
        replies = [*self._file.replies, *self._tool_calls]
        source = await self._engine.load_cassette(replies, self._trial.volatility or Volatility(), self._live)
        source = source.model_copy(update={"edited_turns": policy})
        run = await self._engine.run(replace(self._trial, source=source), keep=False)
        self._runs += 1
        if any(call.source == "backend" and call.writes is not False for call in run.history.tool_calls):
            # Another run might word the same write differently, and so make it twice.
            self._live = "reads"
        calls = [each for each in run.history.exchanges if not is_model_call(each)]
        if any(each.source == "backend" for each in calls):
            self._tool_calls += (each.model_copy(update={"trial": f"run {self._runs}"}) for each in calls)
        return run

    async def update(self) -> TrialRun:
        """Recorded turns are served for as long as they can be, because a new answer may hide a bug in the code."""
        policy: EditedTurnPolicy = "always"
        run = await self.run(policy)
        if any(SHARED_TURN in (each.proxy_error or "") for each in run.history.exchanges):
            run = await self.run(policy := "never")
        elif run.result.check == NEEDS_UPDATE:
            run = await self.run(policy := "until_fault" if run.history.faults else "never")
        is_live = any(each.source == "backend" for each in turns_after_fault(run.history))
        if is_live and self._proof.rests_on_words:
            run = await self._worst_sample(run, policy)
        self._save(run)
        return run

    async def _worst_sample(self, run: TrialRun, policy: EditedTurnPolicy) -> TrialRun:
        passes = 0
        while run.result.is_conclusive and not run.result.failed and (passes := passes + 1) < SAMPLES:
            run = await self.run(policy)
        if passes:
            ending = "." if passes == SAMPLES else ", and then it did not."
            self._engine.notes.append(
                f"{self._file.path} rests on the model's own words. It passed {passes} of {SAMPLES} new runs{ending}"
            )
        return run

    def _save(self, run: TrialRun) -> None:
        path = self._file.path
        if run.history.outages:
            self._engine.untested.append(f"{path} was left as it was, because a backend failed.")
            return
        # Once in the file, a turn is served for good. So one that proved nothing is left out, as is an old reply to
        # an edited request, which would pass for the model's answer to it.
        is_proof = run.result.is_conclusive or (
            run.result.outcome is Outcome.UNVERIFIED and not self._proof.rests_on_words
        )
        turns = [
            each for each in run.history.exchanges if is_proof and is_model_call(each) and not each.edits
        ]
        if new := dict.fromkeys(
            each.label
            for each in (*turns, *self._tool_calls)
            if each.source == "backend" and not each.handshake
        ):
            name = f"update {timestamp()}"
            last = [each for each in run.history.exchanges if not is_model_call(each) or each in turns]
            records = clean_records(last, name)
            for each in self._tool_calls:
                if each.trial != f"run {self._runs}":
                    records += clean_records([each], f"{name}, {each.trial}")
            append_to_session(path, records, self._engine.redactor)
            self._engine.notes.append(f"{path} now also holds {', '.join(new)}.")
