"""Secrets that have been seen, and are removed wherever they turn up again."""

import json
import re
from collections.abc import Iterator
from urllib.parse import quote

from cachetools import FIFOCache

from stormproxy.redaction.markers import MARKER

_REMEMBERED = 512
_LONGEST = 8192
# A secret shorter than this is removed only where it is a whole word.
_DISTINCTIVE = 12
_JSON_KEY_END = re.compile(r'(\\*")\s?:\s?\Z')
_WORD_START = re.compile(r"(?:\A|[\W_]|\\[nrt]|%[0-9A-F]{2})\Z")


class KnownSecrets:
    def __init__(self) -> None:
        self._pinned: dict[str, str] = {}
        self._recent: FIFOCache[str, str] = FIFOCache(_REMEMBERED)
        self._changes: dict[str, str] | None = None

    def __iter__(self) -> Iterator[str]:
        return iter({**self._pinned, **self._recent})

    def marker_of(self, secret: str) -> str | None:
        return self._pinned.get(secret) or self._recent.get(secret)

    def add(self, secret: str, marker: str, *, is_listed: bool = False) -> None:
        if secret in self._pinned or not _is_worth_keeping(secret, is_listed):
            return
        for form in _forms(secret):
            self._recent[form] = marker
            if self._changes is not None:
                self._changes[form] = marker

    def take_changes(self) -> dict[str, str]:
        """The secrets that were seen since the last call, for another process to merge. The first call gives none."""
        changes, self._changes = self._changes or {}, {}
        return changes

    def merge(self, changes: dict[str, str], *, overrules: bool) -> None:
        """Two processes may give one secret different markers, so one of them must overrule the other."""
        for form, marker in changes.items():
            self._recent[form] = marker if overrules else self._recent.get(form, marker)

    def pin(self, secret: str) -> None:
        """A pinned secret is never forgotten to make room for others."""
        self._pinned |= {form: self._recent.pop(form) for form in _forms(secret) if form in self._recent}

    def pin_all(self) -> None:
        self._pinned |= self._recent
        self._recent.clear()

    def remove_from(self, text: str) -> str:
        present = [each for known in (self._pinned, self._recent) for each in known if each in text]
        for secret in sorted(present, key=len, reverse=True):
            marker = self._pinned.get(secret) or self._recent[secret]
            if len(secret) >= _DISTINCTIVE and not secret.isdecimal():
                text = _replace_anywhere(text, secret, marker)
            else:
                text = _replace_word(text, secret, marker)
        return text


def _is_worth_keeping(secret: str, is_listed: bool) -> bool:
    """Short plain words and numbers, such as the dummy key "ollama", are not kept, as they occur in ordinary text."""
    if "REDACTED" in secret or len(secret) > _LONGEST or not re.search(r"\w\w", secret):
        return False
    if len(secret) >= _DISTINCTIVE:
        return True
    if is_listed:
        return len(secret) >= 5
    return len(secret) >= 7 and bool(re.search(r"[\d!@#$%^&*]", secret) and re.search("[A-Za-z]", secret))


def _forms(secret: str) -> set[str]:
    if secret.isascii() and secret.replace("-", "").replace("_", "").isalnum():
        return {secret}
    return {secret, quote(secret, safe="", errors="replace"), json.dumps(secret)[1:-1]}


def _replace_anywhere(text: str, secret: str, marker: str) -> str:
    """In JSON, a match may begin inside an escape such as `\\n`. Its backslash goes too, or the JSON would break."""
    *before, last = text.split(secret)
    ends_in_an_escape = ((len(each) - len(each.rstrip("\\"))) % 2 for each in before)
    return marker.join(
        [*(each[: len(each) - cut] for each, cut in zip(before, ends_in_an_escape, strict=True)), last]
    )


def _replace_word(text: str, secret: str, marker: str) -> str:
    def replacement(found: re.Match[str]) -> str:
        before = text[max(found.start() - 20, 0) : found.start()]
        if found[0] != secret or not _WORD_START.search(before):
            return found[0]
        if not re.fullmatch(r"-?[\d.]+", secret):
            return marker
        # A number in JSON needs quotes around its marker. Without a key we cannot tell how to escape them.
        if key := _JSON_KEY_END.search(before):
            return key[1] + marker + key[1]
        return (
            found[0] if re.search(r"(?:\d\.|[\[:] ?-|[\[,]\s*)\Z", before) and _ends_item(found) else marker
        )

    return re.sub(rf"{MARKER.pattern}|{re.escape(secret)}(?![^\W_]|\.\d)", replacement, text)


def _ends_item(found: re.Match[str]) -> bool:
    return found.string[found.end() : found.end() + 20].lstrip()[:1] in (",", "]", "}")
