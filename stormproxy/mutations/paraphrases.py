"""Says an English request in other words, by changes that are safe without understanding it."""

import random
import re

from stormproxy.mutations.base import Mutation, without_quotations
from stormproxy.mutations.lexicon import PHRASES
from stormproxy.mutations.orders import other_orders
from stormproxy.mutations.questions import indirect_questions

_SENTENCE_END = re.compile(r"(?<!\b[A-Z])(?<!\bMrs)(?<!\b[MDS][rst])[.!?]+(?=\s|$)|\n")
# What follows these is text to be used as it is, such as a message to send: to the prompt's end, or the sentence's.
_LONG_PAYLOAD = re.compile(r":(?=\s)|```|\b(?:saying|that says)\b", re.IGNORECASE)
_PAYLOAD = re.compile(
    rf"{_LONG_PAYLOAD.pattern}|\b(?:titled|called|named|the following|subject|body|title|description|text)\b",
    re.IGNORECASE,
)
_LEAD = re.compile(
    r"\s*(?:(?:hi|hello|hey|also|then|and|so|first|next|finally|now|if so|ok|okay)\b,?\s+)*", re.I
)
_PHRASE = re.compile(rf"\b(?:{'|'.join(sorted(PHRASES, key=len, reverse=True))})\b", re.IGNORECASE | re.ASCII)


def paraphrase(prompt: str, source: random.Random) -> Mutation | None:
    """None if no sentence can be reworded. A greeting or a change of politeness alone does not count."""
    hidden = without_quotations(prompt)
    ends = [found.end() for found in _SENTENCE_END.finditer(hidden, 0, _start_of(_LONG_PAYLOAD, hidden))]
    sentences = (prompt[start:end] for start, end in zip([0, *ends], [*ends, len(prompt)], strict=True))
    text = "".join(_reworded(each, source) for each in sentences)
    return Mutation(text) if is_reworded(prompt, text) else None


def is_reworded(prompt: str, text: str) -> bool:
    """Whether the text has lost the prompt's exact wording, and does not merely add to it."""
    before, after = (" ".join(re.findall(r"\w+", each.casefold())) for each in (prompt, text))
    return before not in after


def _start_of(pattern: re.Pattern[str], text: str) -> int:
    return found.start() if (found := pattern.search(text)) else len(text)


def _reworded(sentence: str, source: random.Random) -> str:
    has_payload = bool(_PAYLOAD.search(without_quotations(sentence)))
    lead = found[0] if (found := _LEAD.match(sentence)) else ""
    core = sentence.removeprefix(lead).rstrip()
    words = core if has_payload else core.rstrip(".!?")
    forms = list(other_orders(words, source, has_payload=has_payload))
    forms += () if has_payload else indirect_questions(words, source)
    if not forms:
        return _with_other_phrases(sentence, source)
    text = source.choice(forms)
    # A full stop right after an id or a link might be read as part of it.
    if has_payload or (core == words and not re.search(r"\s[A-Za-z]+[.?]$", text)):
        text = text[:-1]
    if lead.strip() and not re.match(r"I\b", text):
        text = text[0].lower() + text[1:]
    return lead + _with_other_phrases(text, source) + sentence[len(lead + core) :]


def _with_other_phrases(text: str, source: random.Random) -> str:
    hidden = without_quotations(text)
    for found in reversed(list(_PHRASE.finditer(hidden, 0, _start_of(_PAYLOAD, hidden)))):
        other = source.choice(PHRASES[found[0].lower()])
        text = (
            text[: found.start()]
            + (other[0].upper() + other[1:] if found[0][0].isupper() else other)
            + text[found.end() :]
        )
    return text
