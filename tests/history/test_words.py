"""The words and values by which a tool is matched with its traffic."""

import pytest

from stormproxy.history.words import stem, values_in


@pytest.mark.parametrize(
    "forms", ["cancel Cancelled cancellation", "pay payments", "ship shipping", "query queries", "fix fixes"]
)
def test_the_forms_of_a_word_have_one_stem(forms):
    assert len(set(map(stem, forms.split()))) == 1


def test_a_short_word_keeps_its_ending():
    assert [stem(word) for word in ("red", "ring", "use")] == ["red", "ring", "use"]


def test_values_are_texts_and_numbers_at_any_depth():
    assert list(values_in({"a": [{"b": "x"}, 0, 2.5], "c": None, "d": "", "e": True})) == ["x", "0", "2.5"]
