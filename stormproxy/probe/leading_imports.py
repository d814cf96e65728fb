"""Reads which libraries a program imports before any code of the user's has an effect."""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from types import CodeType

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def is_installed(path: str) -> bool:
    return path.startswith(_STANDARD_LIBRARY) or "/site-packages/" in path or "/dist-packages/" in path


class _OwnCode(Exception):
    """The next statement may change what later imports do, as `load_dotenv()` would."""


def of_script(file: str) -> Iterator[CodeType]:
    """Each import statement, compiled. The caller runs one before it asks for the next."""
    try:
        yield from _Reader("").file(file)
    except _OwnCode:
        return


def of_module(name: str, *, as_main: bool) -> Iterator[CodeType]:
    """The module's package is taken for the user's own, even if it is installed."""
    try:
        yield from _Reader(name.partition(".")[0]).module(name, ["__main__"] * as_main)
    except _OwnCode:
        return


class _Reader:
    def __init__(self, own_package: str) -> None:
        self._own_package = own_package
        self._seen: set[str] = set()

    def file(self, path: str) -> Iterator[CodeType]:
        if path in self._seen:
            return
        self._seen.add(path)
        try:
            with open(path, "rb") as source:
                body = ast.parse(source.read()).body
        except (OSError, SyntaxError, ValueError):
            raise _OwnCode from None
        functions = {each.name for each in body if isinstance(each, ast.FunctionDef)}
        for statement in body:
            if isinstance(statement, ast.Import):
                for alias in statement.names:
                    yield from self._absolute(alias.name, [], ast.Import([alias]), path)
            elif isinstance(statement, ast.ImportFrom):
                name, members = statement.module or "", [each.name for each in statement.names]
                if statement.level:
                    folder = os.path.normpath(os.path.join(path, *[os.pardir] * statement.level))
                    yield from self._package(folder, name.split(".") if name else [], members)
                else:
                    yield from self._absolute(name, members, statement, path)
            elif not _has_no_effect(statement, functions):
                raise _OwnCode

    def module(self, name: str, members: list[str]) -> Iterator[CodeType]:
        root, *parts = name.split(".")
        places = _places_of(root)
        if len(places) != 1:
            raise _OwnCode
        yield from (
            self._package(places[0], parts, members) if os.path.isdir(places[0]) else self.file(places[0])
        )

    def _absolute(self, name: str, members: list[str], statement: ast.stmt, path: str) -> Iterator[CodeType]:
        root = name.partition(".")[0]
        if root != self._own_package and all(map(is_installed, _places_of(root))):
            yield compile(ast.unparse(statement), path, "exec", dont_inherit=True)
        else:
            yield from self.module(name, members)

    def _package(self, folder: str, parts: list[str], members: list[str]) -> Iterator[CodeType]:
        if os.path.exists(start := os.path.join(folder, "__init__.py")):
            yield from self.file(start)
        for name in parts[:1] or members:
            if os.path.isdir(inner := os.path.join(folder, name)):
                yield from self._package(inner, parts[1:], members if parts else [])
            elif parts or os.path.exists(f"{inner}.py"):
                yield from self.file(f"{inner}.py")


def _places_of(root: str) -> list[str]:
    """A package's folders, or a module's file. A module that is built into Python has none."""
    spec = getattr(sys.modules[root], "__spec__", None) if root in sys.modules else find_spec(root)
    if spec is None:
        raise _OwnCode
    return list(spec.submodule_search_locations or [str(spec.origin)] * spec.has_location)


def _has_no_effect(statement: ast.stmt, functions: set[str]) -> bool:
    """Whether it only names a constant or a plain function, or is there for readers and type checkers."""
    if isinstance(statement, ast.If):
        return ast.unparse(statement.test).endswith("TYPE_CHECKING") and not statement.orelse
    if isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef)):
        return not (statement.decorator_list or _calls(statement.args))
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Constant)
    if not isinstance(statement, (ast.Assign, ast.AnnAssign)):
        return False
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    return _is_literal(statement.value) and all(
        isinstance(each, ast.Name)
        or (isinstance(each, ast.Attribute) and ast.unparse(each.value) in functions)
        for each in targets
    )


def _is_literal(node: ast.expr | None) -> bool:
    try:
        ast.literal_eval(node or "None")
    except (ValueError, TypeError):
        return False
    return True


def _calls(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Call) for each in ast.walk(node))
