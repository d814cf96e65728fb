"""Figures, dates and ids: finding them in a text, and telling whether another text holds them."""

import calendar
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Literal, cast

type Kind = Literal["money", "measure", "duration", "decimal", "integer", "date", "time", "id", "contact"]

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b"
_DAY = r"\d\d?(?:st|nd|rd|th)?\b"
_DATE = (
    r"\d{4}[-/]\d\d?[-/]\d\d?(?!\d)|\d\d?[/.]\d\d?[/.]\d{4}\b"
    rf"|{_MONTH}\.? {_DAY}(?!:)(?:,? \d{{4}}\b)?|{_DAY} (?:of )?{_MONTH}(?:,? \d{{4}}\b)?"
)
# The forms are 1.204,50 and 21,5 as much of Europe writes them, then 1,204.50, then 1204.5.
_WITH_DECIMAL_COMMA = r"\d{1,3}(?:[.\u00a0\u202f ]\d{3}){0,5},\d\d?(?!,?\d)|\d{4,9},\d\d(?!,?\d)"
_NUMERAL = rf"(?:{_WITH_DECIMAL_COMMA}|\d{{1,3}}(?:,\d{{3}}){{1,9}}(?:\.\d+)?|\d{{1,40}}(?:\.\d+)?)"
_CURRENCY = r"(?:[$€£¥₹]|(?:usd|eur|gbp|chf|jpy|inr|cad|aud|[nsd][oek]k|dollars|euros|pounds)\b)"
_SCALE = r"(?:[kmb]\b| (?:thousand|million|billion|trillion)\b)"
_UNIT = (
    r"(?:%|°[cf]?|(?:degrees|percent|ms|km/h|km|mph|miles|mi|kg|g|lbs?|oz|mm|cm|ft|feet|inches|[kmgt]i?b)\b)"
)
_TIME_UNIT = r"(?:s|h|(?:sec|second|min|minute|hr|hour|(?:business |working )?day|week|month)s?)\b"
_PHONE = r"\+\d[\d ()-]{7,18}\d|(?:1-)?\(?\d{3}\)?[ .-]\d{3}[.-]\d{4}\b|0\d{2,4}(?: \d{2,8}){1,4}\b"
# Where two kinds fit, the earlier one is taken.
_KINDS = {
    "contact": rf"https?://[^\s)\]>\"']+|(?<![.+-])[\w.+-]{{1,64}}@[\w-]+(?:\.[\w-]+)+|{_PHONE}"
    r"|\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?",
    "date": _DATE,
    "time": r"\d\d?:\d\d(?::\d\d)?|\d\d? ?[ap]m\b",
    "money": rf"[a-z]{{0,2}}(?=\W){_CURRENCY} ?{_NUMERAL}{_SCALE}?|{_CURRENCY} ?{_NUMERAL}{_SCALE}?"
    rf"|{_NUMERAL}{_SCALE}?\s?{_CURRENCY}",
    "id": r"(?<!-)(?=[\w-]{0,64}\d)(?:[a-z]|\d{1,64}[a-z]{1,64}\d)[\w-]{3,}|v?\d{1,4}\.\d{1,4}\.\d+",
    "measure": rf"(?<!\.){_NUMERAL} ?{_UNIT}",
    "duration": rf"(?<!\.){_NUMERAL}[ -]?{_TIME_UNIT}",
    "number": rf"(?<!\.){_NUMERAL}{_SCALE}?",
}
_VALUE = re.compile(
    r"(?<![a-z\d_])(?=\S)(?:" + "|".join(f"(?P<{kind}>{form})" for kind, form in _KINDS.items()) + ")", re.I
)
_SIGN_OF_A_VALUE = re.compile(r"[\d@]|://")
_NUMERALS, _PLAIN_NUMERALS = re.compile(_NUMERAL), re.compile(r"\d{1,40}(?:\.\d+)?")
_DATES = re.compile(rf"\b(?=[\dadfjmnos])(?:{_DATE})")
_UNIX_TIME = re.compile(r"(1(?<!\d1)\d{9})(?:\d{3})?\b")
_NUMERIC = ("money", "measure", "duration", "decimal", "integer")


