"""`stormproxy hunt`: clean runs, the sweep, deeper trials, and the findings."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from stormproxy.core.text import excerpt
from stormproxy.engine.engine import Engine
from stormproxy.engine.events import StageEntered
from stormproxy.engine.interruption import gather
from stormproxy.engine.options import lanes_for
from stormproxy.engine.planning import case_of
from stormproxy.engine.trials import Trial, TrialRun
from stormproxy.history import Call, History
from stormproxy.hunt.attempts import Attempts
from stormproxy.hunt.candidates import Aim
from stormproxy.hunt.confirmations import Confirmations
from stormproxy.hunt.local_writes import LocalWriteWatch, UnheldWrite
from stormproxy.hunt.planning import plan_of
from stormproxy.hunt.recordings import Recording
from stormproxy.hunt.recovery import clean_failures, report_recovery
from stormproxy.hunt.replay_checks import check_replays
from stormproxy.hunt.search import Budget, Search
from stormproxy.hunt.turns import as_it_was_asked
from stormproxy.hunt.write_safety import safety_of_writes
from stormproxy.network.environment import BYPASS_ADVICE
from stormproxy.replay.cassette import Live
from stormproxy.scenarios.conversation import ConversationScript
from stormproxy.scenarios.repeats import why_not_hunted
from stormproxy.suites.conversations import ConversationScenario

# Most trials of a hunt are waiting: on a backoff, or on a call that hangs.
LANES = 12
# An agent that starts and answers in this many seconds gets further lanes, for the calls that hang.
_QUICK_START = 2

type _Clean = tuple[Trial, History | None]
"""A prompt's clean trial, and any recording that serves it."""


@dataclass(frozen=True)
class HuntOptions:
    budget: Budget = Budget(seconds=60)  # noqa: RUF009 (it is frozen)
    live: Live = "reads"
    recordings: Sequence[Recording] = ()
    """Conversations to hunt, in place of the suite's prompts."""
    aim: Aim = Aim()  # noqa: RUF009 (it is frozen)
    allow_writes: bool = False
    is_exhaustive: bool = False
    only_plans: bool = False
    forks: bool = True


async def hunt(engine: Engine, options: HuntOptions) -> list[Call]:
    """Returns the writes of the clean runs."""
    for invariant in engine.suite.every_invariant:
        invariant.prepare()
    lanes = lanes_for(engine.suite, engine.options.concurrency, LANES)
    watch = LocalWriteWatch(engine, options.allow_writes)
    trials, aim = _share_of(list(_clean_trials(engine, options.recordings)), options.aim)
    attempts = Attempts(engine, watch, prunes=options.live != "none" and not options.is_exhaustive)
    search, passed = Search(engine, lanes, aim, attempts), []
    confirmations = Confirmations(engine, attempts)
    engine.extra_results = {"shard": options.aim.shard, "suite_digest": engine.suite.digest}
    try:
        watch.check([each.history for each in options.recordings])
        engine.plan(_as_baseline(trial) for trial, _ in trials)
        is_offline = options.recordings and options.live == "none"
        await engine.start(
            lanes,
            lazy=True,
            forks=options.forks,
            offline_startup=options.recordings[0].history.exchanges if is_offline else None,
        )
        engine.emit(StageEntered("Running each prompt with no fault"))
        passed = await _clean_runs(engine, trials, options.live)
        watch.check([clean.history for _, clean in passed])
        await engine.block_writes(options.live)
        checked = await check_replays(engine, passed, options.live)
        # Shards number their trials in turn, so that no two have the same id.
        targets = [replace(each, numbers=itertools.count(*(aim.shard or (1, 1)))) for each in checked]
        faults = search.single_faults(targets)
        is_chosen = engine.options.concurrency or engine.suite.advanced.concurrency
        if lanes > 1 and not is_chosen and any(each.fresh_seconds < _QUICK_START for each in targets):
            # Forks share most of their memory, so there is room for more of them.
            search.add_waiting_lanes(2 * lanes if engine.uses_forks else lanes)
        if options.only_plans:
            engine.untested += [] if targets else ["No prompt can be hunted."]
            timeout, deeper = engine.suite.agent.timeout, options.budget.seconds
            engine.extra_results["plan"] = plan_of(faults, lanes, timeout, deeper if deeper < math.inf else 0)
        else:
            async with confirmations.meanwhile():
                engine.emit(StageEntered("Trying each fault at each call"))
                await search.sweep(faults)
                # No pair is simpler than a single fault, so these are the attempts that the findings will have.
                confirmations.begin_the_simplest()
                engine.emit(StageEntered("Trying pairs of faults", options.budget.seconds))
                await search.go_deeper(options.budget)
                engine.emit(StageEntered("Confirming the findings"))
            # This comes first, because a confirmation that had to wait until now restarts the agent.
            failed = await clean_failures(engine, targets[0]) if targets else []
            unconfirmed = await confirmations.finish()
            await report_recovery(engine, failed, [*attempts.doubtful, *unconfirmed])
            is_empty_shard = aim.shard and targets and not faults
            if not (is_empty_shard or any(each and each.tested_a_fault for each in engine.trials.values())):
                engine.untested.append("No trial under a fault was conclusive.")
    except UnheldWrite as stop:
        engine.untested.append(str(stop))
    finally:
        engine.findings[:0] = confirmations.findings()
        engine.extra_results |= {
            "coverage": search.coverage(),
            "cost": engine.cost,
            "writes": safety_of_writes(search.targets, attempts.judged),
        }
    return [write for _, clean in passed for write in clean.history.writes]


