"""What a command has found so far, in a file that `stormproxy ui` follows. It is no public format."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from stormproxy.engine import events
from stormproxy.results.format import Finding, TrialResult
from stormproxy.results.game_days import StageResult
from stormproxy.session.parts import Part
from stormproxy.wire.json_values import serialise

PROGRESS_FILE = "progress.ndjson"
"""It is in the run's folder until the results are."""


class Entry(Part):
    """One line of the file. It has one of these fields."""

    planned: int | None = None
    skipped: int | None = None
    stage: str | None = None
    trial: TrialResult | None = None
    finding: Finding | None = None
    stages: tuple[StageResult, ...] | None = None


class ProgressFile:
    def __init__(self, file: BinaryIO | None, folder: Path | None = None) -> None:
        self.folder = folder
        self._file = file

    def add(self, entry: Entry) -> None:
        # Nothing rests on this file, so a full disk is left for the sessions to report.
        with suppress(OSError):
            if self._file:
                self._file.write(serialise(entry.model_dump(mode="json")) + b"\n")

    def note(self, event: events.Event) -> None:
        match event:
            case events.TrialsPlanned(count):
                self.add(Entry(planned=count))
            case events.TrialsSkipped(count):
                self.add(Entry(skipped=count))
            case events.StageEntered(name):
                self.add(Entry(stage=name))
            case events.TrialFinished(result):
                self.add(Entry(trial=result))
            case events.FindingConfirmed(finding):
                self.add(Entry(finding=finding))


@contextmanager
def progress_file(out: Path | None) -> Iterator[ProgressFile]:
    """Write the results before leaving this.

    The file is locked while the command works, by which a reader can tell if the command was killed.
    """
    if out is None:
        yield ProgressFile(None)
        return
    (path := out / PROGRESS_FILE).unlink(missing_ok=True)
    with path.open("wb", buffering=0) as file:
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield ProgressFile(file, out)
        finally:
            path.unlink(missing_ok=True)


def is_being_written(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return True
    fcntl.flock(file, fcntl.LOCK_UN)
    return False
