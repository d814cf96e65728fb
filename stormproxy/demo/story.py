"""The demo: one suite run on both agents, then a hunt, and its findings replayed."""

import asyncio
import signal
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from stormproxy.config.documents import Document
from stormproxy.core.text import percent
from stormproxy.demo.backends import Backends, stand_ins
from stormproxy.engine.engine import Engine, Job
from stormproxy.engine.options import EngineOptions, ProxyOptions
from stormproxy.engine.regressions import read_regression
from stormproxy.engine.run import RunOptions, run_suite
from stormproxy.faults import FAULTS
from stormproxy.hunt.candidates import Aim
from stormproxy.hunt.hunt import HuntOptions, hunt
from stormproxy.hunt.replay import replay
from stormproxy.hunt.search import Budget
from stormproxy.network.environment import shell_exports
from stormproxy.reports.progress import ProgressDisplay
from stormproxy.reports.summary import remarks
from stormproxy.reports.terminal import outcome_of, print_findings, short_path
from stormproxy.results.format import Results
from stormproxy.suites.suite import Suite

_HEADING = "bold underline"
_HUNT_LANES = 6
_AGENTS = ("naive", "hardened")
_INTRODUCTION = """\
Two support agents on the real openai SDK meet the same faults, through the real proxy, over HTTPS.
Their model and their shop are scripted stand-ins on this machine; nothing leaves it."""
_NEXT_STEPS = """\
To point stormproxy at your own agent, which needs no change:

  stormproxy --profile api_outage -- python agent.py    # watch it meet an outage
  stormproxy hunt                                       # find its flaws, with a stormproxy.yaml such as:

    agent: {type: command, command: [python, agent.py]}   # prompt on stdin, answer on stdout
    golden_prompts: [Where is my order A-1001?]
    invariants: [{type: contains, value: shipped}]"""


def suite_for(agent: str, backends: Backends, timeout: str = "6s") -> Suite:
    spec = {
        "start": [sys.executable, "-P", "-m", "stormproxy.demo.agents", agent, "{port}"],
        "endpoint": "http://127.0.0.1:{port}/invoke",
        "timeout": timeout,
        "env": backends.agent_variables,
    }
    return Document(Path(__file__).with_name("suite.yaml")).read(Suite, agent=spec)


async def tell(console: Console, out: Path, seed: int) -> dict[str, Results]:
    console.print(_INTRODUCTION)
    runs: dict[str, Results] = {}
    async with stand_ins() as backends:
        proxy_options = ProxyOptions(
            state_dir=backends.authority.parent / "state", upstream_ca=backends.authority
        )

        async def act(name: str, lanes: int, suite: Suite, job: Job) -> Results:
            engine = Engine(suite, EngineOptions(seed, out / name, lanes, proxy_options))
            with ProgressDisplay(console, quiet=True) as progress:
                runs[name] = await progress.follow(engine.execute(job))
            if runs[name].interrupted:
                raise InterruptedError
            return runs[name]

        with suppress(InterruptedError):
            console.print("\n1. stormproxy run: mutated prompts, and a few chosen faults", style=_HEADING)
            for agent in _AGENTS:
                await act(agent, 2, suite_for(agent, backends), _run)
            console.print(_comparison(runs))

            console.print(
                "\n2. stormproxy hunt: the most telling faults, at every call of the naive agent's refund",
                style=_HEADING,
            )
            naive = suite_for("naive", backends, timeout="3s")
            refund_only = naive.model_copy(update={"golden_prompts": naive.golden_prompts[-1:]})
            hunted = await act("hunt", _HUNT_LANES, refund_only, _hunt)
            _print_findings(console, hunted)
            console.print("", *remarks(hunted), sep="\n")

            console.print(
                "\n3. stormproxy replay --update: those findings, against the hardened agent", style=_HEADING
            )
            replayed = await act("replay", 2, suite_for("hardened", backends), partial(_replay, hunted))
            for trial in replayed.trials:
                console.print(Text.assemble("  ", outcome_of(trial, 16), Path(trial.id).name))
            console.print(
                f"\nReports and findings are under {short_path(out)}. Open hunt/report.html.\n",
                _NEXT_STEPS,
                sep="\n",
            )
    return runs


async def _run(engine: Engine) -> None:
    await run_suite(engine, RunOptions(engine.suite.profiles))


async def _hunt(engine: Engine) -> None:
    unranked = tuple(name for name, fault in FAULTS.built_in.items() if not fault.traits.rank)
    await hunt(engine, HuntOptions(Budget(trials=0), aim=Aim(unranked)))
    # The stand-ins are gone by the time that anyone could type the command.
    engine.findings = [each.model_copy(update={"command": ""}) for each in engine.findings]


async def _replay(hunted: Results, engine: Engine) -> None:
    await replay(
        engine, [read_regression(Path(each.file), engine.suite) for each in hunted.findings], "reads"
    )


def _print_findings(console: Console, results: Results) -> None:
    print_findings(results, console)
    for gap in results.gaps:
        console.print(gap, style="yellow")


def _comparison(runs: dict[str, Results]) -> Table:
    table = Table("", *runs, box=None, pad_edge=False)
    rows: dict[str, list[str]] = {
        "Faults delivered": [str(sum(len(trial.faults) for trial in run.trials)) for run in runs.values()],
        "Failed trials": [
            f"{sum(t.failed for t in run.trials)} of {len(run.trials)}" for run in runs.values()
        ],
        "Robustness": [percent(run.scores.robustness) for run in runs.values()],
        "Resilience": [percent(run.scores.resilience) for run in runs.values()],
        "Score": [percent(run.score) for run in runs.values()],
        "Verdict": [run.verdict for run in runs.values()],
    }
    for label, cells in rows.items():
        table.add_row(label, *cells)
    return table


async def serve_backends() -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with stand_ins() as backends:
        variables = backends.agent_variables | {
            "SHOP_DB": str(backends.database),
            "STORMPROXY_UPSTREAM_CA": str(backends.authority),
        }
        heading = "# A scripted model and shop are running until Ctrl-C. In another shell:"
        print(heading, *shell_exports(variables), sep="\n", flush=True)
        await stop.wait()
