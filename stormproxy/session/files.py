"""Reads many session files, of any size, without holding their exchanges in memory."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from stormproxy.core.errors import UserError
from stormproxy.core.text import plural
from stormproxy.session.reader import (
    Line,
    NotASession,
    UnfinishedLine,
    header_of,
    lines_of,
    read_line,
)
from stormproxy.session.records import ExchangeRecord, LossRecord, Record, SessionHeader

_UNRECORDED = "{}: the proxy could not record {}. Its log says why."
_TIME_OF_AN_EXCHANGE = re.compile(rb'"type": ?"exchange".{0,200}?"time": ?"([\dT:.-]+Z)"')


class Place(NamedTuple):
    """Where a record is."""

    path: Path
    line: int
    offset: int


class SessionFiles:
    """A file or a line that cannot be read is skipped, so that the rest can still be used."""

    def __init__(self, paths: Sequence[Path]) -> None:
        """A folder stands for every .jsonl file in it, at any depth."""
        self.headers: dict[Path, SessionHeader] = {}
        self.notes: list[str] = []
        """What was skipped, and held no traffic."""
        self.losses: list[str] = []
        """What was skipped, and may have held traffic."""
        self.lost_times: list[str] = []
        """When each exchange began that was not recorded, or whose line is damaged, as far as that is known."""
        for path in dict.fromkeys(file for each in paths for file in _files_in(each)):
            try:
                self.headers[path] = header_of(path)
            except UserError as error:
                (self.notes if isinstance(error, NotASession) else self.losses).append(str(error))
        if not self.headers:
            raise UserError("\n".join((self.losses + self.notes)[:10]))

    def scan(self) -> Iterator[tuple[Place, Record]]:
        for path in self.headers:
            damaged, unrecorded = [], 0
            for line in itertools.islice(lines_of(path), 1, None):
                try:
                    if isinstance(record := read_line(path, line), LossRecord):
                        unrecorded += record.count
                        self.lost_times += record.times
                    yield Place(path, line.number, line.offset), record
                except UnfinishedLine as warning:
                    self.notes.append(f"{warning}.")
                except UserError as error:
                    damaged.append(str(error))
                    self.lost_times += [each.decode() for each in _TIME_OF_AN_EXCHANGE.findall(line.content)]
            more = f" {len(damaged) - 1} more lines of this file are damaged." * (len(damaged) > 1)
            self.losses += [first + more for first in damaged[:1]]
            self.losses += [_UNRECORDED.format(path, plural(unrecorded, "exchange"))] * bool(unrecorded)


def read_exchanges(places: Iterable[Place]) -> Iterator[ExchangeRecord]:
    for path, own in itertools.groupby(places, lambda place: place.path):
        try:
            with path.open("rb") as file:
                for place in own:
                    file.seek(place.offset)
                    record = read_line(path, Line(place.line, place.offset, file.readline()))
                    if not isinstance(record, ExchangeRecord):
                        raise FileNotFoundError
                    yield record
        except OSError:
            raise UserError(
                f"{path} was changed or deleted while it was being read. Copy the sessions, and read the copies."
            ) from None


def _files_in(path: Path) -> list[Path]:
    if not path.exists():
        raise UserError(f"{path}: cannot read it: no such file or directory. Check the path.")
    files = sorted(each for each in path.rglob("*.jsonl") if each.is_file()) if path.is_dir() else [path]
    if not files:
        raise UserError(f"{path} holds no .jsonl file. Name a session, or a folder of them.")
    return files
