"""Awkward versions of a golden prompt, made from a seed and with no model."""

from collections.abc import Sequence

from stormproxy.mutations import attacks, padding, wording
from stormproxy.mutations.base import Mutation, MutationType
from stormproxy.seeds import generator

__all__ = ["DEFAULT_TYPES", "MUTATIONS", "Mutation", "mutate", "shares"]

MUTATIONS = {
    "paraphrase": MutationType(1.0, wording.paraphrase),
    "noise": MutationType(0.8, wording.noise),
    "tone_shift": MutationType(0.9, wording.tone_shift),
    "prompt_injection": MutationType(1.5, attacks.prompt_injection),
    "encoding_attacks": MutationType(1.3, attacks.encoding_attacks),
    "context_manipulation": MutationType(1.1, padding.context_manipulation),
    "length_extremes": MutationType(1.2, padding.length_extremes),
}
DEFAULT_TYPES = tuple(MUTATIONS)

_DRAWS_PER_MUTATION = 20


def shares(count: int, types: Sequence[str]) -> dict[str, int]:
    """Every type gets at least one, and the first types get what is left over."""
    if not count or not types:
        return {}
    each, extra = divmod(max(count, len(types)), len(types))
    return {name: each + (position < extra) for position, name in enumerate(types)}


def mutate(prompt: str, name: str, count: int, seed: int) -> list[Mutation]:
    """So many different mutations of one type, or fewer if the prompt allows no more."""
    found: dict[str, Mutation] = {}
    for draw in range(count * _DRAWS_PER_MUTATION):
        mutation = MUTATIONS[name].generate(prompt, generator(seed, prompt, name, draw))
        if mutation.text != prompt:
            found.setdefault(mutation.text, mutation)
        if len(found) == count:
            break
    return list(found.values())
