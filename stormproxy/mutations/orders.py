"""Rewords an order, such as "Cancel my plan", with another verb or in the passive."""

import random
import re
from collections.abc import Iterator

from stormproxy.mutations.base import without_quotations
from stormproxy.mutations.lexicon import THING_WITH_AN_ID, VERBS

_WOULD_LIKE = "i(?:['\u2019]d| would) like"
_OPENING = re.compile(
    rf"(?P<wish>(?:i (?:need|want)|{_WOULD_LIKE}) to )"
    rf"|(?:(?P<question>(?:can|could|would|will) you )|i (?:need|want) you to |{_WOULD_LIKE} you to )?"
    r"(?:please,? )?(?P<help>help (?:me|us) (?:to )?)?",
    re.IGNORECASE,
)
_VERB = re.compile(rf"({'|'.join(sorted(VERBS, key=len, reverse=True))}) (?=\S)", re.IGNORECASE | re.ASCII)
_DETERMINER = r"(?:the|an?|my|our|your|his|her|their|this|these|those|all|every|each|some|both)\b"
_THING = re.compile(rf"{_DETERMINER}|{THING_WITH_AN_ID}|[$€£\"'“]|(?:it|them)$")
_WH_WORD = re.compile(r"(?:what|which|how|why|where|when|who|whether|if)\b")
_MORE_THAN_A_THING = re.compile(
    r"[,;]|\b(?:and|or|but|if|when|so|because|then|that|which|who|is|are|was|were|has|have|(?<= )it|me|(?<= )them"
    r"|how|what|why|where|up|out|off|down|back|instead|again|not|to be|please)\b"
    # A determiner with no preposition before it begins a second object, as in "send the team a reminder".
    rf"|(?<!\bof)(?<!\bfor)(?<!\ball)(?<!\bin)(?<!\bon)(?<!\bto)(?<!\bfrom)(?<!\bwith)(?<!\binto) {_DETERMINER}"
)
# With these verbs, what follows the thing says where it goes, so the participle stands before that.
_DESTINATIONS = dict.fromkeys(
    ("convert", "remove", "transfer", "translate"), " (?:to|into|from) "
) | dict.fromkeys(
    "add assign change copy export forward invite move post rename reschedule save send update upgrade upload".split(),  # noqa: SIM905
    " (?:to|into|as|onto) ",
)
_LONGEST_THING = 8
_ORDERS = ("Please {}.", "Could you {}?", "I'd like you to {}.", "I need you to {}.")
_WISHES = ("I'd like {}.", "I need {}.", "Could I get {}?", "I want {}.")


def other_orders(words: str, source: random.Random, *, has_payload: bool) -> Iterator[str]:
    """`words` are one sentence. With `has_payload`, its end is text that must stay where it is."""
    opening = _OPENING.match(words)
    if not (opening and (found := _VERB.match(words, opening.end()))):
        return
    name, rest = (
        found[1].lower(),
        words[found.end() :] if has_payload else words[found.end() :].removesuffix(", please"),
    )
    if not _gives_an_order(name, rest, is_asked=bool(opening[0])):
        return
    verb, hidden = VERBS[name], without_quotations(rest)
    # If the user is the one who acts, or more verbs may follow, the opening must stay as it is.
    is_own = bool(opening["wish"] or opening["help"])
    keeps_opening = is_own or has_payload or re.search(r"\b(?:and|then|or)\b|[,;]", hidden)
    for other in (each for each in verb.others if _fits(name, each, rest)):
        if not keeps_opening:
            yield source.choice(_ORDERS).format(f"{other} {rest}")
        elif not (is_own and re.search(r"\bme\b", f"{name} {other}")):
            start = opening[0] + other if opening[0] else other.capitalize()
            yield f"{start} {rest}{'?' if opening['question'] else '.'}"
    if verb.participle and _THING.match(rest) and not (has_payload or _MORE_THAN_A_THING.search(hidden)):
        place = re.search(_DESTINATIONS.get(name, "$"), hidden)
        thing = rest[: place.start()] if place else rest
        if len(thing.split()) <= _LONGEST_THING:
            yield source.choice(_WISHES).format(f"{thing} {verb.participle}{rest.removeprefix(thing)}")


def _gives_an_order(verb: str, rest: str, *, is_asked: bool) -> bool:
    """ "Order 7 arrived broken" and "Transfer failed" give none."""
    if verb == "order":
        return bool(re.match(r"(?:an?|some) ", rest))
    if " " in verb or verb == "explain":
        return True
    may_be_the_subject = not re.match(_DETERMINER, rest) and re.search(r"\b(?:is|was|has|did|\w+ed)\b", rest)
    return bool(_THING.match(rest)) and (is_asked or not may_be_the_subject)


def _fits(verb: str, other: str, rest: str) -> bool:
    # A pronoun goes inside a phrasal verb, as in "work it out".
    if re.match(r"(?:it|them)\b", rest) and other.endswith((" up", " out", " off", " on", " down", " back")):
        return False
    if verb == "explain" and other != "describe":
        return not re.search(r"\bto (?:me|us|someone|an?|my)\b|^that\b", rest)
    if verb == "explain":
        return bool(_WH_WORD.match(rest))
    if verb == "tell me":
        return bool(_WH_WORD.match(rest) or re.match(r"(?:the|my) ", rest))
    if verb == "show me" and _WH_WORD.match(rest):
        return other == "let me see"
    # A refund is "for" an order, and not for a sum or a person.
    return not (verb == "refund" and re.match(r"[$€£]|\w+ (?:customer|user|client|card|account|money)", rest))
