"""Reads a session file, of this format version or an earlier one."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from stormproxy.core.errors import UserError, reason
from stormproxy.redaction.field_rules import FieldRules
from stormproxy.session.records import (
    FORMAT_VERSION,
    RECORD_TYPES,
    CaseRecord,
    ExchangeRecord,
    Record,
    SessionHeader,
    Volatility,
)
from stormproxy.wire.json_values import dig, parse


class Line(NamedTuple):
    number: int
    offset: int
    content: bytes


_NO_LINE = Line(1, 0, b"")
_LONGEST_VERDICT = 1024 * 1024


class NotASession(UserError):
    pass


class UnfinishedLine(UserError):
    """The proxy was killed while it wrote its last line, or is still writing it."""


@dataclass
class Session:
    path: Path
    header: SessionHeader
    records: list[Record] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def exchanges(self) -> list[ExchangeRecord]:
        """The exchanges in the order in which they began. The file has them in the order in which they ended."""
        found = (record for record in self.records if isinstance(record, ExchangeRecord))
        return sorted(found, key=lambda exchange: exchange.id)

    def first[T: Record](self, kind: type[T]) -> T | None:
        return next((each for each in self.records if isinstance(each, kind)), None)

    @property
    def volatility(self) -> Volatility:
        found = case.volatility if (case := self.first(CaseRecord)) else Volatility()
        return found.model_copy(update={"redact": self.header.redact or FieldRules()})


def is_session(path: Path) -> bool:
    if path.suffix == ".jsonl":
        return True
    return bool(dig(parse(next(lines_of(path), _NO_LINE).content), "format") == "stormproxy")


def header_of(path: Path) -> SessionHeader:
    return read_header(path, next(lines_of(path), _NO_LINE))


def holds_a_trial(path: Path) -> bool:
    """Whether it is the file of one trial, which begins with the prompt, and not a recording of traffic."""
    second = next(itertools.islice(lines_of(path), 1, None), _NO_LINE)
    return bool(dig(parse(second.content), "type") == "prompt")


def ends_with_a_verdict(path: Path) -> bool:
    """As does the file of a trial, and the file that an audit writes for one conversation."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _LONGEST_VERDICT))
        return bool(dig(parse(file.read().rstrip().rpartition(b"\n")[2]), "type") == "verdict")


def read_session(path: Path) -> Session:
    session = Session(path, header_of(path))
    for line in itertools.islice(lines_of(path), 1, None):
        try:
            session.records.append(read_line(path, line))
        except UnfinishedLine as warning:
            session.warnings.append(str(warning))
    return session


def read_line(path: Path, line: Line) -> Record:
    if (data := parse(line.content)) is None:
        if line.content.endswith(b"\n"):
            raise UserError(f"{path}:{line.number}: this line is not JSON. Restore it, or delete it.")
        raise UnfinishedLine(f"{path}:{line.number}: the last line is unfinished, and was skipped")
    return _read_record(path, line.number, data)


def lines_of(path: Path, first: int = 1, offset: int = 0) -> Iterator[Line]:
    """To go on from an earlier reading, give the next line's number and offset."""
    try:
        with path.open("rb") as file:
            file.seek(offset)
            for number, content in enumerate(file, first):
                if not content.isspace():
                    yield Line(number, offset, content)
                offset += len(content)
    except OSError as error:
        raise UserError(f"{path}: cannot read it: {reason(error)}. Check the path.") from None


def read_header(path: Path, line: Line) -> SessionHeader:
    number, data = line.number, parse(line.content)
    if dig(data, "format") != "stormproxy" or data.get("type") != "session":
        raise NotASession(
            f"{path}:{number}: not a stormproxy session: the first line should be its header, "
            '{"type":"session","format":"stormproxy",…}. Name a file that stormproxy recorded.'
        )
    if isinstance(data.get("version"), int) and data["version"] > FORMAT_VERSION:
        raise UserError(
            f"{path}:{number}: this session has format version {data['version']}, "
            f"and this stormproxy reads up to version {FORMAT_VERSION}. Upgrade stormproxy."
        )
    header = _read_record(path, number, data)
    assert isinstance(header, SessionHeader)
    return header


def _read_record(path: Path, number: int, data: Any) -> Record:
    model = RECORD_TYPES.get(str(dig(data, "type")))
    if model is None:
        kinds = ", ".join(RECORD_TYPES)
        raise UserError(
            f"{path}:{number}: a line's 'type' is one of {kinds}. Restore this line, or delete it."
        )
    try:
        return model.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise UserError(
            f"{path}:{number}: {place}: {first['msg']}. Restore this line, or delete it."
        ) from None
