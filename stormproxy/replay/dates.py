"""Recognises today's date and the present time, in the forms in which programs write them."""

import re
from datetime import UTC, datetime, timedelta

# The `calendar` module's names follow the locale, and these must be English.
_MONTHS = "january|february|march|april|may|june|july|august|september|october|november|december"
_WEEKDAYS = "monday|tuesday|wednesday|thursday|friday|saturday|sunday"
_SHORT_MONTHS, _SHORT_WEEKDAYS = ([name[:3] for name in names.split("|")] for names in (_MONTHS, _WEEKDAYS))

_MONTH = rf"(?:{_MONTHS}|{'|'.join(_SHORT_MONTHS)}|sept)"
_DAY = r"[0-3]?\d(?:st|nd|rd|th)?"
_YEAR = r"(?:19|20)\d\d"
_TIME = r"(?:\d\d?:\d\d(?::\d\d(?:\.\d+)?)?)"
_FORMS = (
    rf"{_MONTH}\.? +{_DAY} {_TIME}(?: [a-z]{{3,4}})? {_YEAR}",  # As ctime() and the `date` command write it.
    rf"{_MONTH}\.? +{_DAY}(?:,? {_YEAR})?",
    rf"{_DAY}\.? (?:of )?{_MONTH}(?:\.?,? {_YEAR})?",
    rf"{_DAY}[-/]{_MONTH}[-/](?:{_YEAR}|\d\d)",
    rf"{_MONTH},? {_YEAR}",
    rf"{_YEAR}/[01]?\d/[0-3]?\d",
    rf"[0-3]?\d/[0-3]?\d/(?:{_YEAR}|\d\d)",
    rf"{_YEAR}年\d\d?月\d\d?日",
    rf"{_TIME}[ \u202f]?[ap]m",
    _WEEKDAYS,
    *_SHORT_WEEKDAYS,
)
DATE = rf"(?i:{'|'.join(_FORMS)})(?![\w-]|[.:]\d)"
"""A pattern for the dates and times that are not one word with a digit in it, as `2026-03-04` is."""

_DATE = re.compile(DATE, re.ASCII)
_NUMERIC = re.compile(r"\d{1,4}([-.])\d\d?\1\d{1,4}")
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?Z?(?:\s?([ap])m)?", re.IGNORECASE)
_EPOCH = re.compile(r"(\d{10})(?:\d{3}|\d{6}|\d{9}|\.\d+)?")
_RECENT = timedelta(minutes=2)


def is_now(word: str, moment: datetime) -> bool:
    """Whether the word is the date or time of this moment, in UTC or in the local time zone."""
    if found := _EPOCH.fullmatch(word):
        return abs(int(found[1]) - moment.timestamp()) < _RECENT.total_seconds()
    return any(_tells(word, clock) for clock in (moment.astimezone(UTC), moment.astimezone()))


def _tells(word: str, clock: datetime) -> bool:
    if time := _CLOCK.fullmatch(word):
        return _is_the_time(time, clock)
    if _DATE.fullmatch(word) or _NUMERIC.fullmatch(word):
        time = _CLOCK.search(word)
        return _is_the_day(_CLOCK.sub("", word), clock) and (not time or _is_the_time(time, clock))
    if ":" not in word:
        return word == f"{clock:%Y%m%d}"
    try:
        said = datetime.fromisoformat(word)
    except ValueError:
        return False
    return _is_recent(said if said.tzinfo else said.replace(tzinfo=clock.tzinfo), clock)


def _is_the_day(text: str, clock: datetime) -> bool:
    numbers = [int(each) for each in re.findall(r"\d+", text)]
    names = {each[:3] for each in re.findall("[a-z]+", text.lower())}
    day, month, years = clock.day, clock.month, (clock.year, clock.year % 100)
    if not numbers:
        return _SHORT_WEEKDAYS[clock.weekday()] in names
    if names.intersection(_SHORT_MONTHS):
        allowed = [[day], [clock.year], *([day, year] for year in years)]
        return _SHORT_MONTHS[month - 1] in names and numbers in allowed
    orders = [order for year in years for order in ([day, month, year], [month, day, year])]
    return numbers in [[clock.year, month, day], *orders]


def _is_the_time(time: re.Match[str], clock: datetime) -> bool:
    hour, minute, second = (int(each or 0) for each in time.groups()[:3])
    if half := time[4]:
        hour = hour % 12 + 12 * (half.lower() == "p")
    midnight = clock.replace(hour=0, minute=0, second=0, microsecond=0)
    return _is_recent(midnight + timedelta(hours=hour, minutes=minute, seconds=second), clock)


def _is_recent(said: datetime, clock: datetime) -> bool:
    return timedelta(seconds=-2) <= clock - said < _RECENT
