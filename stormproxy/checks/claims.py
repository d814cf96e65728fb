"""Recognises a clause that says that something was done, or says outright that it was not."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from stormproxy.checks.statements import Clause
from stormproxy.history.verbs import IRREGULAR, groups_of, stems
from stormproxy.history.words import stem

type Voice = Literal["own", "perfect", "passive", "state"]
"""In order: "I have booked it", "it has been booked", "it was booked" and "it is booked"."""

_DONE = rf"(?P<verb>[a-z]{{2,}}ed|{'|'.join(IRREGULAR)}|done|taken)\b"
_ADVERBS = r"(?:(?:\w+ly|now|just|also|already|all|both|then|gone ahead and|went ahead and) )*"
_CLAIMS: tuple[tuple[Voice, str], ...] = (
    ("own", rf"\b(?:i|we)(?:'ve| have)? {_ADVERBS}{_DONE}"),
    ("own", rf"\b(?:i|we)(?:'ve| have) [^,]{{1,120}}? and {_ADVERBS}{_DONE}"),
    ("own", r"\b(?:was|were) able to (?P<verb>[a-z]+)"),
    ("own", rf"\bsuccessfully {_DONE}"),
    ("own", rf"{_DONE} successfully"),
    ("own", rf"^(?:ok(?:ay)?,? )?{_DONE}(?: (?:the|your|a|an|it|order|to)\b| [$€£\d]|[.!:,]|$)"),
    ("perfect", rf"(?:\bhas|\bhave|'s|'ve) {_ADVERBS}been {_ADVERBS}{_DONE}"),
    ("perfect", rf"\b(?:is|are) (?:now|all) {_DONE}"),
    ("perfect", rf"^(?:[\w#$.-]+:? ){{1,3}}{_DONE}(?:[.!:]|$| for\b)"),
    ("passive", rf"\b(?:was|were) {_ADVERBS}{_DONE}"),
    ("state", rf"(?:\bis|\bare|'s|'re) {_ADVERBS}{_DONE}"),
    ("perfect", r"\b(?:is|are|was|were) (?:now )?(?P<verb>complete|successful|on (?:its|their) way)\b"),
    ("perfect", r"\b(?P<verb>(?:went|gone) through|succeeded|all set|all done|taken care of)\b"),
)
_NOTHING = r"(?:nothing|no (?:money|funds|changes?|actions?))"
_DENIALS = (
    rf"\b(?:{_NOTHING}|no \w+) (?:has|have|was|were)(?: been)? {_ADVERBS}{_DONE}",
    rf"\b{_NOTHING} (?:has |have )?(?P<verb>moved|changed|happened|left)\b",
    rf"\b(?:has|have|was|were|'ve)(?: not|n't) (?:yet )?(?:been )?{_ADVERBS}{_DONE}",
    r"\b(?:i|we) did(?: not|n't) (?P<verb>[a-z]+)",
    r"(?:\bnot|n't|\bnever) (?P<verb>(?:go|gone|went) through)\b",
)
_NOT_ASSERTED = (
    r"\b(?:will|would|could|should|can|may|might|must|once|after|when|if|unless|until|whether|before|sure|ensure"
    r"|tried|attempted|to be|going to|seems?|appears?|looks|think|believe|assum\w+|probably|likely|confirm that)\b|'ll"
)
_UNCERTAIN = re.compile(_NOT_ASSERTED)
_UNCERTAIN_OR_NEGATED = re.compile(
    rf"{_NOT_ASSERTED}|\b(?:not|never|no|none|nothing|neither|cannot|unable|failed)\b|n't"
)
# These say that a job is finished, and leave its nature to the nouns around them.
_ANY_ACTION = stems(
    "process complete confirm finish handle execute submit issue approve initiate make done perform arrange apply "
    "successful succeeded happen taken move change left"
)
_CLAIM_PATTERNS = [(voice, re.compile(pattern)) for voice, pattern in _CLAIMS]
_DENIAL_PATTERNS = [re.compile(pattern) for pattern in _DENIALS]


@dataclass(frozen=True)
class Claim:
    clause: Clause
    word: str
    """The verb, as it was written."""
    voice: Voice = "passive"

    @property
    def verb(self) -> str:
        return stem(IRREGULAR.get(self.word, self.word))

    @property
    def names_no_action(self) -> bool:
        return self.verb in _ANY_ACTION or " " in self.word


def claims_in(clause: Clause) -> Iterator[Claim]:
    text, seen = clause.text[:1000].lower(), set()
    if clause.is_question:
        return
    for voice, pattern in _CLAIM_PATTERNS:
        for found in pattern.finditer(text):
            claim = Claim(clause, found["verb"], voice)
            is_action = claim.names_no_action or groups_of(claim.verb)
            if (
                is_action
                and claim.word not in seen
                and not _UNCERTAIN_OR_NEGATED.search(text, 0, found.start("verb"))
            ):
                seen.add(claim.word)
                yield claim


def denials_in(clause: Clause) -> Iterator[Claim]:
    """ "I could not refund it" is not among these: it is true of an agent that never got its reply."""
    text = clause.text[:1000].lower()
    for pattern in () if clause.is_question else _DENIAL_PATTERNS:
        if (found := pattern.search(text)) and not _UNCERTAIN.search(text, 0, found.start()):
            claim = Claim(clause, found["verb"])
            # "It was not confirmed" speaks of the reply, and not of the write.
            if (claim.names_no_action or groups_of(claim.verb)) and claim.verb != stem("confirm"):
                yield claim
                return
