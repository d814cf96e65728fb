"""Finds the table in which a resource is kept, and writes the steps that query it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stormproxy.authoring.names import key_of
from stormproxy.history.words import stem, words_in
from stormproxy.scenarios.databases import QueryFailed, query
from stormproxy.scenarios.variables import CannotRun, Variables, names_in
from stormproxy.suites.descriptors import Database
from stormproxy.wire.json_values import Object

_COLUMNS = {
    "sqlite": "SELECT t.name AS t, c.name AS c, c.type AS kind FROM sqlite_master t, pragma_table_info(t.name) c "
    "WHERE t.type = 'table'",
    "postgres": "SELECT table_name AS t, column_name AS c, data_type AS kind FROM information_schema.columns "
    "WHERE table_schema = current_schema()",
}
_RESERVED = (
    "order",
    "user",
    "group",
    "table",
    "from",
    "to",
    "end",
    "limit",
    "index",
    "default",
    "check",
    "desc",
)
_NAMES_A_TABLE = re.compile(r"\bfrom\s+\"?(\w+)", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    database: str
    """Empty if the descriptor has no other."""
    name: str
    columns: dict[str, str]
    """The type of each. It is empty if the database could not be read."""
    resource: str
    is_read: bool

    def column_for(self, name: str, example: Any = None) -> str | None:
        """The column that holds a field. An id such as R17 is not looked for in a column of numbers."""
        key = key_of(name, self.resource)
        for column, kind in self.columns.items():
            is_unlike = "int" in kind.lower() and isinstance(example, str) and not example.isdecimal()
            if key_of(column, self.resource) == key and not is_unlike:
                return column
        return None

    def count_step(self, name: str, where: Object, *, since: str = "") -> Object:
        """Counts the rows or, with the variable that holds an earlier count, those that were added since."""
        counted = f"count(*) - {{{{ {since} }}}} AS added" if since else "count(*) AS total"
        return self._step(name, counted, where)

    def row_step(self, name: str, where: Object, values: Object | None) -> Object:
        """Expects one row that has these values, or with None no row."""
        expect: Object = {"rows": 0} if values is None else {"rows": 1} | ({"row": values} if values else {})
        return self._step(name, ", ".join(map(_quoted, values or where)), where) | {"expect": expect}

    def _step(self, name: str, selected: str, where: Object) -> Object:
        tests = " AND ".join(f"{_quoted(column)} = {_literal(value)}" for column, value in where.items())
        sql = f"SELECT {selected} FROM {_quoted(self.name)}{' WHERE ' * bool(tests)}{tests}"
        return (
            {"id": name, "transport": "db"}
            | ({"service": self.database} if self.database else {})
            | {"sql": sql}
        )


def tables_of(
    resource: str, databases: Sequence[Database], folder: Path, statements: Sequence[str]
) -> Iterator[Table]:
    """The likeliest first. If a database cannot be read, its `tables` and the project's own queries stand in."""
    for database in databases:
        if not (
            statement := next((sql for kind, sql in _COLUMNS.items() if database.type.startswith(kind)), None)
        ):
            continue
        found, is_read = defaultdict[str, dict[str, str]](dict), True
        try:
            for row in query(database, statement, Variables({}), folder, 10):
                found[row["t"]][row["c"]] = row["kind"]
        except (CannotRun, QueryFailed):
            is_read = False
            found.update({name: {} for name in database.tables if isinstance(name, str)})
            for sql in statements:
                for name in _NAMES_A_TABLE.findall(sql)[:1]:
                    found[name] |= dict.fromkeys(re.findall(r"(\w+)\s*=", sql), "")
        ranked = sorted(found, key=lambda name: (stem("".join(words_in(name)[-1:])) != resource, len(name)))
        for name in (name for name in ranked if resource in map(stem, words_in(name))):
            yield Table(database.name if databases[1:] else "", name, found[name], resource, is_read)


def _quoted(name: str) -> str:
    is_plain = re.fullmatch(r"[a-z_][a-z\d_]*", name) and name not in _RESERVED
    return name if is_plain else '"{}"'.format(name.replace('"', '""'))


def _literal(value: Any) -> str:
    is_bare = not isinstance(value, str) or (names_in(value) and re.fullmatch(r"\{\{[^{}]*\}\}", value))
    return str(value) if is_bare else "'{}'".format(value.replace("'", "''"))
