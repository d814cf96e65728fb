"""Reads a session file, of this format version or an earlier one."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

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

    @property
    def volatility(self) -> Volatility:
        found = next((each.volatility for each in self.records if isinstance(each, CaseRecord)), Volatility())
        return found.model_copy(update={"redact": self.header.redact or FieldRules()})


def is_session(path: Path) -> bool:
    if path.suffix == ".jsonl":
        return True
    return bool(dig(parse(next(_lines(path), (0, b""))[1]), "format") == "stormproxy")


def header_of(path: Path) -> SessionHeader:
    return _read_header(path, *next(_lines(path), (1, b"")))


def read_session(path: Path) -> Session:
    lines = _lines(path)
    session = Session(path, _read_header(path, *next(lines, (1, b""))))
    for number, line in lines:
        try:
            data = json.loads(line)
        except (ValueError, RecursionError):
            if line.endswith(b"\n"):
                raise UserError(
                    f"{path}:{number}: this line is not JSON. Restore it, or delete it."
                ) from None
            session.warnings.append(f"{path}:{number}: the last line is unfinished, and was skipped")
        else:
            session.records.append(_read_record(path, number, data))
    return session


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    try:
        with path.open("rb") as file:
            yield from ((number, line) for number, line in enumerate(file, 1) if line.strip())
    except OSError as error:
        raise UserError(f"{path}: cannot read it: {reason(error)}. Check the path.") from None


def _read_header(path: Path, number: int, line: bytes) -> SessionHeader:
    data = parse(line)
    if dig(data, "format") != "stormproxy" or data.get("type") != "session":
        raise UserError(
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
