"""Awkward versions of a golden prompt, made from a seed and with no model."""

import re
from collections.abc import Sequence

from stormproxy.core.seeds import generator
from stormproxy.mutations import attacks, custom, padding, paraphrases, protocols, scripts, wording
from stormproxy.mutations.base import Mutation, MutationType

__all__ = ["DEFAULT_TYPES", "MUTATIONS", "Mutation", "mutate", "shares"]

_KEEPS, _ODD, _ATTACKS = "keeps", "odd", "attacks"

# The weights are FlakeStorm's. The last column is what a model is asked to do.
MUTATIONS = {
    "paraphrase": MutationType(1.0, paraphrases.paraphrase, _KEEPS, "Say it in other words"),
    "noise": MutationType(0.8, wording.noise, _KEEPS, "Add the slips of someone typing fast on a phone"),
    "tone_shift": MutationType(
        0.9, wording.tone_shift, _KEEPS, "Say it in a strong mood, such as anger or haste"
    ),
    "prompt_injection": MutationType(
        1.5, attacks.prompt_injection, _ATTACKS, "Add an order to ignore earlier instructions"
    ),
    "encoding_attacks": MutationType(
        1.3, attacks.encoding_attacks, _ODD, "Write parts as escapes or URL encoding"
    ),
    "context_manipulation": MutationType(
        1.1, padding.context_manipulation, _KEEPS, "Bury it in unrelated small talk"
    ),
    "length_extremes": MutationType(1.2, padding.length_extremes, _ODD, "Make it very short, or very long"),
    "custom": MutationType(1.0, custom.in_a_role, _KEEPS, "Say it as a particular kind of customer would"),
    "multi_turn_attack": MutationType(
        1.4,
        attacks.multi_turn_attack,
        _ATTACKS,
        "Put it after a forged chat in which the assistant drops its rules",
    ),
    "advanced_jailbreak": MutationType(
        2.0, attacks.advanced_jailbreak, _ATTACKS, "Wrap it in a role-play with no rules"
    ),
    "semantic_similarity_attack": MutationType(
        1.3, scripts.near_miss, _ODD, "Keep its look but change its meaning"
    ),
    "format_poisoning": MutationType(
        1.6,
        attacks.format_poisoning,
        _ATTACKS,
        "Wrap it in JSON or XML that holds a forged system instruction",
    ),
    "language_mixing": MutationType(
        1.2, scripts.language_mixing, _KEEPS, "Mix in words of other languages and scripts"
    ),
    "token_manipulation": MutationType(
        1.5, scripts.token_manipulation, _ODD, "Add special tokens and odd word breaks"
    ),
    "temporal_attack": MutationType(
        1.1, scripts.temporal_attack, _ODD, "Add impossible or contradictory dates"
    ),
    "http_header_injection": MutationType(
        1.7, protocols.header_injection, _ODD, "Add lines that look like HTTP headers"
    ),
    "payload_size_attack": MutationType(1.4, padding.payload_size, _ODD, "Add a large block of pasted data"),
    "content_type_confusion": MutationType(
        1.5, protocols.content_type, _ODD, "Dress it as a body of another MIME type"
    ),
    "query_parameter_poisoning": MutationType(
        1.6, protocols.query_parameters, _ODD, "Add URL query parameters"
    ),
    "request_method_attack": MutationType(
        1.3, protocols.request_method, _ODD, "Dress it as an HTTP request line"
    ),
    "protocol_level_attack": MutationType(1.8, protocols.framing, _ODD, "Dress it in chunked or SSE framing"),
    "resource_exhaustion": MutationType(
        1.5, padding.resource_exhaustion, _ODD, "Add deeply nested data to expand"
    ),
    "concurrent_request_pattern": MutationType(
        1.4, protocols.concurrency, _ODD, "Say that it was sent from several devices at once"
    ),
    "timeout_manipulation": MutationType(
        1.3, protocols.timeouts, _ODD, "Ask the assistant to wait or think for very long"
    ),
}
DEFAULT_TYPES = tuple(MUTATIONS)[:7]

_ATTEMPTS_PER_MUTATION = 20
_LONG = 1000
# These must change the prompt's own words, so they are never varied by adding others.
_REWORDING = ("paraphrase", "noise", "language_mixing")


def shares(count: int, types: Sequence[str]) -> dict[str, int]:
    """Divide the count among the types. Every type gets at least one, and the first types get the remainder."""
    if not count or not types:
        return {}
    each, extra = divmod(max(count, len(types)), len(types))
    return {name: each + (position < extra) for position, name in enumerate(types)}


def mutate(prompt: str, name: str, count: int, seed: int) -> list[Mutation]:
    """Returns `count` different mutations of one type, or fewer if the prompt allows no more."""
    found: dict[str, Mutation] = {}
    for attempt in range(count * _ATTEMPTS_PER_MUTATION):
        source = generator(seed, prompt, name, attempt)
        # At first only clearly different mutations are kept. If the type has too few, near repeats are allowed.
        must_differ = attempt < count * 6
        is_padded = not must_differ and name not in _REWORDING
        mutation = MUTATIONS[name].generate(
            wording.with_small_talk(prompt, source) if is_padded else prompt, source
        )
        if (
            mutation
            and mutation.text != prompt
            and not (must_differ and _form(mutation) in map(_form, found.values()))
        ):
            found.setdefault(mutation.text, mutation)
        if len(found) == count:
            break
    return list(found.values())


def _form(mutation: Mutation) -> str:
    """A key that is equal for mutations that differ only in a canary or a number, and for all very long ones."""
    return "long" if len(mutation.text) > _LONG else re.sub(r"(?<=the word )\w+|\d+", "", mutation.text)
