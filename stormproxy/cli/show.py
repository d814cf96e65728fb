"""`stormproxy show`."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from stormproxy.cli.options import GroupByOption
from stormproxy.core.errors import UserError
from stormproxy.core.text import plural, printable

# A timeline of this many exchanges can still be read, however many users it has.
_SHORT = 40


def show(
    file: Annotated[Path, typer.Argument(metavar="FILE", show_default=False)],
    conversation: Annotated[
        str | None,
        typer.Option(
            "--conversation", metavar="ID", help="Print only this conversation, or `unplaced`, or `all`."
        ),
    ] = None,
    group_by: GroupByOption = "auto",
    exchange: Annotated[
        int | None, typer.Option("--exchange", "-e", metavar="N", help="Print this exchange in full.")
    ] = None,
    har: Annotated[
        Path | None, typer.Option("--har", metavar="FILE", help="Export it as an HTTP Archive.")
    ] = None,
) -> None:
    """List a session's conversations, print its timeline, or export it."""
    for line in _lines(file, (conversation or "").strip().lower(), group_by, exchange, har):
        print(printable(line))


def _lines(file: Path, wanted: str, group_by: str, exchange: int | None, har: Path | None) -> Iterator[str]:
    from stormproxy.history.grouping import GroupBy
    from stormproxy.history.traffic import Traffic
    from stormproxy.reports.conversations import conversation_lines
    from stormproxy.reports.timeline import exchange_in_full, timeline
    from stormproxy.session.har import write_har
    from stormproxy.session.reader import Session, read_session

    session = None
    if wanted not in ("", "all") or not (wanted or har or exchange is not None):
        traffic = Traffic([file], GroupBy.parse(group_by))
        if wanted:
            header = next(iter(traffic.files.headers.values()))
            warnings = traffic.files.notes + traffic.files.losses
            session = Session(file, header, list(traffic.exchanges_named(wanted)), warnings)
        elif len(traffic.conversations) > 1 or file.is_dir():
            yield from conversation_lines(traffic)
            if traffic.exchange_count > _SHORT or file.is_dir():
                _warn(traffic.files.notes + traffic.files.losses)
                yield "To see the calls of one, add --conversation with its id, or with `unplaced` or `all`."
                return
            yield ""
    session = session or read_session(file)
    _warn(session.warnings)
    if har:
        write_har(session, har)
        yield f"Wrote {plural(len(session.exchanges), 'exchange')} to {har}."
    elif exchange is None:
        yield from timeline(session)
    elif found := next((each for each in session.exchanges if each.id == exchange), None):
        yield from exchange_in_full(found)
    else:
        raise UserError(f"{file} has no exchange #{exchange}. Leave out --exchange to list them.")


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"stormproxy: warning: {printable(warning)}", file=sys.stderr)
