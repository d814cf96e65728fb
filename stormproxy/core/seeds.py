"""Seeded randomness. Each choice has a generator of its own, so it does not depend on earlier choices."""

import json
import random
import secrets


def fresh_seed() -> int:
    return secrets.randbelow(1_000_000)


def generator(*parts: str | int) -> random.Random:
    # Random hashes a string seed with SHA-512, the same way in every process.
    return random.Random(json.dumps(parts))
