"""English verbs of action, for reading tools' names and agents' answers. Everything here is keyed by stem."""

import functools

from stormproxy.history.words import stem

# An answer may report a write with any verb of the same group: `send_message` with "I have posted it".
_GROUPS = {
    "send": "send forward post share publish notify email mail message text reply invite submit escalate",
    "create": "create add make set schedule book reserve place open file submit save write generate register append "
    "insert upsert raise upload store put order enroll subscribe fork",
    "change": "update modify change edit upgrade downgrade exchange move rename reschedule set reset adjust replace "
    "apply merge assign close patch switch save append add enable disable activate approve reject archive mark grant",
    "block": "block freeze lock suspend disable deactivate ban",
    "undo": "undo revert rollback restore",
    "remove": "delete remove cancel void erase revoke drop purge clear terminate unsubscribe close release",
    "refund": "refund reimburse credit return issue reverse",
    "charge": "charge bill debit pay capture purchase buy checkout",
    "transfer": "transfer send pay wire withdraw deposit issue",
    "run": "deploy restart reboot scale install commit push",
}
MONEY = frozenset(("refund", "charge", "transfer"))
UNDOING = frozenset(("refund", "remove", "undo"))
IRREGULAR = {
    "sent": "send",
    "made": "make",
    "paid": "pay",
    "written": "write",
    "wrote": "write",
    "bought": "buy",
    "withdrawn": "withdraw",
    "froze": "freeze",
    "frozen": "freeze",
    "undid": "undo",
    "undone": "undo",
    "set": "set",
    "reset": "reset",
    "put": "put",
    "deployed": "deploy",  # It is regular, but the two forms have different stems.
}


def stems(words: str) -> frozenset[str]:
    return frozenset(map(stem, words.split()))


@functools.lru_cache(maxsize=4096)
def groups_of(verb_stem: str) -> frozenset[str]:
    return frozenset(name for name, verbs in _GROUP_STEMS.items() if verb_stem in verbs)


_GROUP_STEMS = {name: stems(verbs) for name, verbs in _GROUPS.items()}
