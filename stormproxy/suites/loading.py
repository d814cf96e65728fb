"""Finds and reads a suite."""

from pathlib import Path

from stormproxy.documents import Document
from stormproxy.errors import UserError
from stormproxy.suites.suite import Suite

_USUAL_NAMES = ("stormproxy.yaml", "stormproxy.yml")


def find_suite(named: Path | None) -> Path:
    candidates = [Path(name) for name in _USUAL_NAMES]
    if named is not None:
        if not named.is_dir():
            return named
        candidates = [named / candidate for candidate in candidates]
    for path in candidates:
        if path.exists():
            return path
    raise UserError(f"there is no {candidates[0]}. Name a suite with -c.")


def read_suite(document: Document) -> Suite:
    return document.read(Suite)
