"""Finds the top-level folders, such as `profiles`, that ship inside the wheel."""

from pathlib import Path


def bundled(folder: str) -> Path:
    package = Path(__file__).parents[1]
    installed = package / "_bundled" / folder
    return installed if installed.is_dir() else package.parent / folder