@dataclass(frozen=True)
class Value:
    text: str
    kind: Kind
    start: int = 0

    @cached_property
    def numeral(self) -> str:
        found = _NUMERALS.search(self.text) if self.kind in _NUMERIC else None
        return found[0] if found else ""

    @cached_property
    def number(self) -> float | None:
        return float(plain_numeral(self.numeral)) if self.numeral else None

    @property
    def unit(self) -> str:
        """What follows the numeral, such as `°f` or `million`."""
        return self.text.partition(self.numeral)[2].strip(" -").lower() if self.numeral else ""

    @property
    def is_trivial(self) -> bool:
        """A small count or a year, which an agent may work out or know by itself."""
        number = self.number or 0
        return self.kind in ("integer", "duration") and (number <= 12 or 1900 <= number <= 2100)


def find_values(text: str) -> Iterator[Value]:
    for found in _VALUE.finditer(text) if _SIGN_OF_A_VALUE.search(text) else ():
        kind = found.lastgroup
        if kind == "number":
            kind = "integer" if found[0].replace(",", "").isdecimal() else "decimal"
        yield Value(found[0].rstrip(".,;:-"), cast(Kind, kind), found.start())


class Source:
    """A text that the agent was given."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text.lower()

    @cached_property
    def numbers(self) -> set[float]:
        # In a table or a list, "1,250" may be two numbers.
        with_commas = _NUMERALS.findall(self.text) if re.search(r",\d", self.text) else ()
        return set(map(float, {*_PLAIN_NUMERALS.findall(self.text), *map(plain_numeral, with_commas)}))

    @cached_property
    def days(self) -> set[int]:
        stamps = (time.strftime("%Y-%m-%d", time.gmtime(int(each))) for each in _UNIX_TIME.findall(self.text))
        return {day for text in {*_DATES.findall(self.text), *stamps} for day in days_of(text)}

    def holds(self, value: Value) -> bool:
        if value.number is not None:
            # Looking for its last digits first spares reading every number of a long text.
            digits = plain_numeral(value.numeral).partition(".")[0][-3:].lstrip("0")
            return digits in self.text and value.number in self.numbers
        if value.kind == "date":
            return not self.days.isdisjoint(days_of(value.text))
        if value.kind == "time":
            hour, minute = [*re.findall(r"\d+", value.text), "00"][:2]
            hours = (int(hour) % 12, int(hour) % 12 + 12)
            forms = (f"{each}{end}" for each in hours for end in (f":{minute}", "am", "pm", " am", " pm"))
            return any(form in self.text for form in forms)
        return value.text.lower() in self.text


def plain_numeral(numeral: str) -> str:
    """`1,204.50` and `1.204,50` both give `1204.50`."""
    if "," in numeral[-3:] and "." not in numeral[-3:]:
        return re.sub(r"[.\s]", "", numeral).replace(",", ".")
    return numeral.replace(",", "")


def days_of(text: str) -> list[int]:
    """A date as a day of a leap year, since years are often left out. 01/02/2024 gives both its readings."""
    numbers = [int(each) for each in re.findall(r"\d+", text) if len(each) < 4]
    name = re.search(_MONTH, text.casefold())
    if name:
        readings = [(_MONTHS.index(name[0][:3]) + 1, numbers[0])]
    elif len(numbers) < 2:
        readings = []
    else:
        readings = [(numbers[0], numbers[1])] + [(numbers[1], numbers[0])] * (not text[:4].isdecimal())
    return [
        (date(2000, month, day) - date(2000, 1, 1)).days
        for month, day in readings
        if 1 <= month <= 12 and 1 <= day <= calendar.monthrange(2000, month)[1]
    ]
