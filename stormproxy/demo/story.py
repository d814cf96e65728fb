"""The demo: a hunt of a small agent, and then its findings replayed against the fixed one."""

import difflib
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import yaml
from rich.console import Console
from rich.text import Text

from stormproxy.config.documents import Document
from stormproxy.core.errors import UserError, reason
from stormproxy.core.text import printable
from stormproxy.demo.backends import Backends, stand_ins
from stormproxy.engine.engine import Engine, Job
from stormproxy.engine.options import EngineOptions, ProxyOptions
from stormproxy.engine.regressions import read_regression
from stormproxy.faults import FAULTS
from stormproxy.hunt.candidates import Aim
from stormproxy.hunt.hunt import HuntOptions, hunt
from stormproxy.hunt.replay import replay
from stormproxy.hunt.search import Budget
from stormproxy.reports.phrases import story_phrase
from stormproxy.reports.progress import ProgressDisplay
from stormproxy.reports.terminal import outcome_of, print_findings, short_path, viewer_command
from stormproxy.results.format import Results
from stormproxy.suites.loading import read_suite

_HEADING = "bold underline"
_PROJECT = Path(__file__).with_name("project")
# The copies get a folder of their own, since --out may name a folder that has the user's own agent.py.
_COPY = "demo-agent"
_AGENT, _FIXED = "agent", "fixed_agent"
_PROMPT = "Please refund order B-2002, it arrived broken."
# A whole hunt tries every fault at every call. These few keep the demo short, and none of them rests on timing.
_CALL = "/refunds"
_FAULTS = ("drop_response", "overloaded", "server_error")
_LANES = 2
_INTRODUCTION = """\
A support agent on the real openai SDK refunds an order, and works well while its backends do.
Its model and its shop are scripted stand-ins on this machine, so nothing leaves it."""


async def tell(console: Console, out: Path, seed: int, save: Callable[[str, Results], None]) -> None:
    """`save` is given the results of each step, with the name of their folder."""
    console.print(_INTRODUCTION)
    async with stand_ins() as backends:
        proxy = ProxyOptions(state_dir=backends.authority.parent / "state", upstream_ca=backends.authority)

        async def act(name: str, agent: str, job: Job) -> Results:
            path = _write_project(agent, out / _COPY, backends)
            options = EngineOptions(seed, out / name, _LANES, proxy, suite_flags=("-c", short_path(path)))
            with ProgressDisplay(console, quiet=True) as progress:
                results = await progress.follow(Engine(read_suite(Document(path)), options).execute(job))
            save(name, results)
            for gap in results.gaps:
                console.print(printable(gap), style="yellow")
            return results

        console.print(f"\nstormproxy hunt --at {_CALL} --fault {','.join(_FAULTS)}", style=_HEADING)
        hunted = await act("hunt", _AGENT, _hunt)
        print_findings(hunted, console)
        if hunted.findings:
            console.print("\nThe fix", style=_HEADING)
            _print_fix(console)
            console.print(
                "\nstormproxy replay: the same files against the fixed agent, with no backend", style=_HEADING
            )
            _print_replays(
                hunted, await act("replay", _FIXED, lambda engine: _replay(engine, hunted)), console
            )
    _print_next_steps(out, console)


def _write_project(agent: str, folder: Path, backends: Backends) -> Path:
    """Returns the suite's path. The agent is copied so that the user can read it, edit it and replay against it."""
    suite = {
        "agent": {"type": "python", "endpoint": f"{agent}:answer", "env": backends.agent_variables},
        "golden_prompts": [_PROMPT],
    }
    path = folder / f"{agent}.yaml"
    try:
        folder.mkdir(exist_ok=True)
        shutil.copyfile(_PROJECT / f"{agent}.py", folder / f"{agent}.py")
        path.write_text(yaml.safe_dump(suite, sort_keys=False))
    except OSError as error:
        raise UserError(f"cannot write to {folder}: {reason(error)}. Choose another --out.") from None
    return path


async def _hunt(engine: Engine) -> None:
    left_out = tuple(name for name in FAULTS if name not in _FAULTS)
    await hunt(engine, HuntOptions(Budget(trials=0), aim=Aim(left_out, (_CALL,))))


async def _replay(engine: Engine, hunted: Results) -> None:
    files = (file for finding in hunted.findings for file in (finding.file, *finding.other_files))
    await replay(engine, [read_regression(Path(each), engine.suite) for each in files], "none")


def _print_fix(console: Console) -> None:
    before, after = ((_PROJECT / f"{name}.py").read_text().splitlines() for name in (_AGENT, _FIXED))
    for line in difflib.ndiff(before, after):
        if style := {"-": "red", "+": "green"}.get(line[0]):
            console.print(f"   {line}", style=style)


def _print_replays(hunted: Results, replayed: Results, console: Console) -> None:
    stories = {Path(each.file).stem: story_phrase(each.story) for each in hunted.findings}
    for trial in replayed.trials:
        console.print(Text.assemble("   ", outcome_of(trial), f" under {stories.get(trial.id, trial.id)}"))


def _print_next_steps(out: Path, console: Console) -> None:
    console.print("\nWhat next", style=_HEADING)
    if not shutil.which("stormproxy"):
        console.print(f"   These commands need {short_path(Path(sys.executable).parent)} on your PATH.")
    console.print(f"   Read the agent:      {short_path(out / _COPY / f'{_AGENT}.py')}")
    console.print('   Hunt your own:       stormproxy hunt --prompt "Where is my order?" -- python agent.py')
    console.print(Text.assemble("   See it in a browser: ", (viewer_command(out / "hunt"), "bold")))
