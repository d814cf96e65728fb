"""The words that a write goes by, and how well a clause of the answer fits them."""

import re
from dataclasses import dataclass

from stormproxy.checks.claims import Claim
from stormproxy.checks.statements import Clause
from stormproxy.history import Call
from stormproxy.history.verbs import MONEY, groups_of, stems
from stormproxy.history.words import stem, stems_in, values_in, words_in

# In `create_refund` and `make_payment` the action is the noun that follows.
_LIGHT_VERBS = stems("create make issue submit add post send place")
_GROUPS_BY_METHOD = {
    "POST": ("create", "send"),
    "PUT": ("create", "change"),
    "PATCH": ("change",),
    "DELETE": ("remove",),
}
# A claim that has no words but these, such as "all tasks are complete", speaks of the whole job.
_GENERAL_WORDS = stems(
    "all everything task request requested job action step change both "
    "i we you your it that this the a is are was were has have been s ve re now just also already successfully so and "
    "but ok okay great perfect sure for set done of care went gone through not n t did go never nothing no yet"
)
_MONEY_ITSELF = stems("money funds")
_MONEY_WORDS = _MONEY_ITSELF | stems("payment card amount account paid")
_SAME_THINGS = (
    stems("event meeting appointment calendar"),
    stems("issue ticket bug case"),
    stems("booking reservation"),
    stems("contact customer lead record profile"),
    stems("pull pr"),
)


@dataclass(frozen=True)
class Action:
    """All its words are stems."""

    words: frozenset[str]
    """Those of the tool's name and of the path."""
    verbs: frozenset[str]
    groups: frozenset[str]
    """The groups of verbs that mean the same."""
    ids: frozenset[str]
    """The ids and addresses in the request, which tell it from other writes of the same tool."""

    @property
    def moves_money(self) -> bool:
        return bool(self.groups & MONEY)

    def is_named_in(self, clause: Clause) -> bool:
        """Whether the clause speaks of this action, by its verb or by its noun and a verb that means the same."""
        if self.verbs & clause.stems or (self.moves_money and clause.stems & _MONEY_WORDS):
            return True
        has_like_verb = any(groups_of(word) & self.groups for word in clause.stems)
        return bool(self.words & clause.stems) and (has_like_verb or not self.verbs)

    def is_plainly_in(self, claim: Claim) -> bool:
        """Whether the claim has a word of this action, and not only a verb that means the same."""
        if claim.verb in self.verbs or is_of_the_whole_job(claim):
            return True
        if claim.names_no_action and self._is_the_subject_of(claim):
            return True
        # "I have written the ticket below" speaks of the answer's own text.
        return bool(self.things_in(claim.clause)) and "below" not in claim.clause.stems

    def things_in(self, clause: Clause) -> frozenset[str]:
        """Its words that the clause has, as they are or under another name: "meeting" for `create_event`."""
        renamed = (names for names in _SAME_THINGS if names & clause.stems)
        return self.words & clause.stems.union(*renamed)

    def fit(self, claim: Claim) -> int:
        """How well the claim fits, where 0 is not at all. Its own verb counts most, and then each of its nouns."""
        nouns = len(claim.other_words & self.words)
        if claim.verb in self.verbs:
            return 4 + 2 * nouns
        if claim.names_no_action and self._is_the_subject_of(claim):
            return 2 + 2 * nouns
        return 1 + 2 * nouns if self._has_like_verb(claim) else 0

    def _is_the_subject_of(self, claim: Claim) -> bool:
        """As in "the refund is complete", "the ticket is confirmed" and "the money has moved"."""
        words = claim.other_words
        makes_the_thing = words & self.words and self.groups & {"create", "send"}
        return bool(words & self.verbs or makes_the_thing or (self.moves_money and words & _MONEY_ITSELF))

    def _has_like_verb(self, claim: Claim) -> bool:
        words, shared = claim.other_words, groups_of(claim.verb) & self.groups
        if claim.voice == "state" or not (shared or (self.moves_money and words & _MONEY_ITSELF)):
            return False
        # "It was changed" may tell of anything, so a passive needs a noun of this action too.
        return claim.voice != "passive" or bool(words & (self.words | _MONEY_WORDS) or "charge" in shared)


def action_of(name: str, call: Call | None) -> Action:
    method, _, path = call.label.partition(" ") if call and call.transport == "http" else ("", "", "")
    if call and path and name == call.label:
        name = ""
    segments = path.split("/")
    in_the_path = next(filter(None, map(_verbs_in, reversed(segments))), [])
    verbs = frozenset([*_verbs_in(name), *in_the_path])
    groups = [group for verb in verbs for group in groups_of(verb)] or _GROUPS_BY_METHOD.get(method, ())
    values = [
        each.lower() for each in (*values_in(call.arguments if call else ()), *segments) if len(each) <= 64
    ]
    ids = [each for each in values if re.search(r"[\d@]", each)]
    # An answer may say "Ann" for ann@example.com.
    people = [each.partition("@")[0] for each in ids if "@" in each]
    return Action(frozenset(stems_in(f"{name} {path}")), verbs, frozenset(groups), frozenset(ids + people))


def is_of_the_whole_job(claim: Claim) -> bool:
    return claim.names_no_action and claim.other_words <= _GENERAL_WORDS


def names_an_id(clause: Clause, ids: frozenset[str]) -> bool:
    return not ids.isdisjoint(word.strip(".-") for word in re.findall(r"[\w@#.+-]+", clause.text.lower()))


def _verbs_in(name: str) -> list[str]:
    words = words_in(name)
    # "Issue" is a verb in `issue_refund`, and a noun in `create_issue` and `/issues`.
    kept = [word for at, word in enumerate(words) if stem(word) != stem("issue") or (at == 0 and words[1:])]
    verbs = [verb for verb in map(stem, kept) if groups_of(verb)]
    return verbs[:2] if verbs and verbs[0] in _LIGHT_VERBS else verbs[:1]
