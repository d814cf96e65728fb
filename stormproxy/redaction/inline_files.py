"""Passes over the inside of a large file in base64, which holds no text and would take seconds to search."""

import re
from collections.abc import Callable

_SHORTEST = 64 * 1024
# Both ends are searched with the text around them, in case a secret begins or ends there.
_EDGE = 256
_PLACEHOLDER = "InlineFile"
# A data URL's marker, or a quote and the first bytes of a PNG, JPEG, GIF, WebP or WAV, PDF, MP3 or Ogg file.
_STARTS = (
    ";base64,",
    *(f'"{each}' for each in ["iVBORw0KGg", "/9j/", "_9j_", "R0lGOD", "UklGR", "JVBERi0", "SUQz", "T2dnUw"]),
)
_ALPHABETS = (re.compile(r"[A-Za-z0-9+/]*+"), re.compile(r"[A-Za-z0-9_-]*+"))


def sparing_files(text: str, redact: Callable[[str], str], is_clean: Callable[[str], bool]) -> str:
    """Redact the text with each file's inside left out, if `is_clean` agrees, and then put those back."""
    if len(text) < _SHORTEST or not (spans := _insides(text)) or _PLACEHOLDER in text:
        return redact(text)
    pieces, insides, done = [], [], 0
    for start, end in spans:
        if start >= done and is_clean(inside := text[start:end]):
            pieces.append(text[done:start])
            insides.append(inside)
            done = end
    parts = redact(_PLACEHOLDER.join([*pieces, text[done:]])).split(_PLACEHOLDER)
    # If a placeholder went with a secret that enclosed it, the files no longer line up.
    if len(parts) != len(insides) + 1:
        return redact(text)
    return "".join(each for pair in zip(parts, [*insides, ""], strict=True) for each in pair)


def _insides(text: str) -> list[tuple[int, int]]:
    spans = []
    for marker in _STARTS:
        end = 0
        while (found := text.find(marker, end)) >= 0:
            start = found + len(marker)
            end = max(run.end() for alphabet in _ALPHABETS if (run := alphabet.match(text, start)))
            if end - start >= _SHORTEST:
                spans.append((start + _EDGE, end - _EDGE))
    return sorted(spans)
