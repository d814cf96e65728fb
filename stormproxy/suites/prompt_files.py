"""Golden prompts that are kept in a .txt, .csv or .jsonl file."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError, ValidationInfo

from stormproxy.config.documents import explain, fold, folder_of, notes_of, trail_of
from stormproxy.config.yaml_files import RepeatedKey, parse_json
from stormproxy.core.errors import reason
from stormproxy.suites.prompt_tables import BadLine, plain_name, prompt_fields, read_table

type _Rows = Iterator[tuple[int, dict[str, Any]]]

_SIZE_LIMIT = 16 << 20
_UNREADABLE_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers", ".docx", ".json", ".yaml", ".yml", ".md")
_EXPECTATION = re.compile(r"expect|answer|assert|invariant|contains")


def _read_lines(lines: list[str]) -> _Rows:
    filled = [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]
    has_header = bool(filled) and plain_name(filled[0][1]) in ("prompt", "prompts", "golden prompts")
    for number, line in filled[has_header:]:
        if re.match(r"#+(\s|$)|```\w*$", line):
            raise BadLine(
                number,
                "this line looks like a comment or Markdown, but every line of a .txt file is a prompt. "
                "Delete it or, if it is a prompt, write it in the suite in quotes.",
            )
        yield number, {"prompt": line}


def _read_json_lines(lines: list[str]) -> _Rows:
    form = 'Write one value on each line, such as {"prompt": "Where is my order?"}.'
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            value = parse_json(line)
        except RepeatedKey as error:
            raise BadLine(number, f"{error}. Remove one.") from None
        except json.JSONDecodeError as error:
            raise BadLine(number, f"not a whole JSON value ({error.msg}). {form}") from None
        except (RecursionError, ValueError):
            raise BadLine(number, "a value is nested too deeply or is too large. Simplify it.") from None
        if value is None or isinstance(value, list):
            raise BadLine(number, f"this line is neither text nor an object. {form}")
        row = value if isinstance(value, dict) else {"prompt": value}
        keys = [list(row)[at] for at in prompt_fields(list(row))]
        if len(keys) > 1:
            raise BadLine(
                number, f"'{keys[0]}' and '{keys[1]}' could both be the prompt. Name only one 'prompt'."
            )
        if not keys:
            raise BadLine(number, f"there is no key 'prompt'. {form}")
        yield number, {fold(key): item for key, item in row.items()} | {"prompt": row[keys[0]]}


_READERS = {
    ".txt": _read_lines,
    ".csv": read_table,
    ".tsv": read_table,
    ".jsonl": _read_json_lines,
    ".ndjson": _read_json_lines,
}


def file_named_by(text: str, info: ValidationInfo, *, is_listed: bool) -> Path | None:
    """The prompts file that this text names, or None if it is a prompt such as "Summarise my notes.txt"."""
    name = text.strip()
    suffix, words = Path(name).suffix.lower(), name.split()
    if "://" in name or not (suffix in _READERS or suffix in _UNREADABLE_SUFFIXES):
        return None
    path = folder_of(info) / (Path(name).expanduser() if name.startswith("~/") else name)
    if is_listed and suffix not in _READERS:
        # An agent that works on documents may be given a file's name as its prompt, so this is no error.
        if len(words) == 1 and len(name) < 200 and path.is_file():
            notes_of(info).append(
                f"golden_prompts: '{name}' is sent as a prompt, since only .txt, .csv and .jsonl files are read. "
                "If you mean that, write it as `- prompt: NAME`"
            )
        return None
    looks_like_a_path = len(words) <= (1 if is_listed else 2) or re.match(r"[\w.~-]+/", name)
    with suppress(OSError):  # A long prompt is too long to be a file's name.
        if looks_like_a_path or path.is_file():
            return path
    if not is_listed:
        note = f"golden_prompts: there is no file '{name}', so this text is sent as the prompt"
        notes_of(info).append(note)
    return None


def read_prompts[T: BaseModel](path: Path, model: type[T], info: ValidationInfo) -> list[T]:
    """Raises ValueError, so that a problem is reported at the line of the suite that names the file."""
    if (read := _READERS.get(path.suffix.lower())) is None:
        raise ValueError(
            f"{path}: prompts are read from .txt, .csv or .jsonl files. Save it as one of those."
        )
    prompts, unchecked = [], set()
    try:
        for number, row in read(_lines_of(path)):
            # Only JSON can hold invariants. Other columns and keys are the user's own.
            keys = ("prompt", "invariants") if read is _read_json_lines else ("prompt",)
            unchecked |= {key for key in row if key not in keys and _EXPECTATION.search(key.lower())}
            try:
                given = {key: row[key] for key in keys if key in row}
                prompts.append(model.model_validate(given, context=info.context))
            except ValidationError as error:
                place, message = explain(error)[0]
                raise BadLine(number, trail_of(place) + message) from None
    except BadLine as error:
        raise ValueError(f"{path}:{error.line}: {error}") from None
    if not prompts:
        raise ValueError(f"{path}:1: the file holds no prompt. Add one.")
    notes_of(info).extend(
        f"{path}: '{key}' is not checked; write checks under `invariants`, in the suite or in a .jsonl file"
        for key in sorted(unchecked)
    )
    return prompts


def _lines_of(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            content = file.read(_SIZE_LIMIT + 1)
    except OSError as error:
        raise ValueError(
            f"{path}: cannot read it: {reason(error)}. Check the path, which is relative to the suite. "
            "To send this text as a prompt, write it as `- prompt: TEXT`."
        ) from None
    if len(content) > _SIZE_LIMIT:
        raise ValueError(f"{path}: the file is larger than {_SIZE_LIMIT >> 20} MiB. Split it.")
    try:
        lines = io.StringIO(content.decode("utf-8-sig"), newline=None).readlines()
    except UnicodeDecodeError as error:
        raise BadLine(content.count(b"\n", 0, error.start) + 1, "not UTF-8 text. Save it as UTF-8.") from None
    for number in (number for number, line in enumerate(lines, 1) if "\0" in line):
        raise BadLine(number, "this line holds a NUL character. Remove it, and save the file as UTF-8.")
    if lines and lines[0].startswith("```"):
        raise BadLine(1, "the file starts with a Markdown code fence. Delete the lines with ```.")
    return lines
