"""`stormproxy gameday`."""

import signal
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stormproxy.cli.control import Controls, control_urls
from stormproxy.cli.options import (
    EXIT_FAILED,
    EXIT_INCONCLUSIVE,
    Config,
    ControlToken,
    GroupByOption,
    Json,
    Out,
    Seed,
)
from stormproxy.core.errors import UserError
from stormproxy.core.text import printable

if TYPE_CHECKING:
    from rich.console import Console

    from stormproxy.gameday.coordinator import Coordinator
    from stormproxy.history.grouping import GroupBy
    from stormproxy.reports.progress_file import ProgressFile
    from stormproxy.results.format import Results
    from stormproxy.suites.suite import Suite


def gameday(
    plan_file: Annotated[Path, typer.Argument(metavar="PLAN", show_default=False)],
    control: Controls = None,
    control_token: ControlToken = None,
    seed: Seed = None,
    config: Config = None,
    group_by: GroupByOption = "auto",
    out: Out = None,
    json: Json = None,
) -> None:
    """Run stages of faults on proxies that carry real traffic, and audit what the users met.

    Exits 0 if it passed, 1 if it was aborted or the audit failed, 2 if it could not start, 3 if inconclusive.
    """
    from stormproxy.cli.outputs import prepare_outputs, write_game_day
    from stormproxy.config.documents import Document
    from stormproxy.core.seeds import fresh_seed
    from stormproxy.gameday.conclusions import conclude, has_conversations
    from stormproxy.gameday.coordinator import Coordinator
    from stormproxy.history.grouping import GroupBy
    from stormproxy.reports.game_days import print_comparison, print_verdict
    from stormproxy.reports.progress_file import progress_file
    from stormproxy.reports.terminal import plain_console, print_results, short_path, viewer_command
    from stormproxy.suites.loading import optional_suite
    from stormproxy.suites.plans import read_plan

    plan, console = read_plan(document := Document(plan_file)), plain_console()
    for note in document.notes:
        plain_console(stderr=True).print(f"stormproxy: warning: {printable(note)}")
    suite, grouping = optional_suite(config, needs_work=False), GroupBy.parse(group_by)
    game = Coordinator(plan, fresh_seed() if seed is None else seed, control_urls(control), control_token)
    out = prepare_outputs(out, json)
    with progress_file(out) as progress:
        _play(game, out, console, progress)
        audit = _audit(game, suite, out, grouping) if game.sessions and has_conversations(game) else None
        results = conclude(game, audit)
        write_game_day(results, audit, out, json)
    # The exit status must tell of an abort even if nobody reads the output any more.
    with suppress(OSError):
        print_comparison(results, console)
        if audit:
            console.print("\nThe audit of the sessions:", style="bold")
            print_results(audit, console)
        print_verdict(results, console)
        console.print(f"To see it in a browser: {viewer_command(out)}")
        console.print(f"Report, results and sessions: {short_path(out / 'gameday.md')}", style="dim")
    raise typer.Exit({"pass": 0, "fail": EXIT_FAILED, "inconclusive": EXIT_INCONCLUSIVE}[results.verdict])


def _play(game: "Coordinator", out: Path, console: "Console", progress: "ProgressFile") -> None:
    import asyncio

    from stormproxy.gameday.conclusions import stages_of
    from stormproxy.reports.game_days import StageLines
    from stormproxy.reports.progress_file import Entry

    noted: list[tuple[str, int]] = []

    def show() -> None:
        stages = tuple(stages_of(game).results())
        if (state := [(each.status, int(each.seconds)) for each in stages]) != noted:
            noted[:] = state
            progress.add(Entry(stages=stages))
        with suppress(OSError):
            lines.show(stages)

    def announce() -> None:
        proxies = "1 proxy" if len(game.replicas) == 1 else f"{len(game.replicas)} proxies"
        scope = game.timetable.scope or "all traffic"
        console.print(
            printable(f"Game day '{game.plan.name}' on {proxies}, for {scope}. Ctrl-C stops every fault.")
        )
        if game.conditions:
            console.print(printable(f"It aborts if {', or if '.join(map(str, game.conditions))}."))

    with closing(StageLines(console)) as lines:
        asyncio.run(game.run(announce, show, out / "recordings"))


def _audit(game: "Coordinator", suite: "Suite | None", out: Path, group_by: "GroupBy") -> "Results | None":
    """The game day's report is written even if the audit is cut short."""
    from stormproxy.audit.auditing import audit

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        since = min(each.progress.started for each in game.replicas if each.progress.started)
        return audit(game.sessions, suite, out, group_by, since)
    except KeyboardInterrupt:
        game.gaps.append(f"The audit was interrupted. Run `stormproxy audit {out / 'recordings'}`.")
    except UserError as error:
        game.gaps.append(f"The sessions could not be audited: {error}")
    return None
