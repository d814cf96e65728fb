"""What the commands that run trials share: their console output and their exit status."""

import asyncio
import re
import signal
from pathlib import Path

from stormproxy.cli.options import EXIT_FAILED, EXIT_INCONCLUSIVE
from stormproxy.core.errors import UserError
from stormproxy.core.text import printable
from stormproxy.engine.engine import Engine, Job
from stormproxy.engine.options import ProxyOptions
from stormproxy.network.addresses import DEFAULT_CONTROL, DEFAULT_LISTEN, Address
from stormproxy.redaction.field_rules import FieldRules
from stormproxy.reports.progress import ProgressDisplay
from stormproxy.reports.progress_file import ProgressFile
from stormproxy.reports.terminal import plain_console, print_next_steps, print_results, viewer_command
from stormproxy.results.format import Results
from stormproxy.suites.suite import Suite


def proxy_options_of(
    listen: str | None, control: str | None, state_dir: Path | None, upstream_ca: Path | None
) -> ProxyOptions:
    return ProxyOptions(
        Address.parse(listen, "--listen") if listen else DEFAULT_LISTEN,
        Address.parse(control, "--control") if control else DEFAULT_CONTROL,
        state_dir,
        upstream_ca,
    )


def with_field_rules(suite: Suite, rules: FieldRules) -> Suite:
    """The suite, with more fields under its `redact`."""
    return suite.model_copy(update={"redact": suite.redact.extended(rules)})


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UserError(f"--shard: '{text}' is not a shard. Write I/N, with I from 1 to N, such as 2/4.")
    return int(found[1]), int(found[2])


def flags(**values: object) -> list[str]:
    """Options as a command line, without those that have no value and switches that are off."""
    return [
        word
        for name, value in values.items()
        for each in (value if isinstance(value, list) else [value])
        if each is not None and each is not False
        for word in (f"--{name.replace('_', '-')}", *([] if each is True else [str(each)]))
    ]


def drive(
    heading: str,
    caution: str,
    engine: Engine,
    job: Job,
    file: ProgressFile,
    *,
    quiet: bool,
    terse: bool = False,
) -> Results:
    console = plain_console()
    console.print(printable(heading))
    if caution:
        console.print(caution, style="yellow")
    if file.folder and not quiet:
        console.print(f"To follow it in a browser: {viewer_command(file.folder)}", style="dim")
    with ProgressDisplay(console, quiet=quiet, terse=terse) as progress:
        return asyncio.run(progress.follow(engine.execute(job), file.note))


def announce(results: Results, out: Path | None) -> None:
    console = plain_console()
    print_results(results, console)
    print_next_steps(results, out, console)


def exit_status(results: Results) -> int:
    if results.interrupted:
        return 128 + signal.SIGINT
    return {"pass": 0, "fail": EXIT_FAILED, "inconclusive": EXIT_INCONCLUSIVE}[results.verdict]
