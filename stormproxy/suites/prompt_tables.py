"""Finds the prompts in a CSV file, as spreadsheets save it and as people type it."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 30
_PROMPT_NAMES = ("prompt", "prompts", "golden prompt", "golden prompts", "user prompt", "prompt text")
_OTHER_NAMES = ("question", "questions", "input", "user input", "query", "message", "user message", "text")
_QUOTED_CELL = re.compile(r' *"((?:[^"]|"")*+)"[ \t]*(?:\n|\Z)')
_SENTENCE_END = re.compile(r"""[.?!\u3002\uff1f\uff01]["')\s,;]*$""")
_CELL_BREAK = re.compile(r"[\t|]|[,;](?! )")
_QUOTE_IT = 'Put the whole prompt in double quotes, and write a quote inside it as "".'


class BadLine(Exception):
    """A line of a prompts file cannot be read, or could be read in two ways."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


@dataclass(frozen=True)
class _Header:
    line: int
    separator: str
    names: list[str]

    @property
    def says_prompt(self) -> bool:
        return "prompt" in map(plain_name, self.names)

    @property
    def filled(self) -> int:
        return sum(bool(name.strip()) for name in self.names)


def plain_name(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.lower()))


def prompt_fields(names: Sequence[str]) -> list[int]:
    """The positions of the columns or keys whose names say that they hold the prompt."""
    plain = [plain_name(name) for name in names]
    for wanted in (("prompt",), _PROMPT_NAMES, _OTHER_NAMES):
        if found := [at for at, name in enumerate(plain) if name in wanted]:
            return found
    return []


def read_table(lines: list[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number and its cells by column name. The prompt is under `prompt`."""
    header = _find_header(lines)
    if header is None:
        _check_is_plain_list(lines)
        return _read_one_column(lines, 0)
    if len(header.names) == 1:
        _check_has_one_column(lines, header)
        return _read_one_column(lines, header.line)
    return _read_columns(lines, header)


def _is_blank(line: str) -> bool:
    return not line.strip().strip(_SEPARATORS + '" ')


