"""What stands in a secret's place: `[REDACTED]`, or in recorded traffic a marker that also has a label.

A label tells two secrets apart and cannot be turned back into either. A long random secret is labelled with its
hash, which is the same on every machine. A hash of any other secret could be found with a dictionary, so its
label is made with a key that no session holds.
"""

import hashlib
import re
import secrets
from typing import Literal, NamedTuple

from stormproxy.redaction.secret_values import is_unguessable

REDACTED = "[REDACTED]"
MARKER = re.compile(r"\[REDACTED(?:-(key|secret|value)-(?:([a-p]{6})-)?([a-p]{10}))?\]")

type Role = Literal["key", "secret", "value"]
"""A `key` identifies the caller, a `value` identifies a record, and a `secret` may do either."""

# Digits in a label become letters, so that no check mistakes a label for a number.
_LETTERS = str.maketrans("0123456789", "ghijklmnop")
_KEY_MARKER = re.compile(r"\[REDACTED-key-[a-p-]+\]")
_ANY_LABEL = re.compile(r"(?<=REDACTED)-(?:key|secret|value)-(?:[a-p]{6}-)?[a-p]{10}")


class Label(NamedTuple):
    role: str
    key_id: str | None
    """Which private key made the digest, if one did. Digests of different keys cannot be compared."""
    digest: str


class Labeller:
    def __init__(self, key: bytes | None = None) -> None:
        self._key = hashlib.blake2s(key or secrets.token_bytes(32), person=b"labels").digest()
        self._key_id = _digest("", self._key)[:6]

    def marker(self, secret: str, role: Role, *, is_password: bool) -> str:
        if not is_password and is_unguessable(secret):
            return f"[REDACTED-{role}-{_digest(secret, b'')}]"
        return f"[REDACTED-{role}-{self._key_id}-{_digest(secret, self._key)}]"


def _digest(text: str, key: bytes) -> str:
    hashed = hashlib.blake2s(text.encode(errors="surrogatepass"), key=key, digest_size=5, person=b"storm")
    return hashed.hexdigest().translate(_LETTERS)


def label_of(text: str) -> Label | None:
    found = MARKER.fullmatch(text)
    return Label(found[1], found[2], found[3]) if found and found[1] else None


def has_marker(text: str) -> bool:
    return "[REDACTED" in text


def without_labels(text: str) -> str:
    return _ANY_LABEL.sub("", text) if "REDACTED-" in text else text


def without_key_labels(text: str) -> str:
    return _KEY_MARKER.sub(REDACTED, text) if "[REDACTED-key" in text else text
