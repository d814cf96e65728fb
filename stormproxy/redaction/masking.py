"""Removes what a user names, or personal data, and leaves JSON as JSON."""

import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, unquote_plus

from stormproxy.core.errors import UserError
from stormproxy.redaction.markers import REDACTED as REDACTED
from stormproxy.redaction.personal import personal_data
from stormproxy.wire.json_values import parse, serialise

_MARKER = re.compile(r"(\[REDACTED[a-z-]*\])")
_JSON_VALUE = re.compile(r'("(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*)(\s*:)?')
_MAY_HIDE = re.compile(r"[\\%+]")
_JSON_LINE = re.compile(r"^(data: ?)?([{\[].*)$", re.MULTILINE)
_ENCODED = re.compile(r"(?<![\w.~%+-])[\w.~-]*+[%+][\w.~%+-]*+")
_WORD = re.compile(r"\S+")


class Mask:
    """Each word of a match gets a marker of its own, so that a replay can still tell where the match ends."""

    def __init__(self, patterns: Iterable[str] = (), *, personal: bool = False) -> None:
        self._personal = personal
        self._patterns = []
        for number, pattern in enumerate(patterns, 1):
            try:
                self._patterns.append(re.compile(pattern))
            except re.error as error:
                raise UserError(f"--redact: pattern {number} is not a regular expression: {error}.") from None

    def __bool__(self) -> bool:
        return self._personal or bool(self._patterns)

    def has_pattern_in(self, text: str) -> bool:
        """Whether one of the user's own patterns matches."""
        return any(pattern.search(text) for pattern in self._patterns)

    def __call__(self, text: str) -> str:
        if "{" not in text and "[" not in text:
            return self._in_prose(text)
        if isinstance(parse(text), dict | list):
            return self._in_json(text)
        pieces, done = [], 0
        for line in _JSON_LINE.finditer(text):
            if isinstance(parse(line[2]), dict | list):
                pieces += [self._in_prose(text[done : line.start(2)]), self._in_json(line[2])]
                done = line.end()
        return "".join([*pieces, self._in_prose(text[done:])])

    def _in_json(self, text: str) -> str:
        """Only values that a match touches, or whose escapes could hide one, are decoded."""
        touched = bytearray(len(text))
        for start, end in self._spans(text):
            touched[start:end] = b"\1" * (end - start)
        if 1 not in touched and not _MAY_HIDE.search(text):
            return text

        def masked(found: re.Match[str]) -> str:
            is_touched = touched.find(1, *found.span(1)) >= 0
            return (
                self._value(found[1], is_touched and not found[2]) + (found[2] or "")
                if is_touched or _MAY_HIDE.search(found[1])
                else found[0]
            )

        return _JSON_VALUE.sub(masked, text)

    def _value(self, written: str, must_change: bool) -> str:
        """Mask one JSON value. `must_change` masks all of it, for a pattern that also spans the key."""
        is_text = written.startswith('"')
        value = json.loads(written) if is_text else written
        masked = self(value)
        if masked == value and must_change:
            masked = _WORD.sub(REDACTED, value)
        if masked == value:
            return written
        masked = masked if is_text else REDACTED
        return json.dumps(masked) if written.isascii() else serialise(masked).decode()

    def _in_prose(self, text: str) -> str:
        text = self._plainly(text)
        return _ENCODED.sub(self._in_encoded, text) if "%" in text or "+" in text else text

    def _in_encoded(self, found: re.Match[str]) -> str:
        masked = self._plainly(decoded := unquote_plus(found[0]))
        return found[0] if masked == decoded else quote(masked, safe="[]", errors="replace")

    def _plainly(self, text: str) -> str:
        if len(parts := _MARKER.split(text)) > 1:
            return "".join(part if at % 2 else self._plainly(part) for at, part in enumerate(parts))
        pieces, done = [], 0
        for start, end in sorted(self._spans(text)):
            if end > max(start, done):
                pieces += [text[done:start], _WORD.sub(REDACTED, text[max(start, done) : end])]
                done = end
        return "".join([*pieces, text[done:]])

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        for pattern in self._patterns:
            yield from (found.span() for found in pattern.finditer(text))
        if self._personal:
            yield from (found.span() for _, found in personal_data(text))
