"""Removes what a user names, or personal data, and leaves JSON as JSON."""

import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, unquote_plus

from stormproxy.errors import UserError
from stormproxy.session.personal import personal_data
from stormproxy.wire.json_values import parse, serialise

REDACTED = "[REDACTED]"
_JSON_VALUE = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*')
_JSON_LINE = re.compile(r"^(data: ?)?([{\[].*)$", re.MULTILINE)
_ENCODED = re.compile(r"(?<![\w.~%+-])[\w.~-]*+[%+][\w.~%+-]*+")
_WORD = re.compile(r"\S+")


class Mask:
    """Each word of a match is replaced by itself, so that a replay can still tell where the match ends."""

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

    def __call__(self, text: str) -> str:
        if isinstance(parse(text), dict | list):
            return _JSON_VALUE.sub(self._in_value, text)
        pieces, done = [], 0
        for line in _JSON_LINE.finditer(text):
            if isinstance(parse(line[2]), dict | list):
                pieces += [self._in_prose(text[done : line.start(2)]), self(line[2])]
                done = line.end()
        return "".join([*pieces, self._in_prose(text[done:])])

    def _in_value(self, found: re.Match[str]) -> str:
        value = json.loads(found[0]) if found[0].startswith('"') else found[0]
        if (masked := self(value)) == value:
            return found[0]
        masked = masked if found[0].startswith('"') else REDACTED
        return json.dumps(masked) if found[0].isascii() else serialise(masked).decode()

    def _in_prose(self, text: str) -> str:
        text = self._plainly(text)
        return _ENCODED.sub(self._in_encoded, text) if "%" in text or "+" in text else text

    def _in_encoded(self, found: re.Match[str]) -> str:
        masked = self._plainly(decoded := unquote_plus(found[0]))
        return found[0] if masked == decoded else quote(masked, safe="[]", errors="replace")

    def _plainly(self, text: str) -> str:
        if REDACTED in text:
            return REDACTED.join(map(self._plainly, text.split(REDACTED)))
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
