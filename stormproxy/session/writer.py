"""Appends records to a session file."""

import itertools
import os
import time
from pathlib import Path
from typing import Any, Self

from stormproxy.errors import UserError, reason
from stormproxy.session.records import Record, SessionHeader
from stormproxy.session.redaction import Redactor
from stormproxy.wire.json_values import serialise


class SessionWriter:
    """The file is private to its owner, is never an existing one, and grows by whole lines."""

    def __init__(self, path: Path, header: SessionHeader, redactor: Redactor) -> None:
        self.path = path
        self._redactor = redactor
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise _unwritable(path, error) from None
        try:
            self._file = os.fdopen(
                os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb", buffering=0
            )
            self.write(header)
        except FileExistsError:
            raise SessionExists(
                f"{path} exists, and a session is never overwritten. Name another file."
            ) from None
        except OSError as error:
            raise _unwritable(path, error) from None

    @classmethod
    def in_folder(cls, folder: Path, header: SessionHeader, redactor: Redactor, stem: str = "") -> Self:
        """A new file, named for the time unless a stem is given."""
        stem = stem or time.strftime("%Y%m%d-%H%M%S")
        for attempt in itertools.count(1):
            try:
                return cls(folder / f"{stem}{f'-{attempt}' if attempt > 1 else ''}.jsonl", header, redactor)
            except SessionExists:
                continue
        raise AssertionError

    def write(self, record: Record) -> None:
        data = record.as_json()
        # Exchanges are redacted as they are captured, since the log and the driver read them too.
        line = serialise(data if record.type == "exchange" else redact_strings(data, self._redactor)) + b"\n"
        start = self._file.tell()
        try:
            written = 0
            while written < len(line):
                written += self._file.write(line[written:])
        except OSError:
            # Half a line would spoil the next one too.
            self._file.truncate(start)
            self._file.seek(start)
            raise

    def close(self) -> None:
        self._file.close()


class SessionExists(UserError):
    pass


def redact_strings(value: Any, redactor: Redactor) -> Any:
    if isinstance(value, dict):
        return {key: redact_strings(item, redactor) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_strings(item, redactor) for item in value]
    return redactor.text(value) if isinstance(value, str) else value


def _unwritable(path: Path, error: OSError) -> UserError:
    return UserError(f"cannot record to {path}: {reason(error)}. Choose a folder that you can write to.")
