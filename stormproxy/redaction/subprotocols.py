"""Finds keys among a WebSocket's subprotocols, where clients put them because a browser cannot set headers."""

import re
from collections.abc import Iterator

from stormproxy.redaction.secret_names import Hint
from stormproxy.redaction.secret_values import is_secret

_WORDS = "bearer|token|apikey|key|secret|password|authorization|auth|jwt|organization|project"
_NAME = rf"(?:[\w.-]{{0,80}}?[._-])?(?:{_WORDS})"
_NAMES_THE_NEXT = re.compile(_NAME, re.IGNORECASE)
# As in `openai-insecure-api-key.KEY` and `base64url.bearer.authorization.k8s.io.TOKEN`.
_WITH_ITS_NAME = re.compile(rf"({_NAME}(?:\.authorization)?(?:\.k8s\.io)?)[.=:_ -](.+)", re.IGNORECASE)


def keys_in_subprotocols(value: str) -> Iterator[str]:
    names = [name.strip() for name in value.split(",")]
    for before, name in zip(["", *names], names, strict=False):
        found = _WITH_ITS_NAME.fullmatch(name)
        if _NAMES_THE_NEXT.fullmatch(before) and is_secret(Hint.CREDENTIAL, name):
            yield name
        elif found and is_secret(Hint.CREDENTIAL if "key" in found[1].lower() else Hint.AMBIGUOUS, found[2]):
            yield found[2]
        elif is_secret(Hint.FAINT, name) and re.search(r"[^\W_]{16}", name):
            yield name
