"""Around a run: its files, its console and its exit status."""

import asyncio
import itertools
import os
import signal
import time
from pathlib import Path

from stormproxy.cli.options import EXIT_FAILED, EXIT_INCONCLUSIVE
from stormproxy.driver.results import Results
from stormproxy.driver.rig import Placement
from stormproxy.driver.runner import Runner, RunOptions
from stormproxy.errors import UserError, reason
from stormproxy.network.addresses import DEFAULT_CONTROL, DEFAULT_LISTEN, Address
from stormproxy.reports.progress import ProgressDisplay
from stormproxy.reports.terminal import plain_console, print_results, short_path
from stormproxy.suites.suite import Suite
from stormproxy.text import plural, printable
from stormproxy.wire.json_values import serialise


def placement_of(
    listen: str | None, control: str | None, state_dir: Path | None, upstream_ca: Path | None
) -> Placement:
    return Placement(
        Address.parse(listen, "--listen") if listen else DEFAULT_LISTEN,
        Address.parse(control, "--control") if control else DEFAULT_CONTROL,
        state_dir,
        upstream_ca,
    )


def prepare_outputs(out: Path | None, *files: Path | None) -> Path:
    """The run's folder. Whatever cannot be written is found out now, and not after the run."""
    if out is None:
        stem = f"stormproxy-runs/{time.strftime('%Y%m%d-%H%M%S')}"
        names = (Path(stem if attempt == 1 else f"{stem}-{attempt}") for attempt in itertools.count(1))
        out = next(name for name in names if not name.exists())
    for path in (out / "results.json", *filter(None, files)):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                path.touch()
                path.unlink()
            elif path.is_dir() or not os.access(path, os.W_OK):
                raise PermissionError("it is a folder" if path.is_dir() else "permission denied")
        except OSError as error:
            raise _unwritable(path, error) from None
    return out


def write_output(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise _unwritable(path, error) from None


def _unwritable(path: Path, error: OSError) -> UserError:
    return UserError(f"cannot write {path}: {reason(error)}. Choose a place that you can write to.")


def write_results(results: Results, out: Path, json: Path | None = None) -> None:
    for file in filter(None, (out / "results.json", json)):
        write_output(file, serialise(results.model_dump(mode="json"), indent=2) + b"\n")


def drive(path: Path, suite: Suite, options: RunOptions, json: Path | None, *, quiet: bool) -> Results:
    console = plain_console()
    profiles = ", ".join(profile.name for profile in options.profiles) or "none"
    prompts = plural(len(suite.golden_prompts), "golden prompt")
    console.print(printable(f"{path}: {prompts}; profiles: {profiles}; seed {options.seed}."))
    console.print(
        "The agent's writes reach its real backends, in every trial. Use test accounts.", style="yellow"
    )
    with ProgressDisplay(console, quiet=quiet) as progress:
        results = asyncio.run(Runner(suite, options, progress).run())
    write_results(results, options.out, json)
    print_results(results, console)
    console.print(f"Sessions and results: {short_path(options.out)}", style="dim")
    return results


def exit_status(results: Results) -> int:
    if results.interrupted:
        return 128 + signal.SIGINT
    return {"pass": 0, "fail": EXIT_FAILED, "inconclusive": EXIT_INCONCLUSIVE}[results.verdict]
