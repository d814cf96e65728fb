"""A scope limits faults to some of the users: those whose requests match, or a sticky share of them."""

import hashlib
import re
from collections.abc import Collection
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from stormproxy.config.documents import ConfigModel, fold, problem_at
from stormproxy.config.shares import Share
from stormproxy.core.text import percent
from stormproxy.dialects import ApiCall
from stormproxy.rules.matching import Match
from stormproxy.wire.messages import header

_CONVERSATION = "conversation"


def _unit(text: str) -> str:
    if fold(text) == _CONVERSATION:
        return _CONVERSATION
    if found := re.fullmatch(r"header\s*:\s*([\w!#$%&'*+.^`|~-]+)", fold(text)):
        return f"header:{found[1]}"
    raise ValueError(f"'{text}' is not a way to tell users apart; write conversation, or \"header:NAME\"")


class Scope(ConfigModel):
    """Who may be faulted. If both `sample` and `match` are given, both must hold."""

    sample: Share | None = None
    """The share of conversations, or of a header's values, such as 10%."""
    by: Annotated[str, AfterValidator(_unit)] = _CONVERSATION
    """What is sampled: `conversation` or `header:NAME`."""
    seed: int = 0
    """Another seed gives another sample. A game day draws one if none is given."""
    match: Match | None = None
    """What a request must be like, as in a rule."""

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if self.match is not None and self.match == Match():
            raise problem_at("match", "is empty, so it would hold for everyone; give it a key such as header")
        if self.sample is None and (self.match is None or "by" in self.model_fields_set):
            raise ValueError("'sample' is missing; add one such as 10%, or give only a 'match'")
        return self

    @property
    def header(self) -> str | None:
        return None if self.by == _CONVERSATION else self.by.removeprefix("header:")

    @property
    def samples_conversations(self) -> bool:
        return self.sample is not None and self.header is None

    def covers(self, call: ApiCall, parent: ApiCall | None, conversations: Collection[str]) -> bool:
        """`conversations` are all those that the call may belong to. Every one of them must be in the sample."""
        if self.match and not any(self.match.describes(each) for each in (call, parent) if each):
            return False
        if self.sample is None:
            return True
        keys = [header(call.request.headers, self.header).strip()] if self.header else conversations
        return bool(keys) and all(key and self._draw(key) < self.sample for key in keys)

    def _draw(self, key: str) -> float:
        digest = hashlib.sha256(f"{self.seed}:{key}".encode(errors="replace")).digest()
        return (int.from_bytes(digest[:8]) >> 11) / 2**53

    def __str__(self) -> str:
        unit = f"the values of {self.header}" if self.header else "conversations"
        parts = [] if self.sample is None else [f"{percent(self.sample)} of {unit}"]
        if self.match:
            # The values are left out, because a tenant may be named by its API key.
            parts.append(f"requests that match by {' and '.join(sorted(self.match.model_fields_set))}")
        return ", among ".join(parts)
