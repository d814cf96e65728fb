"""Finds secrets in a CSV or Markdown table, under a heading such as `password`. The table may be text inside JSON."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from stormproxy.redaction.named_values import HintFor, Named, is_secret_value

_LONGEST_HEADER = 400
_REST_OF_LINE = re.compile(r"(?:[^\n\\]++|\\++[^n\n])*+(\n|\\{1,8}+n)")
_DELIMITER = re.compile(r"[,;|\t]|\\+t")
_HEADER = re.compile(r"""[\w\s.#*`"\\,;|\ufeff-]++""")
_HEADING = re.compile(r"[^\W\d][\w .-]{0,40}|#?")
_RULER = re.compile(r"[ |:]*-[ |:-]*")


def secrets_in_columns(text: str, places: Iterable[int], hint_for: HintFor) -> Iterator[Named]:
    """`places` are the positions, in order, of words that may be such a heading."""
    done = 0
    for at in places:
        if at < done:
            continue
        if not (rest := _REST_OF_LINE.match(text, at, at + _LONGEST_HEADER)):
            done = at + _LONGEST_HEADER // 2
            continue
        (end, done), line_break = rest.span(1), rest[1]
        # The backslashes of the line break show how deep in JSON strings the table is.
        escapes = len(line_break) - 1
        start = _line_start(text, at, line_break, escapes)
        is_plain = _HEADER.fullmatch(text, start, end)
        if is_plain and (delimiter := _DELIMITER.search(text, start, end)):
            for cells, found in _table(text, start, _cell_pattern(delimiter[0], escapes), hint_for):
                done = max(done, cells[-1].end())
                yield from found


def _line_start(text: str, at: int, line_break: str, escapes: int) -> int:
    """A line begins after a line break, or with the JSON string that holds it."""
    floor = max(at - _LONGEST_HEADER, 0)
    if (previous := text.rfind(line_break, floor, at)) >= 0:
        floor = previous + len(line_break)
    if not escapes or text.find('"', floor, at) < 0:
        return floor
    opening_quotes = re.finditer(rf'(?<!\\)\\{{{escapes - 1}}}"', text[floor:at])
    return floor + max((found.end() for found in opening_quotes), default=0)


@lru_cache(64)
def _cell_pattern(delimiter: str, escapes: int) -> re.Pattern[str]:
    quote = rf'\\{{{max(2 * escapes - 1, 0)}}}"'
    line_break = rf"(?:\\{{{escapes}}}r)?\\{{{escapes}}}n" if escapes else r"\r?\n"
    character = r'(?:[^"\\\r\n]|\\++[u/])'
    return re.compile(
        rf" *+(?:{quote}(?P<quoted>{character}*+){quote}|(?P<bare>(?:(?!{re.escape(delimiter)}){character})*+))"
        rf"(?:(?P<delimiter>{re.escape(delimiter)})|(?P<break>{line_break}))?"
    )


def _rows(text: str, at: int, cell: re.Pattern[str]) -> Iterator[list[re.Match[str]]]:
    cells = []
    while found := cell.match(text, at):
        cells.append(found)
        at = found.end()
        if not found["delimiter"]:
            yield cells
            if not found["break"]:
                return
            cells = []


def _span(cell: re.Match[str]) -> tuple[int, int]:
    group = "quoted" if cell["bare"] is None else "bare"
    value = cell[group].strip(" `")
    start = cell.start(group) + cell[group].find(value)
    return start, start + len(value)


def _table(
    text: str, start: int, cell: re.Pattern[str], hint_for: HintFor
) -> Iterator[tuple[list[re.Match[str]], list[Named]]]:
    """Each row's cells and secrets, if the line that starts here is a header."""
    rows = _rows(text, start, cell)
    header = next(rows)
    names, delimiter = [text[slice(*_span(each))].strip("*\ufeff") for each in header], header[0]["delimiter"]
    hints = {at: hint for at, name in enumerate(names) if (hint := hint_for(name, False))}
    if not (hints and delimiter and all(map(_HEADING.fullmatch, names))):
        return
    if delimiter == "|":
        ruler = next(rows, None)
        if not (ruler and _RULER.match(ruler[0].string, ruler[0].start(), ruler[-1].end())):
            return
    elif not names[-1] or header[1][0].startswith(" ") or _follows_a_row(text, start, delimiter, len(names)):
        # This is a list in a sentence or in code, or a later row of a table.
        return
    for row in rows:
        if len(row) != len(header):
            return
        values = [Named(*_span(row[at]), names[at], hint) for at, hint in hints.items()]
        yield (
            row,
            [each for each in values if is_secret_value(each.name, each.hint, text[each.start : each.end])],
        )


def _follows_a_row(text: str, start: int, delimiter: str, width: int) -> bool:
    lines = re.split(r"\n|\\n", text[max(start - _LONGEST_HEADER, 0) : start])
    if len(lines) < 2 or lines[-1]:
        return False
    above = lines[-2].rpartition(': "')[2].rpartition(': \\"')[2]
    return above.count(delimiter) == width - 1 and f"{delimiter} " not in above
