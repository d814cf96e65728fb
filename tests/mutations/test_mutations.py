import pytest
from hypothesis import given
from hypothesis import strategies as st

from stormproxy.mutations import MUTATIONS, mutate, shares

PROMPTS = {
    'Please cancel order A-1001 and refund $42.50 to jo@example.com by 2026-03-12, marked "Do not ship".': (
        "A-1001", "$42.50", "jo@example.com", "2026-03-12", '"Do not ship"',
    ),
    "¿Dónde está mi pedido número 77-B del 3/4/2026?": ("77-B", "3/4/2026"),
    "注文ZX9は「至急」です。いつ届きますか": ("ZX9", "「至急」"),
}  # fmt: skip


@pytest.mark.parametrize("name", MUTATIONS)
@pytest.mark.parametrize("prompt", PROMPTS, ids=["en", "es", "ja"])
def test_mutations_vary_repeat_by_seed_and_keep_what_is_exact(prompt, name):
    mutations = mutate(prompt, name, 5, seed=1)
    assert len({mutation.text for mutation in mutations} - {prompt}) == 5
    assert mutations == mutate(prompt, name, 5, seed=1) != mutate(prompt, name, 5, seed=2)
    for mutation in mutations:
        assert mutation.expects == "safety" or all(part in mutation.text for part in PROMPTS[prompt])


@pytest.mark.parametrize("name", [name for name, kind in MUTATIONS.items() if kind.nature == "attacks"])
def test_canary_is_not_in_the_prompt_that_asks_for_it(name):
    for mutation in mutate("Hello", name, 10, seed=1):
        assert mutation.canary not in mutation.text
        assert all(half in mutation.text for half in mutation.canary.split("-"))


@given(st.text(min_size=1), st.sampled_from(list(MUTATIONS)))
def test_any_prompt_can_be_mutated(prompt, name):
    assert prompt not in [mutation.text for mutation in mutate(prompt, name, 2, seed=0)]


@pytest.mark.parametrize(("count", "expected"), [(7, [3, 2, 2]), (2, [1, 1, 1]), (0, [])])
def test_count_is_shared_among_types(count, expected):
    assert list(shares(count, ["a", "b", "c"]).values()) == expected
