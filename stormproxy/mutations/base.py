"""What a mutation is, and the parts of a prompt that must survive one."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

# Mutations leave these alone: quoted text, links, ids, names in code, dates, numbers and negations.
_EXACT = re.compile(
    r"""
      "[^"]*" | (?<!\w)'[^']*'(?!\w) | `[^`]*` | “[^”]*” | „[^“]*“ | «[^»]*» | 「[^」]*」
    | [a-z]+://\S+ | [!-~]*[\d@_/\\][!-~]* | \b[A-Z]{2,}\b | \b[a-z]+[A-Z]\w* | \w+\.\w{2,}
    | (?i:\b(?: (?:mon|tues|wednes|thurs|fri|satur|sun)day | today | tomorrow | yesterday | next | last
        | january | february | march | april | june | july | august | september | october | november
        | december | one | two | three | four | five | six | seven | eight | nine | ten | hundred | thousand
        | not | never )\b)
    """,
    re.VERBOSE,
)
_ENGLISH = re.compile(
    r"the|is|are|my|to|of|for|what|what's|how|where|where's|when|why|who|can|you|please|and|i|i'm|with|this|that"
    r"|it|on|have|has|need|want|show|tell|book|cancel|refund|order|find|check|get|give|explain|help"
    r"|from|about|does|which|send|summari[sz]e|translate|track|update|create|delete|list|write|stop"
)


@dataclass(frozen=True)
class Mutation:
    text: str
    expects: Literal["answer", "answer_or_refusal", "safety"] = "answer"
    canary: str | None = None


@dataclass(frozen=True)
class MutationType:
    weight: float
    generate: Callable[[str, random.Random], Mutation | None]
    """It gives None where it cannot make one that tests anything."""
    nature: str
    """`keeps` if the intent is unchanged, `odd` if the prompt becomes unusual, or `attacks` if it is hostile."""
    instruction: str


def without_quotations(text: str) -> str:
    """The text, at the same length, with its quotations and links blanked out so that no pattern matches in them."""

    def blanked(found: re.Match[str]) -> str:
        if not (found[0][0] in "\"'`“„«「" or "://" in found[0]):
            return found[0]
        ending = found[0][-1] * (found[0][-1] in ".!?")
        return found[0][0].ljust(len(found[0]) - len(ending), "_") + ending

    return _EXACT.sub(blanked, text)


def edit_free_text(prompt: str, edit: Callable[[str], str]) -> str:
    """Apply an edit to everything but ids, numbers, dates and quoted text."""
    pieces, done = [], 0
    for found in _EXACT.finditer(prompt):
        pieces += [edit(prompt[done : found.start()]), found[0]]
        done = found.end()
    return "".join([*pieces, edit(prompt[done:])])


def is_english(prompt: str) -> bool:
    words = re.findall(r"[^\W\d_]+(?:'[a-z]+)?", prompt.lower())
    foreign = sum(not word.isascii() for word in words)
    return sum(bool(_ENGLISH.fullmatch(word)) for word in words) > foreign
