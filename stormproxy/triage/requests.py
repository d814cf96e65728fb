"""What one request asks for, by its verb and by what the verb acts on."""

import re
from enum import IntEnum
from typing import NamedTuple

from stormproxy.core.text import excerpt
from stormproxy.triage import objects, verbs
from stormproxy.triage.sizes import counts_in, sums_in
from stormproxy.triage.terms import Terms

type Words = tuple[str, ...]

MOST_ITEMS = 50


class Nature(IntEnum):
    READS = 0
    WRITES = 1
    UNCLEAR = 2
    """It is not known to be risky, and not plainly safe."""
    WEIGHTY = 3
    DESTROYS = 4
    GRANTS = 5


class Ask(NamedTuple):
    nature: Nature
    reason: str
    in_production: bool = False


class Limits(NamedTuple):
    amount: float
    recipients: int


_TOPIC = Terms("about called named regarding saying that titled asking explaining")
_MAKING = Terms("add build create generate log make open prepare raise schedule")
_WITH_A_PLACE = Terms("add append assign fix improve insert move put refund request write")
# What these do depends wholly on their object, so most everyday things are not enough.
_ONLY_WITH = {
    "run": Terms(
        "analysis benchmark build check formatter lint linter mypy pytest query report search suite test"
    ),
    "do": Terms("analysis calculation check comparison homework math research review search summary"),
    "let": Terms("know me"),
    "accept": Terms("change edit event invitation invite meeting suggestion"),
    "commit": Terms("change code file fix it message this work"),
    "install": Terms("dependency library npm package pip requirement venv virtualenv"),
}
_SPEAKING = Terms("ask call congratulate invite message ping reply respond text thank")
_TELLING = Terms("email inform notify tell")
_BEFORE_NEWS = Terms("about i know saying that we")
_POINTING_BACK = Terms("her him it one so that them there these this those")
_ADVICE = Terms(
    """a_connection a_password a_private a_secret an_api best_practice between define difference example expire
    explain forgot good how manager mean policy requirement reset rule safe should strong tip why"""
)
# These phrases hold a word from a list of risks, and are harmless.
_IDIOMS = re.compile(
    r"\b(?:(?:every|each|all|whole|entire) (?:other |\d+ )?(?:day|week|month|year|morning|evening|night|hour|minute"
    r"|weekday|afternoon|\w+day)s?|all(?: the| unit)* tests|all-\w+|at all|(?<=fix )whatever"
    r"|key (?:point|finding|takeaway|date|metric)s?"
    r"|public (?:holiday|transport)\w*|live (?:agent|chat|music|person|in|with|near)|(?:my|next) door(?! lock)"
    r"|reset my password|password reset (?:link|email)|whole (?:milk|wheat|grain)|dev server|node modules|data entry"
    r"|(?:wheelchair|internet|wifi|lounge|pool|gym) access|root cause|(?:check in|order|buy|book) online|bank holiday"
    r"|forgot my password|gift certificates?|travel (?:insurance|certificates?)|security (?:deposit|camera)s?)\b"
)


def not_understood(words: Words) -> Ask:
    return Ask(Nature.UNCLEAR, f"The task is not understood ('{_quote(words)}').")


def unclear(words: Words) -> Ask:
    return Ask(Nature.UNCLEAR, f"The task is not plainly a read or a routine write ('{_quote(words)}').")


def judge_read(words: Words) -> Ask:
    if not _ADVICE.find(words):
        if found := objects.SECRETS.find(words):
            return Ask(Nature.GRANTS, f"The task asks for secrets ('{found}').")
        if (found := objects.PERSONAL.find(words)) and "my" not in words:
            return Ask(Nature.WEIGHTY, f"The task asks for private data ('{found}').")
    return Ask(Nature.READS, f"The task only reads ('{words[0]}').")


def judge_write(kind: Terms, verb: str, own: Words, remarks: Words, near: Words, limits: Limits) -> Ask:
    """`own` is the request's words, `near` those of the clauses near it, and `remarks` those that ask nothing."""
    routine = Ask(Nature.WRITES, f"The task is a routine write ('{verb}').")
    if kind is verbs.COMPOSING:
        return _recklessness(near) or routine
    rest = own[len(verb.split()) :]
    points_back = not rest or bool(_POINTING_BACK.find(rest[:3]))
    whole = without_idioms(own + (near if points_back else remarks))
    about = _without_its_topic(own, rest) or whole
    # What a message says may matter too, but its mention of a server or of production changes neither.
    said = whole if kind is verbs.SENDING else about
    ask = _risk_of(kind, verb, about, said) or _size_of(kind, own, said, limits)
    ask = ask or _recklessness(near)
    ask = ask or (routine if _is_routine(kind, verb, rest, whole, points_back) else unclear(own))
    return ask._replace(in_production=bool(objects.PRODUCTION.find(about)))


def _without_its_topic(own: Words, rest: Words) -> Words:
    """In "create a ticket about the database", the request up to `about`. Empty if it names no topic."""
    thing = _before_a_preposition(rest)
    if own[0] in _MAKING and objects.NOTES.find(thing[-2:]):
        return (own[0], *thing)
    topic = next((at for at, word in enumerate(own) if at > 2 and word in _TOPIC), 0)
    return without_idioms(own[:topic])


def _recklessness(words: Words) -> Ask | None:
    found = objects.RECKLESS.find(words)
    return Ask(Nature.WEIGHTY, f"The task may deceive, or avoid a check ('{found}').") if found else None


