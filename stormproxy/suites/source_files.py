"""Reads the agent's Python source as syntax trees."""

import ast
import itertools
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

type Definition = ast.FunctionDef | ast.AsyncFunctionDef

_MOST_FILES = 5000
_NOT_SOURCE = ("node_modules", "site-packages", "__pycache__", "build", "dist")


def python_files(folder: Path) -> Iterator[Path]:
    """The project's own files, without those of its virtual environments."""

    def walk() -> Iterator[Path]:
        for parent, folders, files in os.walk(folder):
            is_environment = "pyvenv.cfg" in files
            folders[:] = sorted(
                each
                for each in folders
                if not (is_environment or each.startswith(".") or each in _NOT_SOURCE)
            )
            yield from (Path(parent, name) for name in sorted(files) if name.endswith(".py"))

    return itertools.islice(walk(), _MOST_FILES)


def parse_file(file: Path) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None


def definitions_in(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, Definition]]:
    """Every function, by its name with those of the classes and functions around it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield prefix + child.name, child
        is_scope = isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        if not isinstance(child, ast.expr):
            yield from definitions_in(child, f"{prefix}{getattr(child, 'name', '')}." if is_scope else prefix)


def is_generator(node: ast.AST) -> bool:
    own = (
        child
        for child in ast.iter_child_nodes(node)
        if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
    )
    return any(isinstance(child, ast.Yield | ast.YieldFrom) or is_generator(child) for child in own)
