"""Writes a run's results and reports to files."""

import itertools
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from stormproxy.core.errors import UserError, reason
from stormproxy.reports.game_days import game_day_markdown
from stormproxy.reports.junit import junit
from stormproxy.reports.markdown import markdown
from stormproxy.results.format import Results
from stormproxy.results.game_days import GameDayResults
from stormproxy.suites.suite import Output
from stormproxy.viewer.report import html
from stormproxy.wire.json_values import serialise

type Copies = Mapping[str, Path | None]
"""For each report format, an extra path to write that report to."""

_FORMS: dict[str, tuple[str, Callable[[Results], bytes]]] = {
    "json": ("results.json", Results.as_bytes),
    "junit": ("junit.xml", junit),
    "markdown": ("report.md", markdown),
    # This comes last, because it takes longest and reads the sessions again.
    "html": ("report.html", html),
}


def prepare_outputs(out: Path | None, *files: Path | None) -> Path:
    """Returns the run's folder. Every output path is checked now, so that a long run is not wasted."""
    if out is None:
        stem = f"stormproxy-runs/{time.strftime('%Y%m%d-%H%M%S')}"
        names = (Path(stem if attempt == 1 else f"{stem}-{attempt}") for attempt in itertools.count(1))
        out = next(name for name in names if not name.exists())
    for path in (out / "results.json", *filter(None, files)):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                path.touch()
                path.unlink()
            elif path.is_dir() or not os.access(path, os.W_OK):
                raise PermissionError("it is a folder" if path.is_dir() else "permission denied")
        except OSError as error:
            raise _unwritable(path, error) from None
    return out


def copy_asked_for(output: Output | None) -> Copies:
    if output is None or output.format not in _FORMS:
        return {}
    name = output.filename_template.replace("{date}", time.strftime("%Y%m%d")).replace(
        "{time}", time.strftime("%H%M%S")
    )
    return {output.format: output.path / f"{name}.{output.format}"}


def write_reports(results: Results, out: Path | None, *copies: Copies) -> None:
    for form, (name, render) in _FORMS.items():
        if paths := list(filter(None, [out and out / name, *(each.get(form) for each in copies)])):
            content = render(results)
            for path in paths:
                write_output(path, content)


def write_game_day(results: GameDayResults, audit: Results | None, out: Path, copy: Path | None) -> None:
    for path in filter(None, (out / "gameday.json", copy)):
        write_output(path, serialise(results.model_dump(mode="json"), indent=2) + b"\n")
    write_output(out / "gameday.md", game_day_markdown(results))
    for name, render in _FORMS.values():
        if render is html:
            write_output(out / name, html(audit, results))
        elif audit:
            write_output(out / name, render(audit))


def write_output(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise _unwritable(path, error) from None


def _unwritable(path: Path, error: OSError) -> UserError:
    return UserError(f"cannot write {path}: {reason(error)}. Choose a place that you can write to.")
