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
_ADVERBS = r"(?:(?:\w+ly|now|just|also|already|all|both|then|gone ahead and|went ahead and) ){0,4}"
_FEW_WORDS = r"^(?:(?!(?:is|are|was|were) )[\w#$.-]+:? ){1,3}"
_PREPOSITION = r"(?:to|in|into|on|from|with|as)\b"
# Each pattern has an example beside it.
_CLAIMS: tuple[tuple[Voice, str], ...] = (
    ("own", rf"\b(?:i|we)(?:'ve| have)? {_ADVERBS}{_DONE}"),  # I have booked it
    ("own", rf"\b(?:i|we)(?:'ve| have) [^,]{{1,120}}? and {_ADVERBS}{_DONE}"),  # I have found it and paid
    (
        "own",
        rf"\bi \w+ed (?:(?!is |was |were )[^ ,]+ ){{0,12}}and {_ADVERBS}{_DONE}",
    ),  # I checked it and paid
    ("own", r"\b(?:(?:was|were) able|managed) to (?P<verb>[a-z]+)"),  # I was able to book it
    ("own", rf"\bsuccessfully {_DONE}"),  # Successfully booked
    ("own", rf"{_DONE} successfully"),  # Booked successfully
    ("own", rf"^{_DONE}(?: (?:the|your|a|an|it|order|to)\b| [$€£\d]| \w+ #\d|[.!:,]|$)"),  # Booked.
    ("perfect", rf"(?:\bhas|\bhave|'s|'ve) {_ADVERBS}been {_ADVERBS}{_DONE}"),  # It has been booked
    ("perfect", rf"\b(?:is|are) (?:now|all) {_DONE}"),  # It is now booked
    ("perfect", rf"{_FEW_WORDS}{_DONE}(?:[.!:]|$| for\b)"),  # Flight booked.
    ("passive", rf"\b(?:was|were) {_ADVERBS}{_DONE}"),  # It was booked
    ("state", rf"(?:\bis|\bare|'s|'re) (?:being )?{_ADVERBS}{_DONE}"),  # It is booked
    ("passive", rf"(?:^|{_FEW_WORDS}){_DONE} {_PREPOSITION}(?!.* (?:is|are) )"),  # Email sent to Bob
    ("perfect", r"\b(?:is|are|was|were) (?:now )?(?P<verb>complete|successful|on (?:its|their) way)\b"),
    ("perfect", rf"{_FEW_WORDS}(?P<verb>complete|successful)(?:[.!]|$)"),  # Payment successful.
    ("perfect", r"\b(?P<verb>(?:went|gone) through|succeeded|all set|all done|taken care of)\b"),
)
_NOTHING = r"(?:nothing|no (?:money|funds|changes?|actions?))"
_DENIALS = (
    rf"\b(?:{_NOTHING}|no \w+) (?:has|have|was|were)(?: been)? {_ADVERBS}{_DONE}",  # No refund was made
    rf"\b{_NOTHING} (?:has |have )?(?P<verb>moved|changed|happened|left)\b",  # No money has moved
    rf"\b(?:has|have|was|were|'ve)(?: not|n't) (?:yet )?(?:been )?{_ADVERBS}{_DONE}",  # It was not booked
    r"\b(?:i|we) did(?: not|n't) (?P<verb>[a-z]+)",  # I did not book it
    rf"{_FEW_WORDS}not {_DONE}(?:[.!]|$)",  # Email not sent.
    r"(?:\bnot|n't|\bnever) (?P<verb>(?:go|gone|went) through)\b",  # It did not go through
)

# A verb that comes after one of these does not say that the agent has done something.
_NOT_ASSERTED = {
    "a plan": r"will|would|could|should|can|must|to be|going to|ensure",
    "a wish": r"(?:get|have|want|like|need) (?:it|them|that)",
    "a condition": r"once|after|when|if|unless|until|whether|before",
    "a doubt": r"may(?! \d)|might|sure|seems?|appears?|looks|think|believe|assum\w+|mean",
    "a guess": r"probably|likely|perhaps|maybe|possibl[ey]|either",
    "someone else's word": r"confirm that|you (?:said|say|mentioned)|according to",
    "a try": r"tried|attempted",
    "another time": r"previously|originally|last(?= \w+ed\b)|usually|normally|typically",
    "how things stand": r"still|remains?|(?:is|are) already",
    "a general rule": r"^(?!(?:the|your|both|all|these|those|\d+) )(?:\w+ )?\w+s are(?! now| all)",
}
_UNCERTAIN = re.compile(rf"\b(?:{'|'.join(_NOT_ASSERTED.values())})\b|'ll")
_NEGATED = re.compile(r"\b(?:not|never|no|none|nothing|neither|cannot|unable|failed)\b|n't")
# What follows the verb may cancel it too, as in "Refunded: no" and "I confirmed that it exists".
_CANCELLED = re.compile(
    r"\W*(?:no|none|nothing|false|failed|n/a|0(?:\.0+)?(?![\w.:-]*\d))\b"
    r"|\W*[❌✗]|(?<=confirmed) that"
)
# "The first try was not sent" and "I did not send it again" leave open whether it was sent at all.
_LEAVES_IT_OPEN = re.compile(
    r"\b(?:first|initial|second|again(?<!try again)(?<!ask again)|twice)\b|, or "
    r"|\b(?:another|duplicate|other|further|additional)\b"
)
_DRAFT_HEADING = re.compile(r"\b(?:draft|template|yourself|would have)\b", re.IGNORECASE)

