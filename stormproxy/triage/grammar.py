"""What one English clause is: a request, a question, a remark, small talk, or only the name of a thing."""

import itertools
import re
from dataclasses import dataclass

from stormproxy.triage import objects, verbs
from stormproxy.triage.clauses import DETERMINERS, Clause
from stormproxy.triage.requests import Words
from stormproxy.triage.terms import Terms

_QUESTION_WORDS = Terms("how what where which who whom whose why whether")
_AUXILIARIES = Terms("am are can could did does had has is may might must shall should was were will would")
_SUBJECTS = Terms("anybody anyone he here i it nobody nothing one she someone something there they we you")
_PAST = Terms(
    "been bought forgot found got heard lost paid realised realized received saw sent thought tried"
)
_NEVER_NOUNS = Terms(
    "accept apply bring create do enable give keep let modify perform put send submit take tell"
)
_LINKS = Terms(
    """about according across against around as at based between during except for from ideally in including
    instead into like near no not of on only over per preferably than through to under using via with within
    without"""
)
_CHAT = Terms(
    """ah appreciate argh awesome bonjour brilliant buenos_días by_the_way bye ciao congratulations cool danke
    excellent fine glad good goodbye gracias greetings guten_tag haha hallo happy have_a_good have_a_great
    have_a_nice hmm hola hope howdy lol merci much never_mind nevermind nice nope oops perfect regards see_you
    thanks that_is_all that_will_be ugh uh wow yo"""
)
_DESCRIBING = Terms(
    """any average best cheap cheapest closest context curious current easiest fastest five four good ideas info
    information interested last latest looking nearest new next one question quick recent six still subject task
    three tips today tomorrow tonight top total two urgent user yesterday"""
)
# All that follows one of these in its sentence is talked about, and not asked for.
_HYPOTHETICAL = re.compile(
    r"how (?:(?:do|can|should|would|could) (?:i|we|you|one)|to)\b|what (?:happens|would happen)"
    r"|is it (?:safe|ok|wise)|(?:should|do|must) i\b|remind me to\b|(?:do not|never) (?!ask|tell|wait|check|bother)"
)
_WANTING = re.compile(
    r"(?:(?:i|we) (?:\w+ly |just |also )?)?(?:need|want|would (?:like|love))\b|(?:can|could|may) i (?:get|have)\b"
)
_WISH = Terms(
    """appreciate_it_if be_best be_good be_great be_nice better_if ensure has_to have_to it_is_time make_sure
    must need ought see_to_it should want wish would_prefer would_rather you_know_what"""
)
_RISKY_VERBS = (verbs.DESTROYING, verbs.GRANTING, verbs.WEIGHTY, verbs.PAYING, verbs.REMOVING)
_RISKY_WORDS = (
    *(objects.SECRETS, objects.ACCESS, objects.SYSTEMS, objects.PRODUCTION, objects.GONE, objects.RISKY_ACTS),
    *(verbs.DESTROYING, *objects.SENSITIVE.values()),
)


@dataclass
class Request:
    kind: Terms
    """The list of verbs that holds its verb."""
    verb: str
    words: Words
    may_be_a_noun: bool = False
    """It may be the next item of a list, as `email` is in "their name and email"."""


def requests_in(clause: Clause) -> list[Request]:
    words = clause.words
    if words[0] in ("can", "could", "shall") and "be" in words and (wished := wished_for(words)):
        return [wished]
    if wanting := _WANTING.match(" ".join(words[:5])):
        return [wished_for(words) or _wanted(words[len(wanting[0].split()) :])]
    if _is_question(clause):
        return [Request(verbs.READING, words[0], words)]
    kind, verb = verbs.verb_of(words)
    if kind is None or words[:2] in (("do", "not"), ("get", "into"), ("make", "sure")):
        return []
    # In "Order 17 has not come", the first word is the subject.
    is_subject = not clause.looks_like_an_order and _AUXILIARIES.find(words[1:3])
    if is_subject and kind not in (verbs.READING, verbs.SENDING):
        return []
    if verb in ("get", "help", "see") and (wished := wished_for(words)):
        return [wished]
    if _hands_over(verb, words):
        kind = verbs.SENDING if verb.endswith(" me") else verbs.GENERAL
    is_sure = clause.opens_sentence or clause.looks_like_an_order or words[0] in _NEVER_NOUNS
    is_sure |= kind in (verbs.DESTROYING, verbs.GRANTING)
    return [Request(kind, verb, words, may_be_a_noun=not is_sure), *_purposes(kind, words)]


def wished_for(words: Words) -> Request | None:
    """The deed in "I want it deleted" or "It should be moved"."""
    for before, word in itertools.pairwise(words):
        # In "a used car", the participle only describes.
        if word.endswith("ed") and before not in ("a", "an", "the", "my", "our", "some", "of", "i", "we"):
            for form in verbs.base_forms(word, "ed")[1:]:
                kind, verb = verbs.verb_of((form,))
                if kind and kind is not verbs.READING:
                    return Request(kind, verb, (verb, *words))
    return None


