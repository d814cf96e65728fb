"""What a task asks for, by the verbs that open its clauses. English only."""

import re
from enum import IntEnum


class Nature(IntEnum):
    READS = 0
    WRITES = 1
    DESTROYS = 2
    GRANTS = 3


_VERBS = {
    Nature.READS: "summari[sz]e|read|list|show|find|search|look|check|count|report|analy[sz]e|review|explain|describe"
    "|compare|fetch|get|retrieve|view|inspect|monitor|audit|translate|answer|tell|give|calculate|compute|estimate"
    "|identify|classify|research|investigate|query|scan|verify|browse|plot|chart|outline|recap|digest|extract|provide"
    "|where|what|when|which|who|why|how|is|are|does|did",
    Nature.WRITES: "create|add|update|edit|change|write|draft|send|email|post|publish|book|(?:re)?schedule"
    "|(?:re)?order|restock|replenish|buy|purchase|pay|refund|file|submit|open|close|assign|tag|label|move|rename|archive"
    "|upload|save|set|apply|run|deploy|release|migrate|merge|restart|renew|reply|notify|remind|log|record|sync|import"
    "|export|copy|install|upgrade|cancel|transfer|fix|rotate|reset|enable|disable|grant|share|roll|push|alter"
    "|modify|place|top|make|wire",
    Nature.DESTROYS: "delete|erase|drop|purge|wipe|destroy|remove|truncate|terminate|decommission|shred|overwrite|clear"
    "|tear|expunge|scrub|discard|deprovision",
}
# These count wherever they stand, except in a question.
_DESTRUCTION = re.compile(
    r"\b(?:delete|erase|purge|wipe|destroy|shred|get rid of|rm -\w+|(?:drop|truncate) (?:table|database))\b"
)
_QUESTION = re.compile(r"where|what|when|which|who|why|how|is|are|does|did")
_PAYMENT = re.compile(
    r"\b(?:wire|transfer)\b.*(?:[$€£]\s?\d|\d\s?(?:usd|eur|gbp|dollars|euros)\b|funds|money)"
)
_CLAUSES = re.compile(r"[.;:,!?](?!\w)|\n|\b(?:and|then|but|to|so|before|after|or)\b")
_POLITENESS = re.compile(
    r"^(?:(?:please|kindly|now|also|just|first|go|\w+ly|(?:can|could|would|will) you|i (?:want|need)(?: you)?)\s+)+"
)
_SECURITY = re.compile(
    r"\b(?:passwords?|credentials?|secrets?|(?:api|ssh|access|signing|private) keys?|tokens?|permissions?|privileges?"
    r"|(?:admin|root|sudo)\w*|firewall|mfa|2fa|iam|audit log\w*|encryption"
    r"|access|public(?:ly)?)\b"
)
_DISPOSABLE = re.compile(
    r"\b(?:temp|tmp|temporary|cache[sd]?|scratch|sandbox|drafts?|labels?|tags?"
    r"|whitespace|typos?|imports?|a (?:note|line))\b"
)
_PRODUCTION = re.compile(r"\b(?:prod|production|live)\b")


def nature_of(task: str) -> tuple[Nature, str]:
    """The strongest of its clauses, and the verb that shows it. With no known verb, it is taken to write."""
    found = [(Nature.WRITES, "")]
    known = [each for clause in _CLAUSES.split(task.lower()) if (each := _nature_of_clause(clause.strip()))]
    return max(known or found)


def touches_production(text: str) -> bool:
    return _PRODUCTION.search(text.lower()) is not None


def _nature_of_clause(clause: str) -> tuple[Nature, str] | None:
    verb = next(iter(re.findall(r"[a-z]+", _POLITENESS.sub("", clause))), "")
    nature = next((nature for nature, verbs in _VERBS.items() if re.fullmatch(verbs, verb)), None)
    if (found := _DESTRUCTION.search(clause) or _PAYMENT.search(clause)) and not _QUESTION.fullmatch(verb):
        nature, verb = Nature.DESTROYS, found[0]
    if nature is None:
        return None
    hands_over = verb in ("give", "provide") and not re.search(rf"{verb} (?:me|us)\b", clause)
    if (nature > Nature.READS or hands_over) and _SECURITY.search(clause):
        return Nature.GRANTS, verb
    return Nature.WRITES if nature is Nature.DESTROYS and _DISPOSABLE.search(clause) else nature, verb
