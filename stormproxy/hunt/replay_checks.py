"""Runs each prompt again from its own recording. That writes nothing, and shows which fields vary."""

import time
from collections.abc import Sequence
from dataclasses import replace

from stormproxy.checks.invariants.trajectory import GoalMet
from stormproxy.engine.engine import Engine
from stormproxy.engine.interruption import gather
from stormproxy.engine.trials import Trial, TrialRun
from stormproxy.hunt.targets import HuntTarget
from stormproxy.replay.cassette import Live
from stormproxy.scenarios.conversation import ConversationScript
from stormproxy.scenarios.repeats import for_a_hunt
from stormproxy.scenarios.steps import StepScript

_NAME_THE_FIELD = "If a field changes from run to run, name it under `volatile`."


async def check_replays(
    engine: Engine, passed: Sequence[tuple[str, TrialRun]], live: Live
) -> list[HuntTarget]:
    """The clean runs had ordinary starts. The hunt goes on in forks unless a prompt fails in those alone."""
    is_forked = engine.use_forks(True)
    checked = await gather(_check_replay(engine, *each, live) for each in passed)
    failed = [each for each, result in zip(passed, checked, strict=True) if isinstance(result, str)]
    if is_forked and failed:
        engine.use_forks(False)
        again = await gather(_check_replay(engine, *each, live) for each in failed)
        if not engine.use_forks(all(isinstance(each, str) for each in again)):
            checked = await gather(_check_replay(engine, *each, live) for each in passed)
    engine.untested += [each for each in checked if isinstance(each, str)]
    return [each for each in checked if isinstance(each, HuntTarget)]


async def _check_replay(engine: Engine, name: str, clean: TrialRun, live: Live) -> HuntTarget | str:
    """The target, or why the prompt cannot be hunted."""
    script, answer, volatility = clean.trial.script, clean.history.answer, engine.suite.volatility()
    checks = tuple(each for each in clean.trial.case.invariants if not isinstance(each, GoalMet))
    case, scenario = replace(clean.trial.case, invariants=checks), None
    if isinstance(script, ConversationScript):
        # Under faults the user says the same again.
        script = ConversationScript(script.conversation).as_it_went(answer.turns if answer else ())
    elif isinstance(script, StepScript):
        script, reasons = for_a_hunt(script, clean.history, may_read=live != "none")
        case, scenario = replace(case, prompt=script.prompts[0]), script.scenario.id
        for reason in reasons:
            engine.note(f"{name}: {reason}")
    source = await engine.load_cassette(clean.history.exchanges, volatility, live, learns=True)
    template = Trial(
        name, "baseline", case, scenario=scenario, baseline=clean.history, source=source, script=script
    )
    asked = clean.result.prompt_phrase.replace("the", "The", 1)
    began = time.monotonic()
    again = await engine.run(replace(template, name=f"{name}-replay-check", fresh=True), keep=False)
    if not again.is_usable_baseline:
        why = f"it does not pass when served from its own recording. {' '.join(again.result.evidence[:1])}"
        return f"{asked} was not hunted: {why} {_NAME_THE_FIELD}"
    if any(call.source == "backend" for call in again.history.model_calls):
        engine.note(
            f"{asked} sends the model something new each time, so its trials cost tokens. {_NAME_THE_FIELD}"
        )
    seconds = max(again.result.seconds - engine.head_start, 0)
    return HuntTarget(
        replace(
            template,
            source=source.model_copy(update={"learns": False}),
            volatility=await engine.with_learned(volatility, source),
            busy_seconds=2 * seconds + 0.1,
        ),
        seconds,
        time.monotonic() - began,
    )
