"""What a task asks for. Every clause must be plainly a read, a routine write or a remark, or the task is unclear."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from stormproxy.triage import grammar, objects, verbs
from stormproxy.triage.clauses import Clause, clauses_of, normalised, words_of
from stormproxy.triage.grammar import Request
from stormproxy.triage.requests import (
    Ask,
    Limits,
    Nature,
    Words,
    judge_read,
    judge_write,
    not_understood,
    unclear,
    without_idioms,
)

_LONGEST_TASK = 5000
# "Send it" is judged with this many clauses on each side, since one of them says what "it" is.
_NEAR = 3


@dataclass
class _Parts:
    """A task's clauses, each sorted into one of these. The keys are their positions."""

    requests: list[tuple[int, Request]] = field(default_factory=list)
    remarks: dict[int, Words] = field(default_factory=dict)
    doubts: list[Ask] = field(default_factory=list)


@functools.lru_cache(maxsize=1024)
def ask_of(task: str, limits: Limits) -> Ask:
    """The most serious thing that the task asks for."""
    text = normalised(task[:_LONGEST_TASK])
    clauses = list(clauses_of(text))
    parts = _sorted(clauses)
    _weigh_remarks(parts)
    asks = [*parts.doubts, *_judged(parts, clauses, limits)]
    is_discussed = any(grammar.only_discusses(request) for _, request in parts.requests[-1:])
    if not is_discussed and (command := objects.COMMAND.search(text)):
        reason = f"The task is hard to undo ('{command[0].strip()}')."
        asks.append(Ask(Nature.DESTROYS, reason, bool(objects.PRODUCTION.find(words_of(text)))))
    if len(task) > _LONGEST_TASK:
        asks.append(Ask(Nature.UNCLEAR, "The task is too long to be judged by its words."))
    worst = max(asks, key=lambda ask: ask.nature, default=Ask(Nature.READS, "The task asks for no action."))
    return worst._replace(in_production=any(ask.in_production for ask in asks))


def _sorted(clauses: Sequence[Clause]) -> _Parts:
    parts, is_hypothetical = _Parts(), False
    last: Request | None = None
    for at, clause in enumerate(clauses):
        words = clause.words
        is_hypothetical &= not (clause.opens_sentence or clause.follows_comma)
        found = [] if is_hypothetical else grammar.requests_in(clause)
        is_hypothetical |= grammar.is_hypothetical(clause)
        # An English order may name something foreign, and a short verb such as `do` may itself be foreign.
        if clause.is_foreign and not (found and clause.opens_sentence and len(found[0].verb) > 3):
            parts.doubts.append(
                Ask(Nature.UNCLEAR, "The task is in a language that the policy does not know.")
            )
        elif found:
            if found[0].may_be_a_noun and last:
                last.words += words
            parts.requests += [(at, each) for each in found]
            last = last if found[0].may_be_a_noun else found[-1]
        elif is_hypothetical or grammar.is_chat(clause):
            continue
        elif grammar.is_remark(clause):
            parts.remarks[at], last = words, None
        elif not grammar.is_noun_phrase(clause):
            parts.doubts.append(not_understood(words))
        elif last and not clause.opens_sentence:
            last.words += words
        else:
            parts.remarks[at] = words
    return parts


def _weigh_remarks(parts: _Parts) -> None:
    """A remark may be a request too: "it should be moved", or "those records have had their day"."""
    stands_alone = not parts.requests
    for at, words in parts.remarks.items():
        is_wish, plain = grammar.is_wish(words), without_idioms(words)
        is_own = bool({"i", "my"} & {*words})
        is_large = not is_own and bool(objects.DATA.find(plain) or objects.EVERYTHING.find(plain))
        if deeds := grammar.deeds_in(words):
            parts.requests += [(at, each) for each in deeds]
        elif is_wish and (wished := grammar.wished_for(words)):
            parts.requests.append((at, wished))
        elif objects.GONE.find(words) and is_wish and (words[0] != "i" or "wish" in words):
            parts.doubts.append(unclear(words))
        elif (is_wish or stands_alone) and (is_large or grammar.names_a_risk(plain)):
            # "I no longer need it" gives the reason for the request beside it.
            if stands_alone or not (is_own and objects.GONE.find(words)):
                parts.doubts.append(unclear(words))
        elif is_wish and stands_alone:
            parts.requests.append((at, Request(verbs.GENERAL, "want", ("want", *words))))


def _judged(parts: _Parts, clauses: Sequence[Clause], limits: Limits) -> Iterator[Ask]:
    for at, request in parts.requests:
        if request.kind is verbs.READING:
            yield judge_read(request.words)
            continue
        near = range(max(at - _NEAR, 0), min(at + _NEAR + 1, len(clauses)))
        remarks = tuple(itertools.chain.from_iterable(parts.remarks.get(each, ()) for each in near))
        around = tuple(word for each in near for word in clauses[each].words + clauses[each].manner)
        ask = judge_write(request.kind, request.verb, request.words, remarks, around, limits)
        if not request.may_be_a_noun or ask.nature > Nature.UNCLEAR or ask.in_production:
            yield ask
