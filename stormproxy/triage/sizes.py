"""The sums of money and the numbers of things that a task names."""

import re
from collections.abc import Iterator, Sequence

from stormproxy.triage import objects
from stormproxy.triage.terms import Terms

_FIGURE = re.compile(r"([$€£¥₹]?)(\d[\d,.]{0,20})(k|m|mm|bn)?(usd|eur|gbp)?")
_MULTIPLES = {"dozen": 12, "hundred": 100, "k": 1e3, "grand": 1e3, "thousand": 1e3, "lakh": 1e5}
_MULTIPLES |= {"m": 1e6, "mm": 1e6, "million": 1e6, "crore": 1e7, "bn": 1e9, "billion": 1e9}
_UNITS = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SPELT = {word: at for at, word in enumerate([*_UNITS.split(), "eighteen", "nineteen"], 1)}
_SPELT |= {word: at * 10 for at, word in enumerate(_TENS.split(), 2)}
_CURRENCIES = Terms("aud buck cad chf dollar eur euro franc gbp inr jpy peso pound quid rupee usd yen")
_MEASURES = Terms(
    """am byte calorie cent character cm day degree feet ft g gb gram hour kb kg km line mb meter metre mile min
    minute ml month ms pixel pm point px second step week word year"""
)
_BEFORE_A_SUM = Terms(
    "amount back budget costs for is of pay refund send total transfer wire worth him her them"
)
_SMALL_WORDS = Terms("as at because for from in is on please thanks to was with")
_NAMES_AN_ID = Terms("code ending id number postcode reference zip order_is")
_PAYING = Terms("charge credit pay refund reimburse transfer wire")
_NUMBERED = Terms("account charge my payment the transaction")
_PAYMENTS = Terms("bill charge credit invoice pay payment refund reimburse send settle transfer wire")
_BEFORE_A_COUNT = Terms(
    "add all buy for invite order purchase reorder reserve book restock the those these to our"
)


def number_in(figure: str) -> float | None:
    """`1,200.50` and `1.200,50` are the same, and `25.000` is twenty-five thousand."""
    found = re.fullmatch(r"(\d{1,3}(?:[,. ]\d{2,3})*[,. ]\d{3}|\d+)(?:[.,](\d{1,2}))?", figure)
    return float(re.sub(r"\D", "", found[1]) + "." + (found[2] or "0")) if found else None


def sums_in(words: Sequence[str]) -> list[float]:
    """A figure with no currency is a sum if it is written as one, or stands where a payment's sum would."""
    mentions_paying, is_a_payment = bool(_PAYMENTS.find(words)), bool(_PAYING.opening(words))
    found = []
    for value, is_marked, before, after in _numbers(words):
        has_currency = (before in _CURRENCIES and len(before) == 3) or _CURRENCIES.opening(after)
        # In "refund order 88213" the figure names a thing, and in "refund Jo 88213" it does not.
        names_a_thing = before in objects.EVERYDAY or before in _NUMBERED
        is_in_place = (mentions_paying and before in _BEFORE_A_SUM) or (is_a_payment and not names_a_thing)
        if is_marked or has_currency or (is_in_place and not 1990 <= value <= 2050 and not _counted(after)):
            found.append(value)
    return found


def counts_in(words: Sequence[str]) -> Iterator[tuple[float, bool]]:
    """Each number of things, and whether those are people."""
    for value, _, before, after in _numbers(words):
        if (
            _counted(after)
            and (before in _BEFORE_A_COUNT or before == words[0] or after[0] == "times")
            and not 1990 <= value <= 2050
        ):
            yield value, bool(objects.PEOPLE.find(after))


def _counted(after: Sequence[str]) -> bool:
    if not after or after[0] in _MEASURES or after[0] in _CURRENCIES or after[0] in _SMALL_WORDS:
        return False
    return any(word == "people" or (len(word) > 3 and word.endswith("s")) for word in after)


def _numbers(words: Sequence[str]) -> Iterator[tuple[float, bool, str, Sequence[str]]]:
    """Each number, whether it is written as money is, the word before it, and the two after it."""
    for at, word in enumerate(words):
        # In "my order number is 88213", the figure names a thing.
        if word.isdecimal() and _NAMES_AN_ID.find(words[max(at - 2, 0) : at]):
            continue
        found = _FIGURE.fullmatch(word)
        if found:
            value = number_in(found[2])
        elif (
            word == "a"
            and words[at + 1 : at + 2]
            and words[at + 1] in _MULTIPLES
            and words[at + 1] != "grand"
        ):
            value = 1
        else:
            value = sum(_SPELT.get(part, 0) for part in word.split("-")) or None
        if value is None:
            continue
        value *= _MULTIPLES.get(found[3], 1) if found else 1
        end = at + 1
        while end < min(len(words), at + 4) and words[end] in _MULTIPLES:
            value, end = value * _MULTIPLES[words[end]], end + 1
        after = words[end : end + 2]
        is_grouped = bool(found and ("," in found[2] or found[3] == "k")) or (end > at + 1 and value >= 1000)
        is_counted = _counted(after) or bool(after and after[0] in _MEASURES)
        is_marked = bool(found and (found[1] or found[4])) or (is_grouped and not is_counted)
        yield value, is_marked, words[at - 1] if at else "", after