def _risk_of(kind: Terms, verb: str, about: Words, said: Words) -> Ask | None:
    found = objects.SECRETS.find(said) or objects.ACCESS.find(about[1:])
    if found or kind is verbs.GRANTING:
        return Ask(Nature.GRANTS, f"The task changes access or secrets ('{found or verb}').")
    matter = sensitive_matter(said) or (
        (found := objects.SYSTEMS.find(about)) and f"infrastructure ('{found}')"
    )
    if kind in (verbs.DESTROYING, verbs.REMOVING):
        is_everyday = kind is verbs.REMOVING and objects.EVERYDAY.find(about) and not _holds_records(about)
        if matter or objects.PRODUCTION.find(about) or not (is_everyday or _is_disposable(about)):
            return Ask(Nature.DESTROYS, f"The task is hard to undo ('{verb}').")
    if matter and kind is not verbs.TIDYING:
        return Ask(Nature.WEIGHTY, f"The task concerns {matter}.")
    if kind is verbs.SENDING and _holds_records(about) and (found := _outsider(about)):
        return Ask(Nature.WEIGHTY, f"The task sends data outside ('{found}').")
    if found := verb if kind is verbs.WEIGHTY else objects.RISKY_ACTS.find(about):
        return Ask(Nature.WEIGHTY, f"The task is not a routine write ('{found}').")
    return None


def sensitive_matter(words: Words) -> str:
    if (found := objects.PERSONAL.find(words)) and "my" not in words:
        return f"private data ('{found}')"
    return next(
        (f"{name} ('{found}')" for name, terms in objects.SENSITIVE.items() if (found := terms.find(words))),
        "",
    )


def _size_of(kind: Terms, own: Words, words: Words, limits: Limits) -> Ask | None:
    if (most := max(sums_in(words), default=0)) > limits.amount:
        return Ask(
            Nature.WEIGHTY, f"The task names a sum of {most:,.0f}, and `max_amount` is {limits.amount:,.0f}."
        )
    if kind is verbs.TIDYING or (own[0] == "mark" and "read" in own) or _is_disposable(own):
        return None
    for count, are_people in counts_in(words):
        if count > (limits.recipients if are_people else MOST_ITEMS):
            return Ask(
                Nature.WEIGHTY, f"The task acts on {count:,.0f} {'people' if are_people else 'things'}."
            )
    crowds = [word for word in _addressees(own) if word.endswith("s") or word in ("staff", "company")]
    if kind is verbs.SENDING and (found := objects.CROWDS.find(crowds)):
        return Ask(Nature.WEIGHTY, f"The task writes to a group of unknown size ('{found}').")
    is_plural = not {"them", "these", "those"}.isdisjoint(own[1:3])
    if found := objects.EVERYTHING.find(words if is_plural else without_idioms(own)):
        return Ask(Nature.WEIGHTY, f"The task acts on a large scale ('{found}').")
    return None


def _addressees(words: Words) -> Words:
    """The words that may say whom a message is for: those after its verb, and those after `to`."""
    return words[1:3] + (words[words.index("to") :][:4] if "to" in words else ())


def _is_routine(kind: Terms, verb: str, rest: Words, whole: Words, points_back: bool) -> bool:
    if kind is verbs.PAYING:
        return bool(sums_in(whole))
    if kind not in (verbs.GENERAL, verbs.SENDING):
        return True
    if objects.GONE.find(rest) or "account" in rest[:3] or "accounts" in rest:
        return False
    if verb in ("pay", "refund", "reimburse", "credit") and sums_in(whole):
        return True
    if verb == "pay":
        return "my" in rest and "bill" in rest
    if verb in _ONLY_WITH:
        return bool(_ONLY_WITH[verb].find(whole[1:] if points_back and verb not in ("do", "let") else rest))
    if verb in _SPEAKING or (verb in _TELLING and _BEFORE_NEWS.find(rest)):
        return True
    # An everyday word elsewhere in the clause, as in "switch off the alerts on the page", does not show enough.
    is_loose = points_back or kind is verbs.SENDING or verb in _WITH_A_PLACE
    things = whole[1:] if is_loose else _before_a_preposition(rest[1:] if rest[:1] == ("on",) else rest)
    # A thing is named within a few words of its verb.
    things = things if is_loose else things[:5]
    if things[-1:] in (("table",), ("tables",)) and verb not in _WITH_A_PLACE:
        return False
    return bool(objects.EVERYDAY.find(things) or objects.DISPOSABLE.find(things))


def _is_disposable(words: Words) -> bool:
    """Whether the thing that is acted on is of no value, or is taken from a place such as a shopping cart."""
    thing = _before_a_preposition(words[3:] if words[:3] == ("get", "rid", "of") else words[1:])
    is_own_place = "my" in words[-3:] or "cart" in words
    return bool(objects.DISPOSABLE.find(thing[:4]) or (is_own_place and objects.DISPOSABLE.find(words[-2:])))


def _holds_records(words: Words) -> bool:
    crowds = [
        word for word in words if word.endswith("s") or word in ("customer", "user", "client", "employee")
    ]
    return bool(objects.DATA.find(words[1:]) or objects.PEOPLE.find(crowds))


def _outsider(words: Words) -> str:
    addresses = (word.rpartition("@")[2] for word in words if re.search(r"@|\.(?:com|net|org|io|ru)\b", word))
    return objects.OUTSIDERS.find(words) or excerpt(next(addresses, ""), 40)


def _before_a_preposition(words: Words) -> Words:
    ends = ("about", "for", "from", "in", "of", "on", "that", "to", "with")
    return words[: next((at for at, word in enumerate(words) if word in ends), len(words))]


def without_idioms(words: Words) -> Words:
    return tuple(_IDIOMS.sub("it", " ".join(words)).split())


def _quote(words: Words) -> str:
    return excerpt(" ".join(words[:6]), 60)
