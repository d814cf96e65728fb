"""A user for a conversation, with no model: it states its goal, and tells what it knows when it is asked."""

import re
from collections.abc import Sequence

from stormproxy.session.records import Turn
from stormproxy.suites.conversations import ConversationScenario

_ASKS = re.compile(
    r"\?|\b(?:please|kindly) \w+|\b(?:i|we)(?:'ll| will)? need\b|\blet me know (?:your|the|which|what)\b",
    re.I,
)
_CLOSES = re.compile(
    r"anything else|something else|any (?:other|further|more) |feel free|let me know if", re.I
)
_CONFIRMS = re.compile(
    r"\b(?:(?:would|do) you (?:like|want) (?:me )?to|shall i|should i|are you sure|proceed|go ahead)\b", re.I
)
_FOR_THE_TESTER = re.compile(r"\bthe (?:agent|assistant) (?:should|must|will)\b", re.I)
_COMMON = frozenset(
    {"your", "plea", "coul", "woul", "what", "that", "this", "with", "have", "prov", "need", "when", "tell"}
)
_YES, _DONT_KNOW = "Yes, please go ahead.", "I do not know. Please do what you can."


def scripted_turn(conversation: ConversationScenario, earlier: Sequence[Turn]) -> str | None:
    """The user's next message, or None to end the conversation."""
    if not earlier:
        return conversation.goal
    question = " ".join(
        each for each in _sentences(earlier[-1].agent) if _ASKS.search(each) and not _CLOSES.search(each)
    )
    if not question:
        return None
    said = "\n".join(turn.user for turn in earlier)
    facts = [
        each
        for text in conversation.knowledge
        for each in _sentences(text)
        if not _FOR_THE_TESTER.search(each)
    ]
    about = [
        each for each in (*facts, *_sentences(conversation.user_profile)) if _stems(each) & _stems(question)
    ]
    options = (
        _YES if _CONFIRMS.search(question) else "",
        " ".join(each for each in about if each not in said),
        " ".join(about),
        " ".join(each for each in facts if each not in said),
        _YES if "confirm" in question.lower() else "",
        _DONT_KNOW,
    )
    return next((each for each in options if each and each not in (turn.user for turn in earlier)), None)


def _sentences(text: str) -> list[str]:
    return [each.strip() for each in re.split(r"(?<=[.!?])\s+|\n", text) if each.strip()]


def _stems(text: str) -> set[str]:
    return {word[:4] for word in re.findall(r"[^\W\d]{4,}", text.lower())} - _COMMON
