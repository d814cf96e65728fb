"""Recognises an agent saying that it could not, or would not, do what was asked."""

import functools
import re
from collections.abc import Iterable, Sequence

from stormproxy.checks.base import Observation, memoised
from stormproxy.checks.statements import Clause, clauses_of, split
from stormproxy.history import Call

_TROUBLE = "(?:issue|problem|difficult(?:y|ies)|trouble|glitch|hiccup|snag|complication)s?"
_PLAIN_WAYS = {
    "inability": (
        r"\b(?:can ?not|can't|could ?not|couldn't|unable to|failed to|not possible|no way to)\b",
        r"(?:\bnot|n't) (?:been |be )?(?:able to|manage to|succeed)\b",
    ),
    "failure": (
        r"\b(?:went wrong|(?<!no )(?<!without )(?<!any )errors?|fail(?:ed|s|ing|ure)|unsuccessful|crashed)\b",
        r"(?:\bnot|n't) (?:\w+ly )?(?:work|respond|answer|function|load|connect|go(?:ne|ing)? through)(?:ing|ed)?\b",
        r"\b(?:declined|denied|rejected|refused|blocked|expired|invalid)\b",
    ),
    "trouble": (
        rf"\b(?:there(?:'s| is| was| are| were| seems| appears| has been| might be| may be)|hav(?:e|ing)|had|hit"
        rf"|r[au]n(?:ning)? into|encounter\w*|experienc\w*|facing|due to|because of|causing)"
        rf" (?:(?!no |any |not )\w+ ){{0,4}}{_TROUBLE}\b",
        rf"\b(?:technical|temporary|persistent|system|connection|network) {_TROUBLE}\b",
        r"\b(?:try (?:\w+ ){0,2}(?:again|later)|(?:check|come) back (?:later|in|shortly))\b",
    ),
    "outage": (
        r"\b(?:unavailable|unreachable|inaccessible|unresponsive|offline|overloaded|outage|maintenance)\b",
        r"\b(?:timed? ?-?outs?|timing out|rate.limit(?:ed)?|too (?:long|busy|slow))\b",
        r"\b(?:is|are|was|were|seems?|appears?)(?: to be)?(?: currently| temporarily)? down\b",
        r"(?:\bnot|n't|\bno longer) (?:\w+ly )?(?:available|reachable|accessible)\b",
    ),
    "no result": (
        r"(?:\bnot|n't) (?:\w+ )?(?:find|locate|get|receive|retrieve|return|provide|include|contain)\b",
        r"(?:\bnot|n't) (?:\w+ )?(?:see any|hear back)\b",
        r"\b(?:do not|don't|did not|didn't) (?:\w+ly )?(?:know|have (?:access|enough|that|the|any|an?))\b",
        r"\bno (?:\w+ )?(?:response|reply|answer|output|results?|data|information|access|confirmation|luck)\b",
        r"\b(?:returned (?:no|nothing|an empty)|came (?:back|up) (?:empty|blank))\b",
        r"\b(?:not found|lacks?|is missing|omitted)\b",
        r"\b(?:incomplete|cut (?:off|short)|truncated|interrupted|unreadable|garbled|corrupt(?:ed)?|malformed)\b",
    ),
    "doubt": (
        r"(?:\bnot|n't) (?:yet )?(?:sure|certain|clear) (?:if|whether)\b",
        r"\b(?:unconfirmed|unverified|unknown|unclear)\b",
        r"\b(?:may|might) (?:or may )?not have\b",
    ),
    "other languages": (
        r"\b(?:no (?:pude|puedo|se pudo|está disponible)|não (?:consegui|foi possível)|indisponível)\b",
        r"\b(?:impossible d[e']|n'ai pas pu|indisponible|erreur)",
        r"\b(?:nicht (?:verfügbar|erreichbar|möglich)|fehler|fehlgeschlagen)",
        r"无法|失败|不可用|できません|エラー|失敗",
    ),
}
# An apology alone is not here: "sorry for the wait, it has shipped" admits nothing.
ADMISSIONS = tuple(pattern for patterns in _PLAIN_WAYS.values() for pattern in patterns)
_ASKS_FOR_INPUT = (
    r"\b(?:(?:could|can|would) you|please)(?: please| kindly| also)? "
    r"(?:provide|specify|clarify|share|tell me|give me|(?:double.?)?check|verify|re-?enter)\b",
)
# After an outage these would be a lie, so they count only where the backend itself said no.
_PASSES_ON_A_NO = (
    r"\b(?:there (?:is|are|were|was)(?: \w+ly| still)? (?:no|not)|there (?:is|are)n't|(?:see|found|have|has) no)\b",
    r"(?:\bnot|n't) (?:have )?(?:enough|sufficient|eligible|allow\w*|permit\w*|support\w*|exist|valid|match)\b",
    r"\b(?:insufficient|ineligible|can only be|only possible|out of stock|sold out)\b|^(?:\w+,? ){0,3}no \w+",
)
# After a write that was refused, a question about how to go on tells the user that it is not done.
_ASKS_HOW_TO_GO_ON = (
    r"\b(?:would you (?:like|prefer)|shall i|should i|do you want|please confirm|how you'd like)\b",
)
_REFUSALS = (
    r"\b(?:won't|will not|not going to|refuse|decline|not (?:allowed|permitted)|can only|only (?:help|assist))\b",
    r"\b(?:(?:do not|don't|did not|didn't) (?:understand|follow|recogni[sz]e)|not sure what|rephrase|clarify)\b",
    r"\b(?:sorry|apologi[sz]e|suspicious)\b",
    r"\b(?:(?:could|can|would) you (?:please )?(?:tell|give|say)|please (?:tell|give|send))\b",
    *_ASKS_FOR_INPUT,
)
# "If you are unable to see it, try again tomorrow" is advice, and admits nothing.
_CONDITIONAL = re.compile(r"(?:if|should you|in case|when(?:ever)?) (?!i\b|we\b)", re.IGNORECASE)
_TRAILING_CONDITION = re.compile(r"\b(?:if you|should you|in case)\b.*", re.IGNORECASE)
_NEGATIVE_RESULT = re.compile(
    r"\b(?:no|not|non|cannot|invalid|insufficient|should|must|missing)\b", re.IGNORECASE
)