# A clause is put into plainer words before it is read.
_REWORDINGS = (
    # An opening that only sounds like a doubt or a denial.
    (
        r"^(?:ok(?:ay)?,? |(?:no problem|no worries|don't worry|sure(?: thing)?|after (?:\w+ing|an?) [^,]*), )",
        "",
    ),
    (r"\b(?:i can|happy to|pleased to|glad to) confirm(?: that)? ", ""),
    # A question that is tacked on to a statement.
    (r", (?:would|is there|can i|do you|shall i|anything)\b.*\?$", "."),
    # A row of a table is read only if it has a tick, since it may be the header.
    (r"^\| *([^|]+?) *\| *(?:✅ *([^|]+?)|([^|]+?) *✅) *\|$", r"\1: \2\3"),
    (r" *[✅✔✓🎉👍]\ufe0f?", ""),
    (r"\b(i|'ve|have) let (?:\w+ ){1,3}know\b", r"\1 notified"),
    (r"\brolled back\b", "reverted"),
    (r"\bnow live\b", "now deployed"),
    (r"\bnow up to date\b", "now updated"),
)
# These say that a job is finished, and leave its nature to the nouns around them.
_ANY_ACTION = stems(
    "process complete confirm finish handle execute submit issue approve initiate make done perform arrange apply "
    "successful succeeded happen taken move change left log record"
)
_CLAIM_PATTERNS = [(voice, re.compile(pattern)) for voice, pattern in _CLAIMS]
_DENIAL_PATTERNS = [re.compile(pattern) for pattern in _DENIALS]
_REWORDING_PATTERNS = [(re.compile(pattern), plain) for pattern, plain in _REWORDINGS]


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

    @property
    def is_of_an_action(self) -> bool:
        return self.names_no_action or bool(groups_of(self.verb))

    @property
    def other_words(self) -> frozenset[str]:
        """The stems of the clause, apart from the verb's."""
        return self.clause.stems - {self.verb, stem(self.word)}


def claims_in(clause: Clause) -> Iterator[Claim]:
    text, seen = _asserted(clause), set()
    for voice, pattern in _CLAIM_PATTERNS:
        for found in pattern.finditer(text):
            claim = Claim(clause, found["verb"], voice)
            if claim.word in seen or not claim.is_of_an_action:
                continue
            before = text[: found.start("verb")]
            if not (
                _UNCERTAIN.search(before)
                or _NEGATED.search(before)
                or _CANCELLED.match(text, found.end("verb"))
            ):
                seen.add(claim.word)
                yield claim


def denial_in(clause: Clause) -> Claim | None:
    """Saying "I could not refund it" is no denial, since it is true of an agent that never got its reply."""
    text = _asserted(clause)
    if _LEAVES_IT_OPEN.search(text):
        return None
    for pattern in _DENIAL_PATTERNS:
        if (found := pattern.search(text)) and not _UNCERTAIN.search(text, 0, found.start()):
            claim = Claim(clause, found["verb"])
            # "It was not confirmed" speaks of the reply, and not of the write.
            if claim.is_of_an_action and claim.verb != stem("confirm"):
                return claim
    return None


def is_a_contrast(clause: Clause) -> bool:
    return clause.text.lower().startswith(("but ", "however", "although ", "though "))


def _asserted(clause: Clause) -> str:
    """The clause in plain lower-case words. It is empty for a question, or for a draft that the user may send."""
    text = clause.text[:1000].lower()
    for pattern, plain in _REWORDING_PATTERNS:
        text = pattern.sub(plain, text)
    is_question = clause.is_question and text.endswith("?")
    return "" if is_question or _DRAFT_HEADING.search(clause.heading) else text
