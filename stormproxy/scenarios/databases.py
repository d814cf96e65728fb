"""Queries that can only read."""

import json
import os
import re
import sqlite3
import time
from contextlib import closing
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from typing import Any

from stormproxy.scenarios.variables import CannotRun, Variables
from stormproxy.suites.descriptors import Database

_READS = re.compile(r"(?:\s|\(|--[^\n]*\n|/\*.*?\*/)*(?:select|with|values)\b", re.IGNORECASE | re.DOTALL)
_MOST_ROWS = 100_000


class QueryFailed(Exception):
    pass


def query(
    database: Database, statement: str, variables: Variables, folder: Path, seconds: float
) -> list[dict[str, Any]]:
    dsn = database.dsn or os.environ.get(database.dsn_env or "")
    if not dsn:
        raise CannotRun(f"the database '{database.name}' has no address; set {database.dsn_env or 'its dsn'}")
    if not _READS.match(statement):
        raise CannotRun("a db step can only read; use SELECT")
    if database.type == "sqlite":
        rows = _sqlite(folder / re.sub("^sqlite:///?", "", dsn), *variables.sql(statement, "?"), seconds)
    elif database.type in ("postgres", "postgresql"):
        rows = _postgres(dsn, *variables.sql(statement, "%s"), seconds)
    else:
        raise CannotRun(f"a {database.type} database is not supported; use sqlite or postgres")
    plain: list[dict[str, Any]] = json.loads(
        json.dumps(rows, default=lambda each: float(each) if isinstance(each, Decimal) else str(each))
    )
    return plain


def _sqlite(path: Path, statement: str, values: list[Any], seconds: float) -> list[dict[str, Any]]:
    if not path.is_file():
        raise CannotRun(f"there is no database {path}")
    try:
        with closing(
            sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=seconds)
        ) as connection:
            deadline = time.monotonic() + seconds
            connection.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
            connection.row_factory = sqlite3.Row
            return [dict(row) for row in connection.execute(statement, values).fetchmany(_MOST_ROWS)]
    except sqlite3.Error as error:
        raise QueryFailed(str(error)) from None


def _postgres(dsn: str, statement: str, values: list[Any], seconds: float) -> list[dict[str, Any]]:
    try:
        psycopg = import_module("psycopg")
    except ImportError:
        raise CannotRun("PostgreSQL needs an extra: pip install 'stormproxy[postgres]'") from None
    limits = f"-c statement_timeout={seconds * 1000:.0f} -c default_transaction_read_only=on"
    try:
        connection = psycopg.connect(
            dsn, connect_timeout=10, options=limits, row_factory=psycopg.rows.dict_row
        )
    except psycopg.Error as error:
        # The error's own message is left out, because it can repeat the address with its password.
        raise CannotRun(
            f"cannot connect to PostgreSQL ({type(error).__name__}); check that it runs, and its address"
        ) from None
    try:
        with closing(connection):
            # The statement is prepared, so that a second one cannot follow and end the read-only transaction.
            return list(connection.execute(statement, values, prepare=True).fetchmany(_MOST_ROWS))
    except psycopg.Error as error:
        raise QueryFailed(str(error).partition("\n")[0]) from None
