"""`stormproxy audit`."""

from pathlib import Path
from typing import Annotated

import typer

from stormproxy.cli.options import Config, GroupByOption, Html, Json, Junit, Markdown, Out
from stormproxy.core.text import plural


def audit(
    sessions: Annotated[list[Path], typer.Argument(metavar="SESSION|FOLDER...", show_default=False)],
    config: Config = None,
    group_by: GroupByOption = "auto",
    out: Out = None,
    json: Json = None,
    html: Html = None,
    junit: Junit = None,
    markdown: Markdown = None,
) -> None:
    """Judge every conversation in recorded traffic: false claims, repeated writes, retry storms, loops and leaks.

    It needs no suite and no fault. Exits 0 if nothing was found, 1 for a finding, 3 if inconclusive.
    """
    from stormproxy.audit.auditing import audit as audit_sessions
    from stormproxy.cli.outputs import prepare_outputs, write_reports
    from stormproxy.cli.running import announce, exit_status
    from stormproxy.history.grouping import GroupBy
    from stormproxy.session.files import SessionFiles
    from stormproxy.suites.loading import optional_suite

    suite, grouping = optional_suite(config, needs_work=False), GroupBy.parse(group_by)
    # A wrong path is reported before a folder is made for the results.
    files = SessionFiles(sessions)
    copies = {"json": json, "html": html, "junit": junit, "markdown": markdown}
    out = prepare_outputs(out, *copies.values())
    print(f"Auditing {plural(len(files.headers), 'session file')}.", flush=True)
    results = audit_sessions(sessions, suite, out, grouping)
    write_reports(results, out, copies)
    announce(results, out)
    raise typer.Exit(exit_status(results))
