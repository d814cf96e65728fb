"""Lists the exchanges of a large session quickly, from a few fields of each, and reads whole ones on demand."""

import os
import weakref
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from stormproxy.core.errors import UserError, reason
from stormproxy.session.reader import Line, UnfinishedLine, read_header, read_line
from stormproxy.session.records import ExchangeRecord, Record

_BUFFER = 1024 * 1024


class Location(NamedTuple):
    line: int
    offset: int
    size: int
    checksum: int


class Scanner[Summary]:
    """Keeps the file open, so it can still be read after it has been deleted, or replaced by a new file.

    `summary` is a TypedDict that names the wanted fields of an exchange, at any depth. It must have the field
    `type: Literal["exchange"]`. A scan checks only these fields, and that each line is JSON; `read` checks the rest.
    """

    def __init__(self, path: Path, summary: type[Summary]) -> None:
        self.path = path
        self.others: list[Record] = []
        """The records that have been scanned and are not exchanges."""
        self._summary = TypeAdapter(summary).validator
        self._number, self._offset = 1, 0
        try:
            self._file = path.open("rb", buffering=_BUFFER)
        except OSError as error:
            raise self._unreadable(error) from None
        self.close = weakref.finalize(self, self._file.close)
        first = next(self._lines(), Line(1, 0, b""))
        self.header = read_header(path, first)
        self._pass(first.content)

    def scan(self, on_damage: Callable[[UserError], None]) -> Iterator[tuple[Location, Summary]]:
        """The exchanges that no earlier scan gave, in the file's order.

        `on_damage` is told of each line that cannot be read. An `UnfinishedLine` is tried again by the next scan.
        """
        for line in self._lines():
            number, offset, content = line
            try:
                summary = self._summary.validate_json(content)
            except ValidationError:
                try:
                    summary = self._read_slowly(line)
                except UnfinishedLine as warning:
                    on_damage(warning)
                    return
                except UserError as error:
                    on_damage(error)
                    summary = None
            self._pass(content)
            if summary is not None:
                yield Location(number, offset, len(content), zlib.crc32(content)), summary

    def read(self, location: Location) -> ExchangeRecord:
        try:
            content = os.pread(self._file.fileno(), location.size, location.offset)
        except OSError as error:
            raise self._unreadable(error) from None
        if zlib.crc32(content) != location.checksum:
            raise UserError(
                f"{self.path}:{location.line}: this line has changed since the file was opened. Open the file again."
            )
        record = read_line(self.path, Line(location.line, location.offset, content))
        assert isinstance(record, ExchangeRecord)
        return record

    def _read_slowly(self, line: Line) -> Summary | None:
        """The full reader knows the other types of record, accepts a lone surrogate, and words the errors."""
        record = read_line(self.path, line)
        if not isinstance(record, ExchangeRecord):
            self.others.append(record)
            return None
        summary: Summary = self._summary.validate_python(record.as_json())
        return summary

    def _lines(self) -> Iterator[Line]:
        """The lines that are not blank. The caller must pass each one before it asks for the next."""
        try:
            self._file.seek(self._offset)
            for content in self._file:
                if content.isspace():
                    self._pass(content)
                else:
                    yield Line(self._number, self._offset, content)
        except OSError as error:
            raise self._unreadable(error) from None

    def _pass(self, content: bytes) -> None:
        self._number += content.endswith(b"\n")
        self._offset += len(content)

    def _unreadable(self, error: OSError) -> UserError:
        return UserError(f"{self.path}: cannot read it: {reason(error)}. Check the path.")
