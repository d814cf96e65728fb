"""Compares a step's result with what the step expects."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from stormproxy.agents.base import has_traceback
from stormproxy.config.json_paths import values_at
from stormproxy.config.scalars import AmbiguousText
from stormproxy.core.text import excerpt
from stormproxy.redaction.secret_names import is_secret_field
from stormproxy.scenarios.variables import CannotRun, Variables
from stormproxy.suites.steps import Expectations
from stormproxy.wire.json_values import as_text, serialise, text_at

MISSING = object()


@dataclass(frozen=True)
class StepResult:
    body: Any
    status: int | None = None
    exit_code: int | None = None
    rows: list[dict[str, Any]] | None = None
    error: str | None = None
    """The error message of an MCP tool that failed."""
    truncated: bool = False


def first_at(path: str, value: Any) -> Any:
    return next(iter(values_at(path, value)), MISSING)


def shortfalls(expect: Expectations, result: StepResult, variables: Variables) -> Iterator[str]:
    if result.truncated and (expect.body or expect.body_excludes or expect.error_excludes is not None):
        raise CannotRun("the reply is too long to be read whole, so it cannot be checked")
    allowed = expect.status_one_of or (() if expect.status is None else (expect.status,))
    if allowed and result.status not in allowed:
        yield f"the status was {result.status}, not {' or '.join(map(str, allowed))}"
    if expect.exit_code is not None and result.exit_code != expect.exit_code:
        yield f"the exit code was {result.exit_code}, not {expect.exit_code}"
    if breakdown := unexpected_breakdown(expect, result):
        yield breakdown
    for key, wanted in variables.fill(expect.body or {}).items():
        found = _field(result.body, key)
        if not (_same(found, wanted) or (wanted is None and found is MISSING and not key.startswith("$"))):
            yield _mismatch(key, found, wanted)
    yield from _in_body(expect, result, variables)
    yield from _in_rows(expect, result, variables)


def unexpected_breakdown(expect: Expectations, result: StepResult) -> str | None:
    """Describes a server error or a crash, which fails a step unless the step says that it expects one."""
    body = expect.body or {}
    if expect.error_contains is not None or "error" in body or body.get("success") is False:
        return None
    if (result.status or 0) >= 500 and expect.status is None and not expect.status_one_of:
        return f"the status was {result.status}"
    if result.exit_code and expect.exit_code is None and has_traceback(text_at(result.body, "stderr")):
        return f"the command crashed, with exit code {result.exit_code}"
    return result.error and f"the tool failed: {excerpt(result.error)}"


def _mismatch(key: str, found: Any, wanted: Any) -> str:
    if is_secret_field(key) and found is not MISSING:
        return f"{key} had another value"
    return f"{key} was {_show(found)}, not {'as expected' if is_secret_field(key) else _show(wanted)}"


def _values_in(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _values_in(item)]
    return [as_text(value)]


def _in_body(expect: Expectations, result: StepResult, variables: Variables) -> Iterator[str]:
    body, content = result.body, result.body if result.rows is None else result.rows
    said = "\n".join(_values_in(content))

    def holds(part: Any) -> bool:
        return part in said if isinstance(part, str) else _includes(body, part)

    if expect.body_contains is not None and not holds(wanted := variables.fill(expect.body_contains)):
        yield f"the body lacked {_show(wanted)}"
    if expect.body_excludes and holds(unwanted := variables.fill(expect.body_excludes)):
        yield f"the body held {_show(unwanted)}"
    for item in expect.array_contains:
        if not _includes(first_at(item.path, body), [wanted := variables.fill(item.match)]):
            yield f"no item of {item.path} held {_show(wanted)}"
    text = "\n".join([as_text(body), said])
    if expect.error_contains is not None and variables.text(expect.error_contains) not in text:
        yield f"the reply did not say '{expect.error_contains}'"
    if expect.error_excludes is not None and variables.text(expect.error_excludes) in text:
        yield f"the reply said '{expect.error_excludes}'"
    if expect.contains is not None and variables.text(expect.contains).casefold() not in said.casefold():
        yield f"the reply did not contain '{expect.contains}'"
    if expect.not_empty and (not content or content in ({"raw": ""}, {"answer": ""})):
        yield "the reply was empty"


def _in_rows(expect: Expectations, result: StepResult, variables: Variables) -> Iterator[str]:
    rows = result.rows or []
    # A query such as `SELECT count(*) AS rows` returns one row, so the value in that row is taken as the count.
    count = rows[0]["rows"] if len(rows) == 1 and type(rows[0].get("rows")) is int else len(rows)
    bounds = (
        ("", expect.rows, expect.rows),
        ("at least ", expect.rows_gte, None),
        ("at most ", None, expect.rows_lte),
    )
    for words, least, most in bounds:
        if (least is not None and count < least) or (most is not None and count > most):
            yield f"the count of rows was {count}, not {words}{most if least is None else least}"
    for column, wanted in variables.fill(expect.row or {}).items():
        # Plain equality is accepted too, because SQLite stores true and false as 1 and 0.
        if (found := rows[0].get(column, MISSING) if rows else MISSING) != wanted and not _same(
            found, wanted
        ):
            yield _mismatch(column, found, wanted)


def _field(body: Any, key: str) -> Any:
    if key.startswith("$"):
        return first_at(key, body)
    if isinstance(body, dict) and key in body:
        return body[key]
    head, dot, rest = key.partition(".")
    return _field(body[head], rest) if dot and isinstance(body, dict) and head in body else MISSING


def _same(found: Any, wanted: Any) -> bool:
    if isinstance(wanted, AmbiguousText):
        return bool(wanted == found)
    return bool(found == wanted) and isinstance(found, bool) == isinstance(wanted, bool)


def _includes(found: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return isinstance(found, dict) and all(
            key in found and _includes(found[key], item) for key, item in wanted.items()
        )
    if not isinstance(wanted, list):
        return _same(found, wanted)
    if not isinstance(found, list):
        return False
    return not wanted or any(
        _includes(item, wanted[0]) and _includes(found[:at] + found[at + 1 :], wanted[1:])
        for at, item in enumerate(found)
    )


def _show(value: Any) -> str:
    return "missing" if value is MISSING else excerpt(serialise(value).decode(), 100)
