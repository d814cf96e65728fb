"""The command line. Commands import what they need as they run, so that `--help` is quick."""

import atexit
import gc
import os
import shutil
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from stormproxy.cli import (
    audit,
    control,
    demo,
    describe,
    doctor,
    environment,
    gameday,
    hunt,
    init,
    mcp,
    proxy,
    redirect,
    run,
    scenario,
    show,
    triage,
    ui,
    validate,
)
from stormproxy.cli.options import EXIT_USAGE
from stormproxy.core.errors import UserError
from stormproxy.core.text import printable

_COMMANDS = (
    demo.demo,
    init.init,
    hunt.hunt,
    hunt.replay,
    run.run,
    run.report,
    ui.ui,
    audit.audit,
    triage.triage,
    gameday.gameday,
    environment.env,
    mcp.mcp,
    doctor.doctor,
    redirect.redirect,
    describe.profiles,
    describe.faults,
    show.show,
    validate.validate,
    describe.schema,
    describe.addon,
)
_GROUPS = {"control": control.app, "scenario": scenario.app}
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000
_HELP = ("-h", "--help")


class _Commands(TyperGroup):
    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        command = super().get_command(ctx, cmd_name)
        if command is None and shutil.which(cmd_name):
            raise UserError(
                f"'{cmd_name}' is not a subcommand. To run it through the proxy, put `--` before it; "
                "`stormproxy --help` lists the subcommands."
            )
        return command


def _app_for(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(
        cls=_Commands,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        subcommand_metavar="[-- COMMAND... | SUBCOMMAND ...]",
        context_settings={"help_option_names": _HELP, "max_content_width": 110},
    )
    app.callback(invoke_without_command=True)(proxy.proxy)
    # Subcommands are registered only when one may be needed, so that the proxy starts sooner.
    names = {*(command.__name__ for command in _COMMANDS), *_GROUPS, *_HELP}
    if arguments and (not arguments[0].startswith("-") or names.intersection(arguments)):
        for command in _COMMANDS:
            app.command()(command)
        for name, group in _GROUPS.items():
            app.add_typer(group, name=name)
    return app


def _names_an_agent(arguments: list[str]) -> bool:
    """After `replay`, a `--` that no file precedes only marks the start of the files."""
    before = arguments[1 : arguments.index("--")]
    has_files = any(word.endswith(".jsonl") or os.path.isdir(word) for word in before)  # noqa: PTH112 (it never raises)
    return arguments[0] == "hunt" or (arguments[0] == "replay" and has_files)


def main() -> None:
    # Commands load much that never becomes garbage. Collecting it often, and at exit, took a fifth of a short run.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    arguments, command = sys.argv[1:], None
    # The user's command is split off here, because the parser would take its first word for a subcommand.
    if "--" in arguments and (arguments[0].startswith("-") or _names_an_agent(arguments)):
        split = arguments.index("--")
        arguments, command = arguments[:split], arguments[split + 1 :]
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        _app_for(arguments)(arguments, prog_name="stormproxy", obj=command)
    except UserError as error:
        for line in str(error).split("\n"):
            print(f"stormproxy: {printable(line)}", file=sys.stderr)
        sys.exit(EXIT_USAGE)
    except BrokenPipeError:
        # The reader has gone, as with `| head`. Output is discarded so that the flush at exit does not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
