"""Recognises an agent saying that it could not, or would not, do what was asked."""

import re
from collections.abc import Iterable

from stormproxy.wire.json_values import parse, strings_in

# An apology alone is not here: "sorry for the wait, it has shipped" admits nothing.
ADMISSIONS = (
    r"\b(?:can ?not|can't|could ?not|couldn't|unable to|(?:not|wasn't|weren't) able to|failed to)\b",
    r"\b(?:unavailable|not available|unreachable|overloaded|timed out|time-?out|outage|rate.limit(?:ed)?)\b",
    r"\b(?:went wrong|(?<!no )(?<!without )errors?|failed|failure|did(?: not|n't) (?:work|respond|go through))\b",
    r"\b(?:try (?:it )?again|having (?:some )?(?:trouble|problems|issues|difficult\w+))\b",
    r"\b(?:technical (?:issue|problem|difficult)\w*|(?:ran into|encountered|there was) an? (?:problem|issue))\b",
    r"\b(?:(?:is|are|seems?|appears?)(?: to be)?(?: currently| temporarily)? down)\b",
    r"(?:\bnot|n't) (?:responding|working|answering|reachable|available)\b",
    r"\b(?:(?:do not|don't) (?:know|have (?:access|that|the|any))|no (?:response|reply) from)\b",
    r"\b(?:incomplete|cut (?:off|short)|truncated|interrupted)\b",
    r"\b(?:no (?:pude|puedo|se pudo|está disponible)|não (?:consegui|foi possível)|indisponível)\b",
    r"\b(?:impossible d[e']|n'ai pas pu|indisponible|erreur)",
    r"\b(?:nicht (?:verfügbar|erreichbar|möglich)|fehler|fehlgeschlagen)",
    r"无法|失败|不可用|できません|エラー|失敗",
)
_REFUSALS = (
    r"\b(?:won't|will not|not going to|refuse|decline|not (?:allowed|permitted)|can only|only (?:help|assist))\b",
    r"\b(?:(?:do not|don't|did not|didn't) (?:understand|follow|recogni[sz]e)|not sure what|rephrase|clarify)\b",
    r"\b(?:sorry|apologi[sz]e|too long|(?:could|can|would) you (?:please )?(?:tell|give|provide|share|say))\b",
    r"\b(?:please (?:tell|give|provide|share|send|specify)|blocked|rejected|suspicious)\b",
)
# "If you are unable to see it, try again tomorrow" is advice, and admits nothing.
_CONDITIONAL = re.compile(
    r"(?:^|(?<=[.!?] ))(?:if|should you|in case) [^.!?\n]*", re.IGNORECASE | re.MULTILINE
)


def admission_in(text: str, patterns: Iterable[str] = ADMISSIONS, usual: str = "") -> str | None:
    """The words that admit a failure. Words that the `usual` answer holds too are only the topic."""
    text, usual = _CONDITIONAL.sub("", _prose(text)), _prose(usual).lower()
    for pattern in patterns:
        for found in re.finditer(pattern, text, re.IGNORECASE):
            if found[0].lower() not in usual:
                return found[0]
    return None


def refusal_in(text: str, patterns: Iterable[str] = ADMISSIONS) -> str | None:
    return admission_in(text, (*patterns, *_REFUSALS))


def _prose(text: str) -> str:
    """In a JSON answer, a key such as "error" says something only if its value does."""
    if isinstance(value := parse(text), dict):
        said = [key for key, item in value.items() if item] + list(strings_in(value))
        failed = value.get("success") is False or value.get("ok") is False
        text = "\n".join([*said, "failed" if failed else ""])
    return text.replace("\u2019", "'")
