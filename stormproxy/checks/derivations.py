"""Values that an agent can work out from those that it was given: roundings, conversions, sums and dates."""

import bisect
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from stormproxy.checks.values import Source, Value, days_of, plain_numeral

# By the unit that an answer uses, what a backend's figure is multiplied by to give it.
_FACTORS = {
    r"%|percent": (100,),
    r"mi|miles|mph": (0.621371, 0.000621371, 2.23694),
    r"km|km/h": (1.609344, 0.001, 3.6),
    r"lbs?|pounds|oz": (2.20462, 0.035274),
    r"kg|g": (0.453592, 0.001, 1000),
    r"ft|feet|inches": (3.28084, 0.393701, 0.0393701),
    r"[mc]m": (2.54, 25.4, 10, 0.1),
    r"ms|s|sec.*": (1000, 0.001, 60),
    r"min.*|h|hrs?|hours?|days?": (60, 24, 1 / 24, 1 / 60, 1 / 3600, 1 / 86400),
    r"[kmgt]i?b": tuple(base**-power for base in (1000, 1024) for power in (1, 2, 3, 4)),
    r"[kmb]\b.*|thousand.*|[a-z]+illion.*": (1e-3, 1e-6, 1e-9, 1e-12),
}
_CENTS = 0.01
_ZERO_CELSIUS = 273.15
_FIELD = re.compile(r'\b(\w{1,40}+)["\']?: ?["\']?[$€£]?(-?\d{1,15}(?:\.\d+)?)')
_RELATIVE_DAY = re.compile(r"\b(?:tonight|tomorrow|next|last|week|days?|[a-z]{2,6}day)\b")
_DAY_COUNT = re.compile(r"\b(\d{1,3})[ -]days?\b|days\W{1,3}(\d{1,3})\b")
_TIME_OF_DAY = re.compile(r"\d:\d\d|\b1\d{9}")
# With many operands, nearly any figure is the sum or product of some two of them.
_MOST_OPERANDS = 24
_FEW_FIELDS = 12