def _as_header(number: int, line: str) -> _Header | None:
    splits = [
        _Header(number, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
        for separator in _SEPARATORS
        if len(line) < csv.field_size_limit()
    ]
    # A short prompt such as "Question?" is not a column's name.
    named = [each for each in splits if prompt_fields([name for name in each.names if "?" not in name])]
    return max(named, key=lambda header: len(header.names), default=None)


def _find_header(lines: list[str]) -> _Header | None:
    filled = ((number, line) for number, line in enumerate(lines, 1) if not _is_blank(line))
    found, has_sentences = None, False
    for number, line in itertools.islice(filled, _MOST_TITLE_LINES):
        is_sentence = _SENTENCE_END.search(line) is not None
        if found and is_sentence:
            break
        has_sentences |= is_sentence
        if line.startswith("# ") or (header := _as_header(number, line)) is None:
            continue
        if found is None:
            # After a sentence, a word such as "question" is more likely data than a column's name.
            found = header if header.says_prompt or not has_sentences else None
        elif _is_title(found, header):
            found = header
    return found


def _is_title(first: _Header, later: _Header) -> bool:
    """Whether the first row is only a title, such as "Prompts", above the real header."""
    if first.says_prompt:
        return later.says_prompt and first.filled < later.filled
    return later.says_prompt or first.filled == 1 < later.filled


def _check_has_one_column(lines: list[str], header: _Header) -> None:
    rows = [line for line in lines[header.line :] if not _is_blank(line)]
    if len(rows) > 1 and all('"' not in row and _CELL_BREAK.search(row.strip()) for row in rows):
        raise BadLine(
            header.line,
            "the header names one column, but every row seems to have several. "
            "Name each column, or put each prompt in double quotes.",
        )


def _check_is_plain_list(lines: list[str]) -> None:
    """A file needs no header if it starts with a sentence and nothing suggests a second column."""
    rows = [(number, row["prompt"]) for number, row in _read_one_column(lines, 0)]
    unquoted = [(number, text) for number, text in rows if not lines[number - 1].lstrip().startswith('"')]
    doubtful = [number for number, text in unquoted if _CELL_BREAK.search(text)]
    if len(unquoted) == len(rows) > 1 and all(re.search("[,;]", text) for _, text in rows):
        doubtful.append(rows[0][0])
    if rows and not _SENTENCE_END.search(rows[0][1]):
        doubtful.append(rows[0][0])
    if doubtful:
        raise BadLine(
            min(doubtful),
            "no column is named 'prompt', so it is not clear which text to send. "
            "Write 'prompt' above the prompts, in a header row.",
        )


def _read_one_column(lines: list[str], skipped: int) -> Iterator[tuple[int, dict[str, str]]]:
    """With a single column, a comma outside quotes is part of the prompt."""
    text, at, number = "".join(lines[skipped:]), 0, skipped + 1
    while at < len(text):
        line = lines[number - 1]
        if quoted := _QUOTED_CELL.match(text, at):
            line, prompt = quoted[0], quoted[1].replace('""', '"')
        elif _is_blank(line):
            prompt = ""
        elif re.match(r' *"(?:[^"]|"")*+"(?:\t|[,;](?! [^"]))', line):
            raise BadLine(
                number, "this row has several cells. Name each column in a header, one as 'prompt'."
            )
        elif line.lstrip().startswith('"') and line.count('"') % 2:
            raise BadLine(number, f"a quote is not closed. {_QUOTE_IT}")
        else:
            prompt = line
        if prompt.strip() and not (skipped and line.strip() == lines[skipped - 1].strip()):
            yield number, {"prompt": prompt.strip()}
        at, number = at + len(line), number + line.count("\n")


def _read_columns(lines: list[str], header: _Header) -> Iterator[tuple[int, dict[str, str]]]:
    names = [name.strip() for name in header.names]
    column, *others = prompt_fields(names)
    if others:
        both = f"'{names[column]}' and '{names[others[0]]}'"
        raise BadLine(header.line, f"the columns {both} could both be the prompt. Name only one 'prompt'.")
    width = max(at for at, name in enumerate(names) if name) + 1
    spaced = f"{header.separator} "
    for number, source, cells in _rows(lines, header):
        if not any(cells) or cells == names:
            continue
        prompt = cells[column] if column < len(cells) else ""
        if not prompt:
            raise BadLine(number, f"the '{names[column]}' cell is empty. Fill it in, or delete the row.")
        # In "Hello, where is it?" the space after the comma shows that the sentence goes on.
        goes_on = (
            prompt + spaced in source
            and spaced not in lines[header.line - 1]
            and not _SENTENCE_END.search(prompt)
            and any(cells[column + 1 :])
        )
        if goes_on or any(cells[width:]):
            raise BadLine(
                number,
                f"a {header.separator!r} in this row may be part of the text or start a new cell. {_QUOTE_IT}",
            )
        yield number, dict(zip(names, cells, strict=False)) | {"prompt": prompt}


def _rows(lines: list[str], header: _Header) -> Iterator[tuple[int, str, list[str]]]:
    """Each row below the header: its first line's number, its text in the file, and its cells."""
    reader = csv.reader(lines[header.line :], delimiter=header.separator, skipinitialspace=True, strict=True)
    start = header.line
    try:
        for cells in reader:
            end = header.line + reader.line_num
            yield start + 1, "".join(lines[start:end]), [cell.strip() for cell in cells]
            start = end
    except csv.Error as error:
        if "field limit" in str(error):
            limit = f"{csv.field_size_limit():,} characters"
            raise BadLine(start + 1, f"a cell is longer than {limit}. Use a .jsonl file for it.") from None
        raise BadLine(start + 1, f"a quote is not closed, or text follows it. {_QUOTE_IT}") from None
