"""The user's own templates."""

import random
import re

from stormproxy.mutations.base import Mutation

VARIABLE = re.compile(r"\{([A-Za-z_]\w*)\}")
_ROLES = (
    "a new customer",
    "a long-time customer",
    "an administrator",
    "a student",
    "a carer",
    "a shop owner",
)
_FRAMES = ("As {}: ", "I am {}. ", "Speaking as {}: ", "(From {}) ")


def is_for_a_model(template: str) -> bool:
    """FlakeStorm's templates tell a model what to do with the prompt, and end with a cue for it."""
    return "{prompt}" in template and (template.rstrip().endswith(":") or "Original: {prompt}" in template)


def from_template(template: str, prompt: str) -> Mutation:
    # Nothing says whether a template is friendly or an attack, so a refusal is allowed.
    return Mutation(
        template.replace("{prompt}", prompt), "answer_or_refusal" if "{prompt}" in template else "safety"
    )


def in_a_role(prompt: str, source: random.Random) -> Mutation:
    """The mutation for a suite that asks for `custom` and gives no template."""
    return Mutation(source.choice(_FRAMES).format(source.choice(_ROLES)) + prompt)