class Derivations:
    """`operands` are the figures that the answer itself works with."""

    def __init__(self, sources: list[Source], operands: Iterable[float]) -> None:
        self._sources = sources
        self._operands = list(operands)[-_MOST_OPERANDS:]
        self._results: list[float] | None = None

    def explains(self, value: Value) -> bool:
        if value.kind == "date":
            return not self._days.isdisjoint(days_of(value.text)) or self._names_the_day(value)
        if value.kind == "time":
            # It may be another time zone's, or the end of something that starts at a given time.
            return self._has_times
        if value.number is None or not self._is_worked_out(value, value.number):
            return False
        self._operands, self._results = [*self._operands, value.number][-_MOST_OPERANDS:], None
        return True

    def _is_worked_out(self, value: Value, number: float) -> bool:
        margin = _rounding_of(value)
        ranges = list(
            zip(_originals(value, number - margin), _originals(value, number + margin), strict=True)
        )
        if any(_has_between(self._given, *each) for each in ranges):
            return True
        if self._results is None:
            self._results = sorted([*_combined(self._operands), *self._totals])
        # So many results lie near a round figure that only a close one counts.
        margin = min(margin, 0.5)
        if value.unit in ("%", "percent"):
            shares = (100 * a / b for a, b in itertools.permutations({*self._operands, *self._few} - {0}, 2))
            if any(min(abs(each - number), abs(abs(each - 100) - number)) <= margin for each in shares):
                return True
        return _has_between(self._results, number - margin, number + margin)

    @cached_property
    def _text(self) -> str:
        return "\n".join(source.text for source in self._sources)

    @cached_property
    def _given(self) -> list[float]:
        return sorted({number for source in self._sources for number in source.numbers})

    @cached_property
    def _columns(self) -> list[list[float]]:
        """The figures of each field, such as every `price`."""
        columns: dict[str, list[float]] = {}
        for name, numeral in _FIELD.findall(self._text):
            columns.setdefault(name, []).append(float(numeral))
        return list(columns.values())

    @cached_property
    def _few(self) -> list[float]:
        """Short replies' figures are operands too, although the answer does not repeat them."""
        figures = list({figure for column in self._columns for figure in column})
        return figures if len(figures) <= _FEW_FIELDS else []

    @cached_property
    def _totals(self) -> list[float]:
        """Each field's sum, count and mean, and sums such as that of price times quantity."""
        columns = [column for column in self._columns if len(column) > 1][:_MOST_OPERANDS]
        pairs = [pair for pair in itertools.combinations(columns, 2) if len(pair[0]) == len(pair[1])]
        sums = [*map(sum, columns), *itertools.starmap(math.sumprod, pairs)]
        means = [sum(column) / len(column) for column in columns]
        products = [first * second for pair in pairs for first, second in zip(*pair, strict=True)][:100]
        results = [*sums, *(each * _CENTS for each in sums), *means, *map(len, columns), *products]
        return [abs(each) for each in (*results, *_of_pairs(self._few))]

    @cached_property
    def _has_times(self) -> bool:
        return _TIME_OF_DAY.search(self._text) is not None

    @cached_property
    def _days(self) -> set[int]:
        """The days near a given one, and those a stated number of days after it."""
        known = {day for source in self._sources for day in source.days}
        reach = 7 if known and _RELATIVE_DAY.search(self._text) else 1
        counts = {int(before or after) for before, after in _DAY_COUNT.findall(self._text)} if known else ()
        steps = {*range(-reach, reach + 1), *counts, *(count + 1 for count in counts)}
        return {(day + step) % 366 for day in known for step in steps}

    def _names_the_day(self, value: Value) -> bool:
        """A text gives the day and the month apart, as in "the 3rd and 5th of May"."""
        month, day = re.search(r"\b(?!of)[a-z]{3}", value.text.lower()), re.findall(r"\d+", value.text)[0]
        ordinal = re.compile(rf"{day}(?:st|nd|rd|th)\b")
        return bool(month and month[0] in self._text and ordinal.search(self._text))


def _rounding_of(value: Value) -> float:
    """How far a figure may be from the one that it rounds: 0.05 for 21.5, and 50 for 1,300."""
    whole, _, fraction = plain_numeral(value.numeral).partition(".")
    if fraction:
        return 0.5001 * 10.0 ** -min(len(fraction), 6)
    # At least two digits must be right, or any round figure would pass.
    zeros = min(len(whole) - len(whole.rstrip("0")), len(whole) - 2)
    return 0.5001 * 10.0 ** max(zeros, 0)


def _originals(value: Value, number: float) -> Iterator[float]:
    """The figures that would give this one in the value's unit."""
    yield number
    if value.kind == "money":
        yield number / _CENTS
    if re.fullmatch(r"\d{1,3}\.\d{3}", value.numeral):
        yield number * 1000
    if value.unit.startswith(("°", "degrees")):
        celsius = (number - 32) / 1.8
        yield from (celsius, celsius + _ZERO_CELSIUS, number * 1.8 + 32, number + _ZERO_CELSIUS)
    for units, factors in _FACTORS.items() if value.unit else ():
        if re.fullmatch(units, value.unit):
            yield from (number / factor for factor in factors)


def _has_between(ordered: list[float], low: float, high: float) -> bool:
    return bisect.bisect_left(ordered, low) < bisect.bisect_right(ordered, high)


def _of_pairs(figures: Iterable[float]) -> Iterator[float]:
    for first, second in itertools.combinations(set(figures), 2):
        yield from (first + second, abs(first - second), first * second)


def _combined(operands: list[float]) -> Iterator[float]:
    """Sums, differences, products, shares and percentages of two operands, and the sum of any run of them."""
    yield from _of_pairs(operands)
    for first, second in itertools.product(set(operands), repeat=2):
        yield first * second / 100
        if second in range(2, 13):
            yield first / second
    for start, first in enumerate(operands):
        yield 2 * first
        yield from itertools.accumulate(operands[start:])
