"""The folder of a run, a hunt, an audit or a game day, whether it has finished or is under way."""

import os
from pathlib import Path

from pydantic import ValidationError

from stormproxy.core.errors import UserError, reason
from stormproxy.reports.progress_file import PROGRESS_FILE, Entry, is_being_written
from stormproxy.results.conclusions import conclude
from stormproxy.results.format import Finding, Results, TrialResult
from stormproxy.results.game_days import StageResult
from stormproxy.results.reader import read_game_day, read_results
from stormproxy.session.records import timestamp
from stormproxy.viewer.histories import Histories
from stormproxy.viewer.snapshot import Kind, Progress, Snapshot
from stormproxy.wire.json_values import parse

RESULTS_FILE, GAME_DAY_FILE = "results.json", "gameday.json"


def is_run_folder(path: Path) -> bool:
    return any((path / name).exists() for name in (RESULTS_FILE, GAME_DAY_FILE, PROGRESS_FILE))


class RunFolder:
    """`path` may also be a copy of the results, as `--json` writes it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._versions: object = None
        self._draft = _Draft(0)

    def refresh(self) -> Snapshot | None:
        path = self._path
        try:
            with (path / PROGRESS_FILE).open("rb") as file:
                is_running, status = is_being_written(file), os.fstat(file.fileno())
                # A command that was killed leaves its file behind, and another may since have written results.
                if not is_running and any(each.stat().st_mtime > status.st_mtime for each in self._files()):
                    return self._finished()
                if status.st_ino != self._draft.inode or status.st_size < self._draft.offset:
                    self._draft = _Draft(status.st_ino)
                file.seek(self._draft.offset)
                self._draft.read(file.read())
            is_new = self._is_new((status.st_ino, self._draft.offset, is_running))
            return self._draft.snapshot(str(path), is_running=is_running) if is_new else None
        except (FileNotFoundError, NotADirectoryError):
            self._draft = _Draft(0)
        except OSError as error:
            raise UserError(f"{path}: cannot read it: {reason(error)}. Check the path.") from None
        return self._finished()

    def _files(self) -> list[Path]:
        path = self._path
        return [each for each in (path, path / RESULTS_FILE, path / GAME_DAY_FILE) if each.is_file()]

    def _finished(self) -> Snapshot | None:
        path, files = self._path, self._files()
        if not self._is_new([(each, each.stat().st_mtime_ns, each.stat().st_size) for each in files]):
            return None
        game_day = read_game_day(files[-1]) if files else None
        results = read_results(files[0] if files else path) if len(files) > 1 or not game_day else None
        return Snapshot.of(str(path), results, game_day)

    def _is_new(self, versions: object) -> bool:
        is_new, self._versions = versions != self._versions, versions
        return is_new


class _Draft:
    """The results so far of a command that is under way."""

    def __init__(self, inode: int) -> None:
        self.inode, self.offset = inode, 0
        self._trials: dict[str, TrialResult] = {}
        self._findings: dict[str, Finding] = {}
        self._stages: tuple[StageResult, ...] = ()
        self._stage = ""
        self._planned = self._done = 0

    def read(self, content: bytes) -> None:
        content = content[: content.rfind(b"\n") + 1]
        self.offset += len(content)
        for line in content.splitlines():
            try:
                entry = Entry.model_validate(parse(line))
            except ValidationError:
                continue
            if entry.stage:
                # A budget may have left trials of the last stage untried.
                self._stage, self._planned = entry.stage, self._done or self._planned
            if entry.trial:
                self._done += entry.trial.id not in self._trials
                self._trials[entry.trial.id] = entry.trial
            if entry.finding:
                self._findings[entry.finding.cause] = entry.finding
            self._planned += entry.planned or 0
            self._done += entry.skipped or 0
            self._stages = entry.stages or self._stages

    def snapshot(self, name: str, *, is_running: bool) -> Snapshot:
        trials = tuple(self._trials.values())
        kind: Kind = "gameday" if self._stages else "hunt" if self._stage else "run"
        results = conclude(
            Results(
                seed=0,
                time=timestamp(),
                seconds=0,
                findings=tuple(each for each in self._findings.values() if each.trials[0] in self._trials),
                tool_calls=0 if self._stages else None,
                trials=trials,
            )
        )
        if kind == "hunt":
            # A hunt's failure is a finding only once it has happened again.
            results = results.model_copy(
                update={"findings": tuple(e for e in results.findings if e.confirmed)}
            )
        return Snapshot(
            kind, name, results, Histories(results), self._progress(is_running), stages=self._stages
        )

    def _progress(self, is_running: bool) -> Progress:
        if not is_running:
            return Progress(
                "stopped", "It was killed before it had finished. This is as far as it got. Run it again."
            )
        if self._stages:
            share = sum(each.seconds for each in self._stages) / sum(
                each.planned_seconds for each in self._stages
            )
            return Progress(
                "running", "The game day is under way. Its conversations are judged at the end.", share
            )
        if not self._planned:
            return Progress("running", "Starting the agent…")
        planned = max(self._planned, self._done)
        text = f"{self._stage or 'Trials'}: {self._done:,} of {planned:,} planned trials are done."
        return Progress("running", text, self._done / planned)
