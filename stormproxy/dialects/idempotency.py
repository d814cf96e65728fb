"""Idempotency keys, as providers spell them."""

import functools
import re
from collections.abc import Iterator
from typing import Any

# This is matched against a name in lower case, with its punctuation removed.
_KEY_NAME = re.compile(
    r"(?:idempoten[a-z]*|dedup[a-z]*)(?:key|id|token)s?$"  # Stripe, Square, Twilio, SQS
    r"|client(?:request)?token$|^callerreference$"  # AWS
    r"|^(?:paypal|repeatability)requestid$"
)
# These names are also used for flags and business ids, so they count as keys only if the value looks generated.
_POSSIBLE_KEY_NAME = re.compile(r"idempoten|dedup|^requestid$")
_MADE_UP = re.compile(r"(?=.*\d)\S{16,}|\[REDACTED.*")


def is_idempotency_key(name: str, value: Any) -> bool:
    if isinstance(value, bool) or not isinstance(value, str | int) or value == "":
        return False
    is_sure, is_possible = _names_a_key(name)
    return is_sure or (is_possible and bool(_MADE_UP.fullmatch(str(value))))


def may_name_a_key(name: str) -> bool:
    return any(_names_a_key(name))


@functools.lru_cache(maxsize=1024)
def _names_a_key(name: str) -> tuple[bool, bool]:
    name = re.sub(r"[^a-z]", "", name.lower())
    return bool(_KEY_NAME.search(name)), bool(_POSSIBLE_KEY_NAME.search(name))


def keys_in(value: Any) -> Iterator[str]:
    """The keys at any depth of a JSON value. A batch has one for each of its entries."""
    if isinstance(value, list):
        for item in value:
            yield from keys_in(item)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from [str(item)] if is_idempotency_key(name, item) else keys_in(item)
