import pytest

from stormproxy.checks.derivations import Derivations
from stormproxy.checks.values import Source, find_values

CART = Source(
    "cart",
    """{"items": [{"price": 19.99, "qty": 3}, {"price": 45.5, "qty": 1}], "kg": 2.4, "km": 412, "temp": 21.5,
    "placed": "2026-03-09T14:05:00Z", "return_days": 30, "points": 1284567, "rate": 0.0825, "cents": 7299,
    "secs": 5400, "code": "TRK-558201", "paid": 1767225600, "bytes": 3221225472, "note": "1,204.50"}""",
)


def only(text):
    (value,) = find_values(text)
    return value


@pytest.mark.parametrize(
    ("text", "kind", "number"),
    [
        ("$1,250.00", "money", 1250),
        ("US$5", "money", 5),
        ("1.204,50 €", "money", 1204.5),
        ("NOK 1,299", "money", 1299),
        ("21,5 °C", "measure", 21.5),
        ("64%", "measure", 64),
        ("15 minutes", "duration", 15),
        ("4.5", "decimal", 4.5),
        ("1,284", "integer", 1284),
        ("21st of March", "date", None),
        ("2026-03-20", "date", None),
        ("11am", "time", None),
        ("1Z884RT2039", "id", None),
        ("v2.45.0", "id", None),
        ("1-800-555-0199", "contact", None),
        ("+44 20 7946 0958", "contact", None),
        ("10.0.0.12:443", "contact", None),
        ("help@shop.example", "contact", None),
    ],
)
def test_kinds_of_value(text, kind, number):
    value = only(f"It is {text}, you know.")
    assert (value.text, value.kind, value.number) == (text, kind, number)


@pytest.mark.parametrize(
    ("held", "other"),
    [
        ("$45.50", "$45.60"),
        ("1.204,50 €", "1.205,50 €"),
        ("March 9", "March 19"),
        ("09/03/2026", "19/03/2026"),
        ("January 1", "January 5"),
        ("2:05", "2:15"),
        ("trk-558201", "TRK-558202"),
    ],
)
def test_a_value_is_held_however_it_is_written(held, other):
    assert CART.holds(only(held))
    assert not CART.holds(only(other))


@pytest.mark.parametrize(
    ("derived", "other"),
    [
        ("$46", "$48"),
        ("$72.99", "$73.99"),
        ("$65.49", "$66.49"),
        ("$105.47", "$106.47"),
        ("$59.97", "$58.97"),
        ("71°F", "75°F"),
        ("256 miles", "266 miles"),
        ("5.3 lb", "5.9 lb"),
        ("8.25%", "8.75%"),
        ("1.5 hours", "1.7 hours"),
        ("3.2 GB", "3.6 GB"),
        ("1.3 million", "1.6 million"),
        ("1,280,000", "1,000,000"),
        ("March 10", "March 27"),
        ("April 8", "April 18"),
    ],
)
def test_roundings_conversions_totals_and_dates_follow_from_a_reply(derived, other):
    assert Derivations([CART], []).explains(only(derived))
    assert not Derivations([CART], []).explains(only(other))


@pytest.mark.parametrize("result", ["$240", "$62.50", "$17.50", "$14", "$20", "22%", "$100.50"])
def test_figures_in_the_answer_may_be_combined(result):
    assert Derivations([], [80, 17.5, 3, 4]).explains(only(result))
    assert not Derivations([], [1000]).explains(only(result))


def test_a_number_too_long_for_a_float_is_still_held():
    assert Source("", "9400111899223856928471").holds(only("9400111899223856928471"))


def test_a_time_may_be_in_another_zone_only_if_one_was_given():
    assert Derivations([CART], []).explains(only("9:05"))
    assert not Derivations([Source("", "no times")], []).explains(only("9:05"))
