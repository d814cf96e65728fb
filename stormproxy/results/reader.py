"""Reads the results that a run has saved."""

from pathlib import Path

from pydantic import ValidationError

from stormproxy.core.errors import UserError, reason
from stormproxy.results.format import RESULTS_VERSION, Results, TrialResult
from stormproxy.results.game_days import GameDayResults
from stormproxy.session.reader import is_session
from stormproxy.wire.json_values import dig, parse


def read_results(path: Path) -> Results:
    path = path / "results.json" if path.is_dir() else path
    try:
        data = parse(path.read_bytes())
    except OSError as error:
        raise UserError(f"{path}: cannot read it: {reason(error)}. Check the path.") from None
    if data is None and is_session(path):
        raise UserError(
            f"{path} is a session, which has no results yet. "
            f"Judge it with `stormproxy audit {path}`, or look at it with `stormproxy ui {path}`."
        )
    if dig(data, "format") != "stormproxy-results":
        raise UserError(
            f"{path}: not stormproxy's results. Name a results.json, or a file written by --json."
        )
    if isinstance(data.get("version"), int) and data["version"] > RESULTS_VERSION:
        raise UserError(f"{path}: these results are from a newer stormproxy. Upgrade it.")
    try:
        results = Results.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(
            f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}. Restore the file."
        ) from None
    return results.model_copy(update={"trials": tuple(_relocated(trial, path) for trial in results.trials)})


def read_game_day(path: Path) -> GameDayResults | None:
    """None if the file holds anything else."""
    try:
        data = parse(path.read_bytes())
        return GameDayResults.model_validate(data) if dig(data, "format") == "stormproxy-gameday" else None
    except (OSError, ValidationError):
        raise UserError(f"{path}: cannot read the game day's results. Restore the file.") from None


def _relocated(trial: TrialResult, results: Path) -> TrialResult:
    """A run's folder may have been moved, or fetched from another machine."""
    beside = results.absolute().parent / "sessions" / Path(trial.session).name
    moved = trial.session and not Path(trial.session).exists() and beside.exists()
    return trial.model_copy(update={"session": str(beside)}) if moved else trial
