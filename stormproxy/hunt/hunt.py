"""`stormproxy hunt`: clean runs, the sweep, deeper trials, and then the findings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from stormproxy.checks.invariants.trajectory import GoalMet, StepsHold
from stormproxy.core.text import excerpt
from stormproxy.engine.engine import Engine
from stormproxy.engine.events import StageEntered
from stormproxy.engine.interruption import gather
from stormproxy.engine.options import lanes_for
from stormproxy.engine.planning import case_of
from stormproxy.engine.trials import Trial, TrialRun
from stormproxy.history import History
from stormproxy.hunt.candidates import Aim
from stormproxy.hunt.findings import by_cause, report, report_unconfirmed
from stormproxy.hunt.local_writes import LocalWriteWatch, UnheldWrite
from stormproxy.hunt.search import Budget, Search
from stormproxy.hunt.targets import HuntTarget
from stormproxy.hunt.write_safety import safety_of_writes
from stormproxy.network.environment import BYPASS_ADVICE
from stormproxy.replay.cassette import Live
from stormproxy.scenarios.conversation import ConversationScript
from stormproxy.suites.conversations import ConversationScenario

# Most trials of a hunt are waiting: on a backoff, or on a call that hangs.
LANES = 12
_MOST_RECORDINGS = 20
_NAME_THE_FIELD = "If a field changes from run to run, name it under `volatile`."


@dataclass(frozen=True)
class HuntOptions:
    budget: Budget = Budget(seconds=60)  # noqa: RUF009 (it is frozen)
    live: Live = "reads"
    recordings: Sequence[History] = ()
    """Conversations to hunt, in place of the suite's prompts."""
    aim: Aim = Aim()  # noqa: RUF009 (it is frozen)
    allow_writes: bool = False


async def hunt(engine: Engine, options: HuntOptions) -> None:
    for invariant in engine.suite.every_invariant:
        invariant.prepare()
    lanes, watch = (
        lanes_for(engine.suite, engine.options.concurrency, LANES),
        LocalWriteWatch(engine, options.allow_writes),
    )
    search = Search(engine, lanes, options.aim, watch)
    try:
        watch.check(options.recordings)
        trials = list(_clean_trials(engine, options.recordings))
        engine.plan(_as_baseline(trial) for trial, _ in trials)
        is_offline = options.recordings and options.live == "none"
        await engine.start(
            lanes, lazy=True, offline_startup=options.recordings[0].exchanges if is_offline else None
        )
        engine.emit(StageEntered("Clean runs"))
        cleans = await gather(
            _run_cleanly(engine, trial, recording, options.live) for trial, recording in trials
        )
        passed = [(trial.name, clean) for (trial, _), clean in zip(trials, cleans, strict=True) if clean]
        watch.check([clean.history for _, clean in passed])
        await engine.block_writes(options.live)
        targets = await gather(_check_replay(engine, name, clean, options.live) for name, clean in passed)
        engine.emit(StageEntered("Sweep"))
        await search.sweep(list(filter(None, targets)))
        engine.emit(StageEntered("Deeper"))
        await search.go_deeper(options.budget)
        engine.emit(StageEntered("Confirming"))
        await gather(
            report(engine, cause, attempts) for (_, cause), attempts in by_cause(search.attempts).items()
        )
        if not any(each and each.tested_a_fault for each in engine.trials.values()):
            engine.untested.append("No trial under a fault was conclusive.")
    except UnheldWrite as stop:
        engine.untested.append(str(stop))
    finally:
        report_unconfirmed(engine, search.attempts)
        engine.extra_results = {
            "coverage": search.coverage(),
            "cost": engine.cost,
            "writes": safety_of_writes(search.targets, search.attempts),
        }


def _clean_trials(engine: Engine, recordings: Sequence[History]) -> Iterator[tuple[Trial, History | None]]:
    suite = engine.suite
    checks = {golden.prompt: suite.invariants + golden.invariants for golden in suite.golden_prompts}
    if len(recordings) > _MOST_RECORDINGS:
        engine.note(
            f"The session holds {len(recordings)} conversations, and the first {_MOST_RECORDINGS} were hunted."
        )
    prompts: list[tuple[str, History | None]] = [
        (each.prompt, each) for each in recordings[:_MOST_RECORDINGS]
    ]
    prompts = prompts or [(each, None) for each in checks]
    for number, (prompt, recording) in enumerate(prompts, 1):
        yield (
            Trial(f"p{number}", "baseline", case_of(suite, prompt, checks.get(prompt, suite.invariants))),
            recording,
        )
    left_out = []
    for scenario in () if recordings else suite.every_scenario:
        trial = engine.resources.trial_of(scenario)
        # Set-up steps write, and would have to do so in every trial.
        opens_plainly = isinstance(scenario, ConversationScenario) or (
            scenario.steps[0].transport == "agent"
            and "{" not in trial.case.prompt
            and len(scenario.agent_steps) < 2
        )
        if opens_plainly and trial.kind == "baseline":
            yield trial, None
        else:
            left_out.append(scenario.id)
    if left_out:
        engine.note(
            f"Not hunted, for needing other steps or naming a profile: {excerpt(', '.join(left_out), 300)}"
        )


def _as_baseline(trial: Trial) -> Trial:
    return replace(
        trial,
        name=f"{trial.name}-baseline",
        case=replace(trial.case, needs_a_check=False, checks_nothing=False),
    )


async def _run_cleanly(
    engine: Engine, trial: Trial, recording: History | None, live: Live
) -> TrialRun | None:
    """None if the prompt cannot be hunted."""
    source = None
    if recording:
        replies = [each.model_copy(update={"trial": "seed"}) for each in recording.exchanges]
        source = await engine.load_cassette(replies, engine.suite.volatility(), live, learns=True)
    run = await engine.run(replace(_as_baseline(trial), source=source))
    if not run.is_usable_baseline:
        return None
    if not run.history.exchanges:
        engine.untested.append(f"None of the traffic for {trial.name} reached the proxy. {BYPASS_ADVICE}")
    return run if run.history.exchanges else None


async def _check_replay(engine: Engine, name: str, clean: TrialRun, live: Live) -> HuntTarget | None:
    """Runs the prompt again from its own recording. That writes nothing, and shows which fields vary."""
    script, answer, volatility = clean.trial.script, clean.history.answer, engine.suite.volatility()
    # Under faults the user says the same again, and no other step is taken.
    turns = answer.turns if answer else ()
    script = (
        ConversationScript(script.conversation).as_it_went(turns)
        if isinstance(script, ConversationScript)
        else None
    )
    checks = tuple(each for each in clean.trial.case.invariants if not isinstance(each, GoalMet | StepsHold))
    source = await engine.load_cassette(clean.history.exchanges, volatility, live, learns=True)
    case = replace(clean.trial.case, invariants=checks)
    template = Trial(name, "baseline", case, baseline=clean.history, source=source, script=script)
    again = await engine.run(replace(template, name=f"{name}-replay-check", fresh=True), keep=False)
    if not again.is_usable_baseline:
        why = f"it does not pass when served from its own recording. {' '.join(again.result.evidence[:1])}"
        engine.untested.append(f"{name} was not hunted: {why} {_NAME_THE_FIELD}")
        return None
    if any(call.source == "backend" for call in again.history.model_calls):
        engine.note(
            f"{name} sends the model something new each time, so its trials cost tokens. {_NAME_THE_FIELD}"
        )
    return HuntTarget(
        replace(
            template,
            source=source.model_copy(update={"learns": False}),
            volatility=await engine.with_learned(volatility, source),
            busy_seconds=2 * again.result.seconds + 0.1,
        )
    )
