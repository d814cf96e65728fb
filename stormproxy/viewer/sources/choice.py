"""Chooses the source for a path."""

from collections.abc import Callable
from pathlib import Path

from stormproxy.core.errors import UserError
from stormproxy.history.grouping import GroupBy
from stormproxy.session.files import files_in
from stormproxy.session.reader import ends_with_a_verdict, holds_a_trial, is_session
from stormproxy.suites.suite import Suite
from stormproxy.viewer.sources import Source
from stormproxy.viewer.sources.folders import RunFolder, is_run_folder
from stormproxy.viewer.sources.recordings import Recording
from stormproxy.viewer.sources.trial_files import TrialFiles


def source_for(path: Path, suite: Callable[[], Suite], group_by: GroupBy) -> Source:
    """The suite is read only for a recording, whose conversations have yet to be judged."""
    if is_run_folder(path) or (path.is_file() and not is_session(path)):
        return RunFolder(path)
    if path.is_dir() and not any(path.rglob("*.jsonl")):
        raise UserError(f"{path} holds no results and no session. Name a run's folder, or a session file.")
    files = files_in(path)
    if all(holds_a_trial(each) or ends_with_a_verdict(each) for each in files):
        return TrialFiles(path, files)
    return Recording(path, suite(), group_by)
