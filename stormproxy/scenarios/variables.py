"""Fills `{{ name }}` and `${name}` in a step. A value can never add words to a command or change its SQL."""

import re
import shlex
from collections.abc import Callable, Mapping
from typing import Any

from stormproxy.config.scalars import as_typed

_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}|\$\{(\w+)\}")
_SQL_PIECE = re.compile(rf"'(?:[^']|'')*'|{_VARIABLE.pattern}")


def names_in(text: str) -> set[str]:
    return {found[1] or found[2] for found in _VARIABLE.finditer(text)}


class CannotRun(Exception):
    """A step cannot run because of the set-up and not the service, so the scenario is inconclusive."""


class Variables:
    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = dict(values)

    def fill(self, value: Any, escape: Callable[[str], str] = str) -> Any:
        """Fill the variables in a value. A string that is only a variable takes that variable's type."""
        if isinstance(value, dict):
            return {
                self.text(key) if isinstance(key, str) else key: self.fill(item)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.fill(item) for item in value]
        if not (isinstance(value, str) and _VARIABLE.search(value)):
            return value
        found = _VARIABLE.fullmatch(value)
        return self._value(found) if found else self.text(value, escape)

    def text(self, text: str, escape: Callable[[str], str] = str) -> str:
        return _VARIABLE.sub(lambda found: escape(as_typed(self._value(found))), text)

    def words(self, command: str) -> list[str]:
        tight = _VARIABLE.sub(lambda found: found[0].replace(" ", ""), command)
        return [self.text(word) for word in shlex.split(tight)]

    def sql(self, statement: str, mark: str) -> tuple[str, list[Any]]:
        """Returns the statement with the placeholder `mark` for each variable, and the values to bind."""
        bound: list[Any] = []

        def bind(found: re.Match[str]) -> str:
            if not _VARIABLE.search(found[0]):
                return found[0]
            is_literal = found[0].startswith("'")
            bound.append(self.text(found[0][1:-1].replace("''", "'")) if is_literal else self._value(found))
            return "\0"

        marked = _SQL_PIECE.sub(bind, statement)
        return (marked.replace("%", "%%") if mark == "%s" else marked).replace("\0", mark), bound

    def _value(self, found: re.Match[str]) -> Any:
        name = found[1] or found[2]
        if name in self.values:
            return self.values[name]
        if found[2]:
            return found[0]  # It may be meant for a shell, or a template, at the other end.
        raise CannotRun(
            f"nothing gives {{{{ {name} }}}} a value; capture it, or add it to the suite's `variables`"
        )
