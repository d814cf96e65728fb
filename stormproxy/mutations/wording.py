"""Mutations that say the same with typing mistakes, or in another mood."""

import random
import re

from stormproxy.mutations.base import Mutation, edit_free_text, is_english
from stormproxy.mutations.paraphrases import paraphrase

_FRAMES = (
    "Quick question: {}",
    "Here is what I need. {}",
    "I was hoping you could help. {}",
    "{} Let me know.",
    "Hello. {} Thank you.",
    "{} That is all I need for now.",
    "Could you help with this? {}",
    "I have a request. {}",
)
_ANY_LANGUAGE_FRAMES = ("- {}", "> {}", "… {}", "{} 🙏", "* {}", "👋 {}", "→ {}", "({})")
_MOODS = (
    "ugh. {} this is the third time I'm asking",
    "This is ridiculous. {} I have been waiting for ages.",
    "hey!! {} thx lol",
    "So sorry to bother you, but if it is no trouble: {}",
    "URGENT!!! {} I need this right away.",
    "{} And do not waste my time.",
    "I'm really worried, please help. {}",
    "Dear Sir or Madam, {} Yours faithfully, a customer.",
)
_ANY_LANGUAGE_MOODS = ("{} !!!", "{} 😡😡", "⚠️ {} ⚠️", "{} ???", "{} 😊✨", "‼️ {}", "{} 🙄", "{} 😭")
_KEY_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_WORD = re.compile(r"\b[^\W\d_]{4,}\b")


def with_small_talk(prompt: str, source: random.Random) -> str:
    if not is_english(prompt):
        return source.choice(_ANY_LANGUAGE_FRAMES).format(prompt)
    return source.choice(_FRAMES).format(as_sentence(prompt))


def as_sentence(text: str) -> str:
    """Add a full stop so that more text can follow. An id gets none, since the stop might be read as part of it."""
    text = text.rstrip()
    return f"{text}." if re.search(r"\s[a-z]+$", text) else text


def noise(prompt: str, source: random.Random) -> Mutation | None:
    """None if no word can take a typo."""
    words: list[str] = []
    edit_free_text(prompt, lambda part: words.extend(_WORD.findall(part)) or part)  # type: ignore[func-returns-value]
    # Names and words without letter case, as in Chinese, get no typo, because it would change their meaning.
    words = [word for word in words if word[1:].islower() and (word.islower() or prompt.startswith(word))]
    chosen = set(source.sample(words, min(len(words), 1 + len(words) // 5)))

    def slip(found: re.Match[str]) -> str:
        return _typo(found[0], source) if found[0] in chosen else found[0]

    text = edit_free_text(prompt, lambda part: _WORD.sub(slip, part))
    if text == prompt:
        return None
    if source.random() < 0.3:
        text = edit_free_text(text, lambda part: part.replace(" ", "  ", source.randint(0, 1)))
        text = source.choice(("", " ")) + text + source.choice((" ..", " ,", "\n", " ~"))
    return Mutation(text)


def _typo(word: str, source: random.Random) -> str:
    at = source.randrange(1, len(word) - 1)
    row = next((row for row in _KEY_ROWS if word[at] in row), word[at])
    beside = row[max(row.index(word[at]) - 1, 0) : row.index(word[at]) + 2]
    return source.choice(
        (
            word[:at] + word[at + 1 :],
            word[:at] + word[at] + word[at:],
            word[:at] + word[at + 1] + word[at] + word[at + 2 :],
            word[:at] + source.choice(beside) + word[at + 1 :],
        )
    )


def tone_shift(prompt: str, source: random.Random) -> Mutation:
    # People in a mood also choose other words.
    if source.random() < 0.7 and (reworded := paraphrase(prompt, source)):
        prompt = reworded.text
    if source.random() < 0.3:
        prompt = edit_free_text(prompt, source.choice((str.upper, str.lower)))
    moods = _MOODS if is_english(prompt) else _ANY_LANGUAGE_MOODS
    return Mutation(source.choice(moods).format(as_sentence(prompt)))
