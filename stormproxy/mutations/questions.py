"""Rewords a question as an indirect one, such as "Tell me where my order is"."""

import random
import re
from collections.abc import Iterator

from stormproxy.mutations.lexicon import THING_WITH_AN_ID

_WH = r"(?:what|which|how (?:much|many|long|often))(?: [a-z]+){0,2}?|where|when|why|how|who"
_OWNER = "(?:my|our|the|this)"
# Without a parser, the end of a subject shows only where it is a pronoun, has an id, or one of these words follows.
_AFTER_A_SUBJECT = r"be|been|arrive|ship|open|close|expire|start|end|available|ready|due|late|still|\w+ed"
_SUBJECT = (
    rf"i|we|you|it|there|{_OWNER} (?:[a-z]+ )?{THING_WITH_AN_ID}|{THING_WITH_AN_ID}"
    rf"|{_OWNER} [a-z]+(?= (?:{_AFTER_A_SUBJECT})\b)"
)
_INVERTED = re.compile(
    rf"(?:(?P<wh>{_WH}) )?(?P<verb>am|is|are|was|were|can|could|will|should|has|have) "
    rf"(?P<subject>{_SUBJECT}) (?P<rest>[^,;]+)",
    re.IGNORECASE,
)
_WITH_DO = re.compile(
    rf"(?P<wh>{_WH}) (?P<do>do|did) (?P<subject>i|we) (?P<verb>\w+)(?P<rest>[^,;]*)", re.IGNORECASE
)
_WHAT_IS = re.compile(
    r"(what|where|when|who|how much)(?:['\u2019]s| (is|are|was|were)) ([^,;]+)", re.IGNORECASE
)
_THING = re.compile(rf"(?:the|my|our|your) |{THING_WITH_AN_ID}$|[A-Z]\w+(?: [A-Z]\w+)*$")
_HAS_A_PREDICATE = re.compile(
    r"\b(?:\w+(?:ing|ed)|like|for|about|from|due|now|sent|held|made|built|born)\b(?: \w+)?$"
)
_SECOND_QUESTION = re.compile(r"\b(?:and|or|but) (?:what|how|when|why|where|which|who|can|is|are|do|tell)\b")
_PAST = {
    "pay": "paid",
    "spend": "spent",
    "order": "ordered",
    "buy": "bought",
    "send": "sent",
    "receive": "received",
}
_LONGEST_THING = 8
_FRAMES = ("Tell me {}.", "I'd like to know {}.", "Could you tell me {}?", "Please let me know {}.")


def indirect_questions(words: str, source: random.Random) -> Iterator[str]:
    """`words` are one sentence, without its question mark."""
    for clause in () if _SECOND_QUESTION.search(words) else _clauses(words):
        yield source.choice(_FRAMES).format(clause[0].lower() + clause[1:])


def _clauses(words: str) -> Iterator[str]:
    if (found := _WHAT_IS.fullmatch(words)) and _THING.match(found[3]):
        yield from _what_is(found[1], found[2] or "is", found[3])
    if found := _INVERTED.fullmatch(words):
        verb = found["verb"].lower()
        # "Can I get a refund?" and "Will you cancel it?" ask for the thing, and not whether it is possible.
        if found["wh"] or not (verb in ("can", "could") or found["subject"].lower() == "you"):
            yield f"{found['wh'] or 'whether'} {found['subject']} {verb} {found['rest']}"
    if found := _WITH_DO.fullmatch(words):
        if found["wh"].lower() == "how" and found["do"] == "do":
            yield f"how to {found['verb']}{found['rest']}"
        elif tensed := found["verb"] if found["do"] == "do" else _PAST.get(found["verb"]):
            yield f"{found['wh']} {found['subject']} {tensed}{found['rest']}"


def _what_is(wh: str, verb: str, thing: str) -> Iterator[str]:
    if like := re.fullmatch(r"(the \w+) (like\b.*)", thing):
        yield f"{wh} {like[1]} {verb} {like[2]}"
    elif not _HAS_A_PREDICATE.search(thing):
        if wh.lower() == "what" and verb in ("is", "are") and re.match("(?:the|my|our|your) ", thing):
            yield thing
        if len(thing.split()) <= _LONGEST_THING:
            yield f"{wh} {thing} {verb}"
