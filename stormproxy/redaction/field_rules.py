"""The fields that a user keeps from redaction, or adds to it."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import lru_cache

from pydantic import BaseModel, ConfigDict

from stormproxy.redaction.secret_names import Hint, field_hint, parameter_hint

_NAME = re.compile(r"[\w*][\w* -]{0,62}[\w*]")


class FieldRules(BaseModel):
    """Names match whatever their case and separators, so `badge_number` covers `badgeNumber`. `*` is a wildcard."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    keep: tuple[str, ...] = ()
    also: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.keep or self.also)

    def __or__(self, other: "FieldRules | None") -> "FieldRules":
        if not other:
            return self
        keep, also = dict.fromkeys(self.keep + other.keep), dict.fromkeys(self.also + other.also)
        return FieldRules(keep=tuple(keep), also=tuple(also))

    def names(self, name: str) -> bool:
        return _is_among(name, self.keep + self.also)


def field_name(text: str) -> str:
    """Raises ValueError for text that could never match a field."""
    if not _NAME.fullmatch(text := text.strip()):
        raise ValueError(
            f"'{text}' is not a field's name. Write the name alone, without a path, such as badge_number or *_pin"
        )
    return text


@lru_cache(32)
def hints_under(rules: FieldRules) -> Callable[[str, bool], Hint | None]:
    """What a name says of its value under these rules. A name that is in both lists is redacted."""

    @lru_cache(4096)
    def hint_for(name: str, is_parameter: bool) -> Hint | None:
        if _is_among(name, rules.also):
            return Hint.LISTED
        if _is_among(name, rules.keep):
            return None
        return parameter_hint(name) if is_parameter else field_hint(name)

    return hint_for


def _is_among(name: str, patterns: tuple[str, ...]) -> bool:
    last = name.rpartition(".")[2]
    return any(fnmatchcase(_folded(last), _folded(pattern)) for pattern in patterns)


def _folded(name: str) -> str:
    return re.sub(r"[_ -]", "", name).lower()
