"""`stormproxy replay`: findings' files, run against the agent as it is now."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from stormproxy.checks.invariants.trajectory import GoalMet
from stormproxy.checks.verdicts import REPLAY_MISS
from stormproxy.core.errors import UserError
from stormproxy.engine.engine import Engine
from stormproxy.engine.interruption import gather
from stormproxy.engine.options import lanes_for
from stormproxy.engine.regressions import STARTUP, Regression
from stormproxy.engine.trials import Trial
from stormproxy.history import History
from stormproxy.hunt.hunt import LANES
from stormproxy.hunt.updating import FileRunner
from stormproxy.replay.cassette import Live
from stormproxy.replay.edits import ModelRequest, counterparts, edits_between, is_model_call
from stormproxy.scenarios.conversation import ConversationScript
from stormproxy.scenarios.repeats import for_a_replay
from stormproxy.scenarios.steps import StepScript
from stormproxy.session.records import Volatility
from stormproxy.suites.steps import StepScenario
from stormproxy.wire.messages import header

# SDKs refuse to start with no key at all.
_KEYS = (
    "OPENAI_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "GEMINI_API_KEY",
)
_BEDROCK_KEYS = ("AWS_BEARER_TOKEN_BEDROCK",)
_SIGNING_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_BUSY_SECONDS = 2


async def replay(engine: Engine, files: Sequence[Regression], live: Live, *, updates: bool = True) -> None:
    trials, seen = [], Counter[str]()
    for file in files:
        if file.was_probed and not engine.options.probes and not all(each.is_http for each in file.replies):
            raise UserError(
                f"{file.path} holds calls to tools that could run for real. Leave out --no-probe."
            )
        for invariant in file.trial.case.invariants:
            invariant.prepare()
        seen[file.trial.name] += 1
        trials.append(replace(file.trial, round=seen[file.trial.name], busy_seconds=_BUSY_SECONDS))
    engine.plan(trials)
    startup = [each for file in files for each in file.replies if each.trial == STARTUP]
    await engine.start(
        min(lanes_for(engine.suite, engine.options.concurrency, LANES), len(files) or 1),
        lazy=True,
        offline_startup=startup if live == "none" else None,
        default_variables=_dummy_keys(files) if live == "none" else {},
    )
    await engine.block_writes(live)
    await gather(
        _replay(engine, file, trial, live, updates) for file, trial in zip(files, trials, strict=True)
    )


def _dummy_keys(files: Sequence[Regression]) -> dict[str, str]:
    """`AnthropicBedrock` refuses a Bedrock API key beside AWS credentials, so the recordings decide which it gets."""
    signs = any(
        each.dialect == "bedrock" and header(each.request.headers, "authorization").startswith("AWS4-")
        for file in files
        for each in file.replies
    )
    names = _KEYS + (_SIGNING_KEYS if signs else _BEDROCK_KEYS)
    return {name: "stormproxy-replay" for name in names if name not in os.environ}


async def _replay(engine: Engine, file: Regression, trial: Trial, live: Live, updates: bool) -> None:
    if isinstance(trial.script, ConversationScript) and any(
        isinstance(each, GoalMet) for each in trial.case.invariants
    ):
        trial = replace(trial, script=replace(trial.script, model=engine.resources.model))
    if file.scenario and not trial.script:
        resources = engine.resources
        whole = StepScript(file.scenario, resources.services, engine.suite.variables, resources.model)
        script = for_a_replay(whole, file.history, was_hunted=file.was_hunted)
        sends = bool(_service_steps(script.scenario))
        if live == "all" and not file.was_hunted and (sends or script.failure or not updates):
            # The steps must see what the agent writes, and a file's replies must not choose those writes.
            engine.note(f"{file.path}: the scenario runs against the real backends, under the file's faults.")
            await engine.run(replace(trial, script=whole))
            return
        trial = replace(trial, script=script)
        if sends:
            engine.note(f"{file.path}: the steps of '{file.scenario.id}' are sent to their services.")
        elif left_out := _service_steps(file.scenario):
            engine.notes.append(
                f"{file.path}: nothing is sent to the services for these steps: {', '.join(left_out)}."
            )
    runner = FileRunner(engine, file, trial, live)
    run = await (runner.run("always") if live == "none" else runner.update())
    engine.keep(run)
    for edit in _edits(file, run.history):
        if (note := f"Changed since the recording, {edit}") not in engine.notes:
            engine.notes.append(note)
    if run.result.check == REPLAY_MISS and isinstance(trial.script, StepScript) and trial.script.failure:
        engine.untested.append(
            f"{file.path}: the agent now makes a call that the file lacks, and only the services can judge its "
            "writes. Add --allow-writes."
        )
    elif run.result.check == REPLAY_MISS:
        flags = "--update" if live == "none" else "--update --allow-writes"
        engine.untested.append(
            f"{file.path}: the agent now makes a call that the file lacks. Record it with {flags}."
        )
    elif not run.result.is_conclusive:
        engine.untested.append(f"{file.path}: {run.result.cause}")


def _service_steps(scenario: StepScenario) -> list[str]:
    steps = (each for step in scenario.steps for each in (step, *step.side_steps))
    return [each.id for each in steps if each.transport not in ("agent", "wait")]


def _edits(file: Regression, history: History) -> list[str]:
    """The proxy has compared the calls that it served. A call that a fault answered is compared here."""
    edits = [edit for each in history.exchanges for edit in each.edits or ()]
    volatility = file.trial.volatility or Volatility()
    recorded = {
        at: ModelRequest.of(each, volatility) for at, each in enumerate(file.replies) if is_model_call(each)
    }
    for each in history.exchanges:
        if each.source in ("fault", "proxy") and is_model_call(each):
            sent = ModelRequest.of(each, volatility)
            alike = (recorded[at] for at in counterparts(sent, recorded))
            found = [edits_between(old, sent, volatility.learned) for old in alike]
            fewest = min(found, key=len, default=())
            edits += fewest
    return edits