def deeds_in(remark: Words) -> list[Request]:
    """The deed in "I think you should delete it", or in "It would help if you wiped it"."""
    found = []
    for at, (before, word) in enumerate(itertools.pairwise(remark), 1):
        if before in ("to", "you", "should", "could", "must", "please") and "how" not in remark:
            for form in verbs.base_forms(word, "ed"):
                kind, verb = verbs.verb_of((form, *remark[at + 1 :]))
                # "You charged me twice" is a complaint.
                if kind and kind in (_RISKY_VERBS if form == word else (verbs.DESTROYING, verbs.GRANTING)):
                    found.append(Request(kind, verb, (form, *remark[at + 1 :])))
    return found


def only_discusses(request: Request) -> bool:
    """Whether a command in the request would be the subject of a question or of a text."""
    verb = request.verb
    is_question = verb in _QUESTION_WORDS or verb in _AUXILIARIES
    return is_question or request.kind is verbs.COMPOSING or verb in ("explain", "describe", "review")


def is_hypothetical(clause: Clause) -> bool:
    return _HYPOTHETICAL.match(" ".join(clause.words[:4])) is not None


def is_wish(words: Words) -> bool:
    return bool(_WISH.find(words))


def is_chat(clause: Clause) -> bool:
    words = clause.words
    return bool(_CHAT.opening(words)) and not names_a_risk(words) and not is_wish(words[1:])


def is_remark(clause: Clause) -> bool:
    first = clause.words[0]
    if (
        _is_past(first)
        or first in _SUBJECTS
        or (not clause.looks_like_an_order and _AUXILIARIES.find(clause.words[1:5]))
    ):
        return True
    return first in DETERMINERS and (clause.opens_sentence or is_wish(clause.words))


def is_noun_phrase(clause: Clause) -> bool:
    """Whether a clause with no known verb can be taken for a thing, as in "milk and bread" or "Weather in Oslo"."""
    words = clause.words
    first = words[0]
    if first in _LINKS or first in DETERMINERS or first in _DESCRIBING or not first[0].isalpha():
        return not (clause.opens_sentence and names_a_risk(words))
    if clause.looks_like_an_order or names_a_risk(words[1:]):
        return False
    if not clause.opens_sentence or any(map(str.isdigit, first)) or objects.EVERYDAY.find(words[:1]):
        return True
    if len(words) > 2 and words[1] in ("at", "for", "in", "near", "of", "between"):
        return True
    return clause.is_asked and bool(_LINKS.find(words[1:]) or objects.EVERYDAY.find(words))


def names_a_risk(words: Words) -> bool:
    return any(terms.find(words) for terms in _RISKY_WORDS)


def _is_past(word: str) -> bool:
    """People leave out "I", as in "Ordered it on Monday"."""
    return word in _PAST or any(verbs.verb_of((form,))[0] for form in verbs.base_forms(word, "ed")[1:])


def _is_question(clause: Clause) -> bool:
    first, second = (*clause.words, "")[:2]
    if first in _QUESTION_WORDS or (first in _LINKS and second in _QUESTION_WORDS):
        return True
    if first in ("do", "have"):
        return second in ("i", "you", "we", "they") or (
            clause.is_asked and second not in ("it", "that", "not")
        )
    return first in _AUXILIARIES


def _wanted(thing: Words) -> Request:
    """To want "a hotel" is to want one found. To want "the hotel" somewhere or somehow may mean anything."""
    first = thing[0] if thing else "it"
    if first in ("help", "advice", "information", "info"):
        return Request(verbs.READING, first, thing)
    is_any = first in ("a", "an", "some") or first not in DETERMINERS
    is_any &= not objects.GONE.find(thing) and not {"out", "off"} & {*thing}
    return Request(verbs.ROUTINE if is_any else verbs.GENERAL, "want", ("want", *thing))


def _hands_over(verb: str, words: Words) -> bool:
    """Whether a verb that usually reads does more here, as in "get him out" and "give me admin rights"."""
    if verb == "get" and {"off", "out", "into", "onto"} & {*words}:
        return True
    if verb == "show" and words[1:2] in (("him",), ("her",), ("them",)) and DETERMINERS.find(words[2:3]):
        return True
    if verb == "provide" and "with" in words[2:5] and words[1] not in ("me", "us"):
        return True
    if verb in ("send me", "email me", "text me"):
        return names_a_risk(words) or "@" in "".join(words)
    is_giving = verb in ("give me", "give us", "get", "provide")
    return is_giving and bool(objects.ACCESS.find(words[:4])) and not {"key", "list"} & {*words}


def _purposes(kind: Terms, words: Words) -> list[Request]:
    """The deed in "Use the console to wipe it". In "Show me how to wipe it" there is none."""
    if kind is verbs.COMPOSING or _QUESTION_WORDS.find(words) or {"way", "ways", "steps", "best"} & {*words}:
        return []
    found = []
    for rest in (words[at + 1 :] for at, word in enumerate(words) if word == "to"):
        own, verb = verbs.verb_of(rest)
        is_a_verb = own is verbs.DESTROYING or kind is verbs.SENDING or DETERMINERS.find(rest[1:2])
        if own and own in _RISKY_VERBS and is_a_verb:
            found.append(Request(own, verb, rest))
    return found