def _share_of(trials: list[_Clean], aim: Aim) -> tuple[list[_Clean], Aim]:
    """Shards split the prompts if there are enough of them, so that each clean run's writes are made only once."""
    if aim.shard and len(trials) >= aim.shard[1]:
        return trials[aim.shard[0] - 1 :: aim.shard[1]], replace(aim, shard=None)
    return trials, aim


async def _clean_runs(engine: Engine, trials: list[_Clean], live: Live) -> list[tuple[str, TrialRun]]:
    """Those that passed, by their prompts' names."""
    limit, runs = engine.options.max_live_tokens, []
    if limit is None:
        runs = await gather(_run_cleanly(engine, trial, recording, live) for trial, recording in trials)
    # Under a cap they run one by one, since the cost of a clean run is not known before it.
    for trial, recording in trials if limit is not None else ():
        if engine.cost.live_tokens * (len(runs) + 1) > (limit or 0) * len(runs):
            engine.untested.append(
                f"--max-live-tokens leaves enough for only {len(runs)} of {len(trials)} clean runs. Raise it."
            )
            break
        runs.append(await _run_cleanly(engine, trial, recording, live))
    return [(trial.name, run) for (trial, _), run in zip(trials, runs, strict=False) if run]


def _clean_trials(engine: Engine, recordings: Sequence[Recording]) -> Iterator[_Clean]:
    suite = engine.suite
    checks = {golden.prompt: suite.invariants + golden.invariants for golden in suite.golden_prompts}
    asked: list[tuple[tuple[str, ...], History | None]] = [(each.turns, each.history) for each in recordings]
    for number, (turns, recording) in enumerate(asked or [((each,), None) for each in checks], 1):
        name, case = f"p{number}", case_of(suite, turns[0], checks.get(turns[0], suite.invariants))
        script = (
            ConversationScript(ConversationScenario(scenario_id=name, turns=turns)) if turns[1:] else None
        )
        yield Trial(name, "baseline", case, script=script), recording
    left_out = defaultdict[str, list[str]](list)
    for scenario in () if recordings else suite.every_scenario:
        if isinstance(scenario, ConversationScenario):
            why = "it names its own profile" if scenario.profile else None
        else:
            why = why_not_hunted(scenario)
        if why:
            left_out[why].append(scenario.id)
        else:
            yield engine.resources.trial_of(scenario), None
    for why, names in left_out.items():
        engine.note(f"Not hunted, because {why}: {excerpt(', '.join(names), 300)}")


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
        trial = await as_it_was_asked(engine, trial, replies, live)
        source = await engine.load_cassette(replies, engine.suite.volatility(), live, learns=True)
    run = await engine.run(replace(_as_baseline(trial), source=source))
    if not run.is_usable_baseline:
        return None
    if not run.history.exchanges:
        engine.untested.append(
            f"None of the traffic for {run.result.prompt_phrase} reached the proxy. {BYPASS_ADVICE}"
        )
    return run if run.history.exchanges else None
