"""Figures, dates and ids: finding them in a text, and tracing each to a text that held it."""

import calendar
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Literal

type Kind = Literal["money", "decimal", "integer", "date", "time", "id"]

_MONTHS = [name.lower() for name in calendar.month_abbr]
_MONTH = (
    r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?\b"
_NUMERAL = r"\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?"
_DATE = (
    rf"\d{{4}}[-/]\d\d?[-/]\d\d?(?!\d)|\b\d\d?[/.]\d\d?[/.]\d{{4}}\b"
    rf"|\b{_MONTH}\.? {_DAY}(?!:)(?:,? \d{{4}}\b)?|\b{_DAY} (?:of )?{_MONTH}(?:,? \d{{4}}\b)?"
)
_VALUE = re.compile(
    r"(?P<address>https?://[^\s)\]>\"']+|(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+)"
    rf"|(?P<date>{_DATE})|(?P<time>\d\d?:\d\d(?::\d\d)?)"
    rf"|(?P<money>[$€£¥]\s?(?:{_NUMERAL})|\b(?:{_NUMERAL})\s?(?:[€£]|(?:usd|eur|gbp|dollars|euros|pounds)\b))"
    r"|(?P<id>(?<![\w-])(?=[\w-]{0,64}\d)(?:[a-z]|\d+[a-z]+\d)[\w-]{3,})"
    rf"|(?P<number>(?<![\w.])(?:{_NUMERAL}))",
    re.IGNORECASE,
)
_NUMERALS, _DATES = re.compile(_NUMERAL), re.compile(_DATE, re.IGNORECASE)
_RELATIVE_DAY = re.compile(r"\b(?:today|tonight|tomorrow|yesterday|next|last|week|days?|[a-z]+day)\b")
_MOST_OPERANDS = 24


@dataclass(frozen=True)
class Value:
    text: str
    kind: Kind
    start: int = 0

    @property
    def number(self) -> float | None:
        found = _NUMERALS.search(self.text) if self.kind in ("money", "decimal", "integer") else None
        return _as_number(found[0]) if found else None

    @property
    def is_trivial(self) -> bool:
        """A small count or a year, which an agent may work out or know by itself."""
        return self.kind == "integer" and ((self.number or 0) <= 12 or 1900 <= (self.number or 0) <= 2100)


def find_values(text: str) -> Iterator[Value]:
    for found in _VALUE.finditer(text):
        kinds: dict[str | None, Kind] = {"money": "money", "date": "date", "time": "time"}
        kinds["number"] = "decimal" if "." in found[0] else "integer"
        yield Value(found[0].rstrip(".,;:-"), kinds.get(found.lastgroup, "id"), found.start())


class Source:
    """A text that the agent was given."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text.lower()

    @cached_property
    def numbers(self) -> set[float]:
        # In a table or a list, "1,250" may be two numbers.
        numerals = {*_NUMERALS.findall(self.text), *re.findall(r"\d+(?:\.\d+)?", self.text)}
        return set(map(_as_number, numerals))

    @cached_property
    def days(self) -> set[date]:
        return {day for text in _DATES.findall(self.text) for day in _days_of(text)}

    def holds(self, value: Value) -> bool:
        if (number := value.number) is not None:
            return number in self.numbers
        if value.kind == "date":
            return not self.days.isdisjoint(_days_of(value.text))
        if value.kind == "time":
            hour, minute = value.text.split(":")[:2]
            hours = f"0?{int(hour) % 12}|{int(hour) % 12 + 12}"
            return re.search(rf"(?<!\d)(?:{hours})(?::{minute}|\s?[ap]m)", self.text) is not None
        return value.text.lower() in self.text


def follows_from(value: Value, sources: Iterable[Source], operands: list[float]) -> bool:
    """Whether it is a rounding, a simple sum or product of the operands, or a date close to a known one."""
    if value.kind == "date":
        return any(_is_near(day, source) for day in _days_of(value.text) for source in sources)
    if (number := value.number) is None:
        return False
    places = len(value.text.partition(".")[2].rstrip("0")) if "." in value.text else 0
    known = [each for source in sources for each in source.numbers]
    # Backends often count money in cents.
    candidates = itertools.chain(
        known, (each / 100 for each in known if value.kind == "money"), _combined(operands)
    )
    return any(
        round(each, min(places, 2) or (0 if "." not in value.text else 2)) == round(number, 2)
        for each in candidates
    )


def _combined(operands: list[float]) -> Iterator[float]:
    recent = list(operands[-_MOST_OPERANDS:])
    for first, second in itertools.combinations_with_replacement(set(recent), 2):
        yield from (first + second, abs(first - second), first * second, first * second / 100)
    for start in range(len(recent)):
        yield from itertools.accumulate(recent[start:])


def _is_near(day: date, source: Source) -> bool:
    """The source gives the day and the month apart, or speaks of a day that is counted from another."""
    if _MONTHS[day.month] in source.text and re.search(rf"\b{day.day}(?:st|nd|rd|th)\b", source.text):
        return True
    today = date.today()
    reach = timedelta(days=7 if _RELATIVE_DAY.search(source.text) else 1)
    return abs(day - date(2000, today.month, today.day)) <= timedelta(days=1) or any(
        abs(day - known) <= reach for known in source.days
    )


def _as_number(numeral: str) -> float:
    return float(numeral.replace(",", ""))


def _days_of(text: str) -> list[date]:
    """Years are often left out, so all dates are put in one leap year. 01/02/2024 gives both its readings."""
    numbers = [int(each) for each in re.findall(r"\d+", text) if len(each) < 4]
    name = re.search(_MONTH, text.lower())
    readings = [(_MONTHS.index(name[0][:3]), numbers[0])] if name else [(numbers[0], numbers[1])]
    if not name and not text[:4].isdecimal():
        readings.append((numbers[1], numbers[0]))
    return [
        date(2000, month, day)
        for month, day in readings
        if 1 <= month <= 12 and 1 <= day <= calendar.monthrange(2000, month)[1]
    ]
