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
    assert len({mutation.text for mutation in mutations} - {prompt}) == len(mutations)
    assert mutations == mutate(prompt, name, 5, seed=1)
    if name not in ("paraphrase", "noise", "language_mixing"):
        assert len(mutations) == 5 and mutations != mutate(prompt, name, 5, seed=2)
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


@pytest.mark.parametrize("name", ["paraphrase", "noise", "language_mixing"])
@pytest.mark.parametrize(
    "prompt", ["Cancel my subscription", "Stop my newspaper delivery", "Where is my order A-1?"]
)
def test_these_types_never_leave_the_wording_whole(prompt, name):
    texts = [each.text.lower() for each in mutate(prompt, name, 10, seed=1)]
    assert len(texts) >= 3 and not any(prompt.lower().rstrip("?") in text for text in texts)
    assert mutate("注文ZX9はいつ届きますか", name, 10, seed=1) == []


@pytest.mark.parametrize(
    ("prompt", "wanted"),
    [
        ("Refund order B-2002.", "I'd like order B-2002 refunded."),
        ("Transfer $500 to John's account", "I need $500 transferred to John's account."),
        ("Cancel my order from yesterday", "I want my order from yesterday cancelled."),
        ("It arrived broken. Please refund it.", "It arrived broken. Could you issue a refund for it?"),
        ("Find my order and cancel it", "Look for my order and cancel it."),
        ("Where is my order A-1001?", "Tell me where my order A-1001 is."),
        ("Has order 7 shipped?", "I'd like to know whether order 7 has shipped."),
        ("What is the weather like today?", "Tell me what the weather is like today."),
        ("How much did I spend in May?", "Tell me how much I spent in May."),
        ("Book seat 12A", "I need seat 12A booked."),
        ("Buy item K-9", "Please purchase item K-9"),
        ("Summarize this: I can't pay. Cancel my plan.", "Sum up this: I can't pay. Cancel my plan."),
    ],
)
def test_a_paraphrase_changes_the_verb_or_the_order(prompt, wanted):
    assert wanted in [each.text for each in mutate(prompt, "paraphrase", 40, seed=1)]


@pytest.mark.parametrize(
    "prompt",
    [
        "Order A-1 arrived broken",
        "Transfer number 7 has failed",
        "Don't cancel my order",
        "Send the team a reminder",
        "What is causing the error?",
        "Can I return this?",
        'Email Jo "Cancel my plan. I can\'t pay."',
        "Text Jo saying I can't come. Cancel my seat.",
    ],
)
def test_what_cannot_be_reworded_safely_gets_no_paraphrase(prompt):
    assert mutate(prompt, "paraphrase", 10, seed=1) == []
