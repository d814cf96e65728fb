"""Appends records to a session file."""

import fcntl
import itertools
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from stormproxy.core.errors import UserError, reason
from stormproxy.redaction.redactor import Redactor
from stormproxy.session.records import Record, SessionHeader
from stormproxy.wire.json_values import serialise

# These fields are never redacted, so that a user's pattern cannot make the file unreadable.
_OUR_OWN = ("type", "format", "time", "stormproxy", "redact")


class SessionWriter:
    """The file is private to its owner, is never an existing one, and grows by whole lines."""

    def __init__(self, path: Path, header: SessionHeader, redactor: Redactor) -> None:
        self.path = path
        self.size = 0
        self._redactor = redactor
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise _unwritable(path, error) from None
        try:
            self._file = os.fdopen(
                os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb", buffering=0
            )
        except FileExistsError:
            raise SessionExists(
                f"{path} exists, and a session is never overwritten. Name another file."
            ) from None
        except OSError as error:
            raise _unwritable(path, error) from None
        # The lock tells another proxy that is freeing space in this folder not to delete the file.
        with suppress(OSError):
            fcntl.flock(self._file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        try:
            self.write(header.model_copy(update={"redact": redactor.fields or None}))
        except OSError as error:
            self._file.close()
            path.unlink()
            raise _unwritable(path, error) from None

    @classmethod
    def in_folder(cls, folder: Path, header: SessionHeader, redactor: Redactor, stem: str = "") -> Self:
        """A new file, named for the time unless a stem is given."""
        stem = stem or time.strftime("%Y%m%d-%H%M%S")
        for path in _numbered_paths(folder, stem):
            with suppress(SessionExists):
                return cls(path, header, redactor)
        raise AssertionError

    def write(self, record: Record) -> None:
        self.append(line_of(record, self._redactor))

    def append(self, line: bytes) -> None:
        try:
            written = 0
            while written < len(line):
                written += self._file.write(line[written:])
        except OSError:
            # The partial line is removed, because it would corrupt the next line too.
            self._file.truncate(self.size)
            self._file.seek(self.size)
            raise
        self.size += len(line)

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        self._file.close()


def line_of(record: Record, redactor: Redactor) -> bytes:
    # Exchanges were redacted when they were captured, because the log and the engine read them too.
    if record.type in ("exchange", "clean"):
        return record.as_bytes() + b"\n"
    data = record.as_json()
    data |= {key: redact_strings(value, redactor) for key, value in data.items() if key not in _OUR_OWN}
    return serialise(data) + b"\n"


def append_to_session(path: Path, records: Iterable[Record], redactor: Redactor) -> None:
    """Append the records atomically: the file gets either all of them or none."""
    draft = path.with_name(f".{path.name}.new")
    try:
        shutil.copy(path, draft)
        with draft.open("ab") as file:
            file.write(b"" if path.read_bytes().endswith(b"\n") else b"\n")
            file.writelines(line_of(record, redactor) for record in records)
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise _unwritable(path, error) from None


def copy_session(path: Path, folder: Path, stem: str) -> Path:
    copy = next(each for each in _numbered_paths(folder, stem) if not each.exists())
    try:
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    except OSError as error:
        raise _unwritable(copy, error) from None
    return copy


def _numbered_paths(folder: Path, stem: str) -> Iterator[Path]:
    return (folder / f"{stem}{f'-{number}' if number > 1 else ''}.jsonl" for number in itertools.count(1))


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
