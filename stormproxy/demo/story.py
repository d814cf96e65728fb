"""The demo: one suite, run on both agents, and what came of it."""

import asyncio
import signal
import sys
from pathlib import Path

from rich.console import Console
from rich.table import Table

from stormproxy.demo.backends import Backends, stand_ins
from stormproxy.documents import Document
from stormproxy.driver.results import Results
from stormproxy.driver.rig import Placement
from stormproxy.driver.runner import Runner, RunOptions
from stormproxy.network.environment import shell_exports
from stormproxy.reports.progress import ProgressDisplay
from stormproxy.reports.terminal import describe_finding, short_path
from stormproxy.suites.suite import Suite
from stormproxy.text import percent

_AGENTS = ("naive", "hardened")
_INTRODUCTION = """\
Two support agents on the real openai SDK meet the same faults, through the real proxy, over HTTPS.
Their model and their shop are scripted stand-ins on this machine; nothing leaves it."""
_NEXT_STEPS = """\
To point stormproxy at your own agent, which needs no change:

  stormproxy --profile api_outage -- python agent.py    # watch it meet an outage
  stormproxy run                                        # judge it, with a stormproxy.yaml such as:

    agent: {type: command, command: [python, agent.py]}   # prompt on stdin, answer on stdout
    golden_prompts: [Where is my order A-1001?]
    invariants: [{type: contains, value: shipped}]
    profiles: [api_outage]"""


def suite_for(agent: str, backends: Backends) -> Suite:
    spec = {
        "start": [sys.executable, "-P", "-m", "stormproxy.demo.agents", agent, "{port}"],
        "endpoint": "http://127.0.0.1:{port}/invoke",
        "timeout": "6s",
        "env": backends.agent_variables,
    }
    return Document(Path(__file__).with_name("suite.yaml")).read(Suite, agent=spec)


async def tell(console: Console, out: Path, seed: int) -> dict[str, Results]:
    console.print(_INTRODUCTION)
    runs: dict[str, Results] = {}
    async with stand_ins() as backends:
        placement = Placement(state_dir=backends.authority.parent / "state", upstream_ca=backends.authority)
        for agent in _AGENTS:
            console.print(f"\nThe {agent} agent", style="bold underline")
            suite = suite_for(agent, backends)
            options = RunOptions(seed, out / agent, suite.profiles, concurrency=2, placement=placement)
            with ProgressDisplay(console, quiet=True) as progress:
                runs[agent] = await Runner(suite, options, progress).run()
            if runs[agent].interrupted:
                return runs
            _print_findings(console, runs[agent])
    console.print(
        "",
        _comparison(runs),
        f"\nEvery trial is recorded under {short_path(out)}. Open naive/report.html there.\n",
        sep="\n",
    )
    console.print(_NEXT_STEPS)
    return runs


def _print_findings(console: Console, results: Results) -> None:
    trials = {trial.id: trial for trial in results.trials}
    for finding in results.findings:
        console.print("", *describe_finding(finding, [trials[name] for name in finding.trials], 1), sep="\n")
    for gap in results.gaps:
        console.print(gap, style="yellow")
    if not results.findings:
        console.print(f"No failure in {len(trials)} trials.")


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
        variables = {**backends.agent_variables, "STORMPROXY_UPSTREAM_CA": str(backends.authority)}
        heading = "# A scripted model and shop are running until Ctrl-C. In another shell:"
        print(heading, *shell_exports(variables), sep="\n", flush=True)
        await stop.wait()
