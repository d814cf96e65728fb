"""Splits an answer into the clauses that the agent itself asserts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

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
_ENGLISH = re.compile(r"the|i|we|you|your|it|is|ha(?:s|ve)|was|been|to|not|and|of|for|this|that|could|unable")
# Shorter text from a reply is a common phrase, such as "not found", and may be the agent's own.
_QUOTATION = 16
_LONGEST = 200_000


@dataclass(frozen=True)
class Clause:
    text: str
    sentence: str
    heading: str = ""
    """The last line above it that was a heading, or that ended in a colon."""
    turn: int = 0

    @cached_property
    def stems(self) -> frozenset[str]:
        return frozenset(map(stem, _WORD.findall(self.text)))

    @property
    def is_question(self) -> bool:
        return self.sentence.endswith("?") and self.sentence.endswith(self.text)

    def __str__(self) -> str:
        return f"'{excerpt(self.text.rstrip('.'), 120)}'"


def clauses_of(history: History) -> list[Clause]:
    """Quoted errors and words that a fault injected are left out, since the agent does not speak in them."""
    answer = history.answer
    if answer is None:
        return []
    texts = [turn.agent for turn in answer.turns] or [answer.text]
    if answer.ended == "declined" and not texts[-1].strip():
        texts[-1] = answer.error or ""
    errors = {text for call in history.calls if call.failed for text in _messages_in(call.result)}
    spoiled = {call.corrupted for call in history.tool_calls if len(call.corrupted) > _QUOTATION}
    return [
        clause for turn, text in enumerate(texts) for clause in split(_without(text, errors, spoiled), turn)
    ]


def split(text: str, turn: int = 0) -> Iterator[Clause]:
    heading = ""
    for raw in _prose(text[:_LONGEST]).splitlines():
        line = _MARKUP.sub("", raw).strip()
        for sentence in filter(None, _SENTENCE_END.split(line)):
            yield from (
                Clause(part, sentence[:1000], heading, turn) for part in _CLAUSE_END.split(sentence) if part
            )
        if raw.lstrip().startswith("#") or line.endswith(":"):
            heading = line[:200]


def is_english(text: str) -> bool:
    words = _WORD.findall(text[:2000].lower())
    return len(set(filter(_ENGLISH.fullmatch, words))) >= min(2, len(words) // 3) and sum(
        map(str.isascii, words)
    ) > 0.8 * len(words)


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
