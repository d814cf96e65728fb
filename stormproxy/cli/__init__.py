"""The command line. Commands import what they need as they run, so that `--help` is quick."""

import os
import sys

import typer

from stormproxy.cli import (
    control,
    demo,
    describe,
    doctor,
    environment,
    files,
    hunt,
    init,
    proxy,
    redirect,
    run,
    scenario,
    triage,
)
from stormproxy.cli.options import EXIT_USAGE
from stormproxy.errors import UserError
from stormproxy.text import printable

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    subcommand_metavar="[-- COMMAND... | SUBCOMMAND ...]",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.callback(invoke_without_command=True)(proxy.proxy)
for _command in (
    demo.demo,
    init.init,
    hunt.hunt,
    hunt.replay,
    run.run,
    run.report,
    triage.triage,
    environment.env,
    doctor.doctor,
    redirect.redirect,
    describe.profiles,
    describe.faults,
    files.show,
    files.validate,
    describe.schema,
    describe.addon,
):
    app.command()(_command)
app.add_typer(control.app, name="control")
app.add_typer(scenario.app, name="scenario")


def main() -> None:
    arguments, command = sys.argv[1:], None
    # The parser would take the first word after `--` for a subcommand.
    if "--" in arguments and arguments[0].startswith("-"):
        split = arguments.index("--")
        arguments, command = arguments[:split], arguments[split + 1 :]
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="stormproxy", obj=command)
    except UserError as error:
        for line in str(error).split("\n"):
            print(f"stormproxy: {printable(line)}", file=sys.stderr)
        sys.exit(EXIT_USAGE)
    except BrokenPipeError:
        # As after `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