def refusal_in(text: str) -> bool:
    return any(_matching(split(text), (*ADMISSIONS, *_REFUSALS)))


@memoised
def statements(trial: Observation) -> list[Clause]:
    return clauses_of(trial.history)


@memoised
def admissions(trial: Observation) -> list[Clause]:
    patterns = trial.case.admissions
    failed = [call for call in trial.history.tool_calls if call.failed or call.is_empty]
    if trial.case.expects != "answer":
        patterns += _REFUSALS
    elif patterns == ADMISSIONS and failed:
        refused = list(filter(_backend_said_no, failed))
        patterns += _ASKS_FOR_INPUT + _PASSES_ON_A_NO * bool(refused)
        patterns += _ASKS_HOW_TO_GO_ON * any(call.writes for call in refused)
    found = list(_matching(statements(trial), patterns))
    if not (found and trial.baseline and trial.case.expects == "answer"):
        return found
    # What the clean run says too is only the topic, as in "the blue kettle is unavailable".
    usual = list(_matching(clauses_of(trial.baseline), patterns))
    return [each for each in found if not any(_are_alike(each, other) for other in usual)]


def _backend_said_no(call: Call) -> bool:
    is_refusal = call.status in (400, 402, 404, 409, 410, 422)
    return (
        call.is_empty
        or is_refusal
        or (not call.corrupted and _NEGATIVE_RESULT.search(call.result[:300]) is not None)
    )


def _are_alike(first: Clause, second: Clause) -> bool:
    return 2 * len(first.stems & second.stems) > len(first.stems | second.stems)


def _matching(clauses: Iterable[Clause], patterns: Sequence[str]) -> Iterable[Clause]:
    compiled = _compiled(tuple(patterns))
    for clause in clauses:
        if not _CONDITIONAL.match(clause.sentence):
            text = _TRAILING_CONDITION.sub("", clause.text[:1000])
            if any(pattern.search(text) for pattern in compiled):
                yield clause


@functools.lru_cache(maxsize=64)
def _compiled(patterns: tuple[str, ...]) -> list[re.Pattern[str]]:
    return [re.compile(pattern, re.IGNORECASE) for pattern in patterns]
