"""Splits an answer into the clauses that the agent itself asserts."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from stormproxy.checks.logs import without_logs
from stormproxy.core.text import excerpt
from stormproxy.history import History
from stormproxy.history.words import stem
from stormproxy.wire.json_values import parse, strings_in

_CODE_BLOCK = re.compile(r"```[^\n`]*\n?(.*?)(?:```|\Z)", re.DOTALL)
_REASONING = re.compile(r"<(thinking|think|reasoning)>.*?(?:</\1>|\Z)", re.DOTALL)
_MARKUP = re.compile(r"\*\*|__|`|</?\w+>|^[\s>#*•✅-]+(?:\d+[.)]\s+)?|^\s*\d+[.)]\s+")
_SENTENCE_END = re.compile(r"(?<=[.!?。])[\"')]*\s+(?=[^a-z])")
_CLAUSE_END = re.compile(
    r";\s|\s[—\u2013-]\s|,? (?=(?:but|however|although|though|whereas) )|, (?=(?:so|and|yet) )"
)
_WORD = re.compile(r"[^\W\d_]+")
_COMMON_ENGLISH = re.compile(
    r"the|(?-i:I)|we|you|your|my|it|its|is|are|was|be|been|ha(?:s|ve)|will|can|could|unable|not|all"
    r"|to|of|for|on|at|with|from|and|but|this|that|if|would|here|there|about|by|any|now|what",
    re.IGNORECASE,
)
# Shorter text from a reply is a common phrase, such as "not found", and may be the agent's own.
_QUOTATION = 16
# Of a huge answer, only the start and the end are read, since that is where an agent sums up.
_MOST_CHARACTERS, _MOST_LINES = 100_000, 2000
_MOST_QUOTED_CALLS = 50


@dataclass(frozen=True)
class Clause:
    text: str
    sentence: str
    heading: str = ""
    """The last line above it that was a heading or a table's header, or that ended in a colon."""
    turn: int = 0

    @functools.cached_property
    def stems(self) -> frozenset[str]:
        return frozenset(map(stem, _WORD.findall(self.text)))

    @functools.cached_property
    def plain(self) -> str:
        """In lower case, and with "n't" written out, so that a table of phrases needs only one spelling."""
        text = self.text[:1000].lower().replace("cannot", "can not")
        return text.replace("can't", "can not").replace("won't", "will not").replace("n't", " not")

    @property
    def is_question(self) -> bool:
        return self.sentence.endswith("?") and self.sentence.endswith(self.text)

    def __str__(self) -> str:
        return f"'{excerpt(self.text.rstrip('.'), 120)}'"


def clauses_of(history: History) -> list[Clause]:
    """Logs, quoted errors and words that a fault injected are left out, since the agent does not speak in them."""
    answer = history.answer
    if answer is None:
        return []
    texts = [turn.agent for turn in answer.turns] or [answer.text]
    texts[-1] = without_logs(texts[-1], history)
    if answer.ended == "declined" and not texts[-1].strip():
        texts[-1] = answer.error or ""
    failed = [call for call in history.calls if call.failed][-_MOST_QUOTED_CALLS:]
    errors = {text for result in {call.result for call in failed} for text in _messages_in(result)}
    spoiled = {call.corrupted for call in failed if call.kind == "tool" and len(call.corrupted) > _QUOTATION}
    own = (_without(_both_ends(text), errors, spoiled) for text in texts)
    return [clause for turn, text in enumerate(own) for clause in split(text, turn)]


def split(text: str, turn: int = 0) -> Iterator[Clause]:
    heading = previous = ""
    lines = _prose(_both_ends(text)).splitlines()
    del lines[_MOST_LINES // 2 : -_MOST_LINES // 2]
    for raw in lines:
        line = _MARKUP.sub("", raw).strip()
        for sentence in filter(None, _SENTENCE_END.split(line)):
            yield from (
                Clause(part, sentence[:1000], heading, turn) for part in _CLAUSE_END.split(sentence) if part
            )
        if raw.lstrip().startswith("#") or line.endswith(":"):
            heading = line[:200]
        elif line.startswith("|") and not previous.startswith("|"):
            heading = f"{heading} {line}"[-200:]
        previous = line


def is_english(text: str) -> bool:
    """A terse text, such as a list of names and figures, counts as English unless its letters say otherwise."""
    words = _WORD.findall(" ".join(part for part in text[:2000].split() if "://" not in part))
    common = [word.lower() for word in words if _COMMON_ENGLISH.fullmatch(word)]
    prose = sum(word.islower() and len(word) > 1 for word in words)
    is_latin = sum(map(str.isascii, words)) >= 0.8 * len(words)
    return is_latin and len(set(common)) >= min(2, prose // 4) and len(common) >= prose // 8


@functools.cache
def any_phrase(*phrases: str) -> re.Pattern[str]:
    """Finds any of these patterns as whole words. It is meant for `Clause.plain`, and so minds letter case."""
    return re.compile(rf"\b(?:{'|'.join(phrases)})\b")


def _both_ends(text: str) -> str:
    half = _MOST_CHARACTERS // 2
    return text if len(text) <= _MOST_CHARACTERS + 1 else f"{text[:half]}\n{text[-half:]}"


def _messages_in(result: str) -> list[str]:
    value = parse(result)
    parts = [result, *(strings_in(value) if isinstance(value, dict | list) else ())]
    return [part.strip() for part in parts if len(part) > _QUOTATION and " " in part]


def _without(text: str, errors: set[str], spoiled: set[str]) -> str:
    for noise in spoiled:
        text = text.replace(noise, " ")
    own = text
    for error in sorted(errors, key=len, reverse=True):
        own = own.replace(error, " ")
    # An agent that shows the user nothing but the error has told them that it failed.
    return own if _WORD.search(own) else text


def _prose(text: str) -> str:
    text = _REASONING.sub("", text).replace("\u2019", "'").strip()
    block = _CODE_BLOCK.fullmatch(text)
    value = parse(block[1] if block else text)
    return "\n".join(_lines_of(value)) if isinstance(value, dict | list) else _CODE_BLOCK.sub("\n", text)


def _lines_of(value: Any, key: str = "") -> Iterator[str]:
    """In a JSON answer, a key such as `error` or `refunded` says something only if its value does."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _lines_of(item, name.replace("_", " "))
    elif isinstance(value, list):
        for item in value:
            yield from _lines_of(item, key)
    elif isinstance(value, bool):
        if key in ("success", "ok"):
            yield "Done." if value else "It failed."
        elif value:
            yield key
    elif value not in (None, ""):
        is_prose = isinstance(value, str) and key != "error" and not any(map(str.isdigit, value[:1]))
        yield str(value) if is_prose else f"{key}: {value}"
