"""Reads many session files, of any size, without holding their exchanges in memory."""

import itertools
import re
from collections import Counter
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
        self.lost_times: list[str] = []
        """When each exchange began that was not recorded, or whose line is damaged, as far as that is known."""
        self._paths = paths
        self._unread: dict[Path, UserError] = {}
        self._unfinished: dict[Path, str] = {}
        self._damaged: dict[Path, list[str]] = {}
        self._unrecorded: Counter[Path] = Counter()
        self._next: dict[Path, Place] = {}
        self.find_new_files()
        if not self.headers:
            raise UserError("\n".join((self.losses + self.notes)[:10]))

    @property
    def notes(self) -> list[str]:
        """What was skipped, and held no traffic."""
        others = (str(each) for each in self._unread.values() if isinstance(each, NotASession))
        return [*others, *self._unfinished.values()]

    @property
    def losses(self) -> list[str]:
        """What was skipped, and may have held traffic."""
        losses = [str(each) for each in self._unread.values() if not isinstance(each, NotASession)]
        losses += [
            f"{path}: the proxy could not record {plural(count, 'exchange')}. Its log says why."
            for path, count in self._unrecorded.items()
        ]
        return losses + [
            first + f" {len(rest)} more lines of this file are damaged." * bool(rest)
            for first, *rest in self._damaged.values()
        ]

    def bytes_read(self, path: Path) -> int:
        return self._next[path].offset if path in self._next else 0

    def find_new_files(self) -> None:
        for path in (file for each in self._paths for file in files_in(each) if file not in self.headers):
            try:
                self.headers[path] = header_of(path)
                self._unread.pop(path, None)
            except UserError as error:
                self._unread[path] = error

    def scan(self) -> Iterator[tuple[Place, Record]]:
        """The records that no earlier scan gave."""
        for path in self.headers:
            self._unfinished.pop(path, None)
            start = self._next.get(path, Place(path, 1, 0))
            for line in itertools.islice(
                lines_of(path, start.line, start.offset), path not in self._next, None
            ):
                record = None
                try:
                    record = read_line(path, line)
                except UnfinishedLine as warning:
                    self._unfinished[path] = f"{warning}."
                    break
                except UserError as error:
                    self._damaged.setdefault(path, []).append(str(error))
                    self.lost_times += [each.decode() for each in _TIME_OF_AN_EXCHANGE.findall(line.content)]
                self._next[path] = Place(path, line.number + 1, line.offset + len(line.content))
                if isinstance(record, LossRecord):
                    self._unrecorded[path] += record.count
                    self.lost_times += record.times
                if record:
                    yield Place(path, line.number, line.offset), record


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


def files_in(path: Path) -> list[Path]:
    if not path.exists():
        raise UserError(f"{path}: cannot read it: no such file or directory. Check the path.")
    files = sorted(each for each in path.rglob("*.jsonl") if each.is_file()) if path.is_dir() else [path]
    if not files:
        raise UserError(f"{path} holds no .jsonl file. Name a session, or a folder of them.")
    return files
