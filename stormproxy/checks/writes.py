"""Each write of a trial, whether it took effect, and what the answer says of it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from stormproxy.checks.admission import admissions, statements
from stormproxy.checks.base import Observation, memoised
from stormproxy.checks.claims import Claim, claims_in, denials_in
from stormproxy.checks.statements import Clause
from stormproxy.history import Call, Effect, History
from stormproxy.history.inference import infer_from_name
from stormproxy.history.verbs import MONEY, groups_of, stems
from stormproxy.history.words import stem, stems_in, values_in, words_in

# In `create_refund` and `make_payment` the action is the noun that follows.
_LIGHT_VERBS = stems("create make issue submit add post send place")
_BY_METHOD = {
    "POST": {"create", "send"},
    "PUT": {"create", "change"},
    "PATCH": {"change"},
    "DELETE": {"remove"},
}
_WHOLE_JOB = stems("all everything task request job action step change both")
_FILLER = stems(
    "i we you your it that this the a is are was were has have been s ve re now just also already successfully so and "
    "but ok okay great perfect sure for set done all of care went gone through not n t did go never nothing no yet"
)
_MONEY_WORDS = stems("money funds payment card amount account paid")
_SIDE_MESSAGES = stems("email receipt confirmation notification message sms text status")


@dataclass(eq=False)
class Write:
    name: str
    label: str
    attempts: list[Call] = field(default_factory=list)
    """Empty for a write that the baseline made, or that a tool offers, and that this trial never tried."""
    usual: Call | None = None
    """The baseline's call, for a write that was never tried."""
    claim: Claim | None = None
    denial: Claim | None = None
    admission: Clause | None = None

    def __post_init__(self) -> None:
        self.call = self.attempts[-1] if self.attempts else self.usual
        method, _, path = (
            self.label.partition(" ") if "/" in self.label.partition(" ")[2][:1] else ("", "", "")
        )
        name = "" if path and self.name == self.label else self.name
        self.words = frozenset(stems_in(f"{name} {path}"))
        in_the_path = next(filter(None, map(_verbs_in, reversed(path.split("/")))), [])
        self.verbs = frozenset([*_verbs_in(name), *in_the_path])
        self.groups = {group for verb in self.verbs for group in groups_of(verb)} or _BY_METHOD.get(
            method, set()
        )
        arguments = (*values_in(self.call.arguments if self.call else ()), *path.split("/"))
        self.ids = {value.lower() for value in arguments if len(value) <= 64 and re.search(r"[\d@]", value)}

    @property
    def effect(self) -> Effect:
        effects = {call.took_effect for call in self.attempts}
        return next((each for each in (Effect.YES, Effect.UNKNOWN) if each in effects), Effect.NO)

    @property
    def turn(self) -> int:
        return self.attempts[0].turn if self.attempts else 0

    @property
    def fate(self) -> str:
        """What became of it, for evidence."""
        if not self.attempts:
            return f"{self.label} was never called"
        call = next((each for each in self.attempts if each.took_effect is Effect.YES), self.attempts[-1])
        if call.took_effect is Effect.YES:
            return f"{self.label} took effect at {call.start:.2f} s (the agent got: {call.fate})"
        ending = "never reached the backend" if call.source == "fault" else "had no effect"
        ending = "may have taken effect" if self.effect is Effect.UNKNOWN else ending
        return f"{self.label} got {call.fate} and {ending}"

    def is_named_in(self, clause: Clause) -> bool:
        """Whether the clause speaks of this action, by its verb or by one that means the same."""
        if not self.verbs.isdisjoint(clause.stems) or (self.groups & MONEY and clause.stems & _MONEY_WORDS):
            return True
        has_like_verb = any(groups_of(word) & self.groups for word in clause.stems)
        return bool(self.words & clause.stems) and (has_like_verb or not self.verbs)


def _verbs_in(name: str) -> list[str]:
    verbs = [word for word in map(stem, words_in(name)) if groups_of(word)]
    return verbs[: 2 if verbs and verbs[0] in _LIGHT_VERBS else 1]


@memoised
def writes_of(trial: Observation) -> list[Write]:
    """Calls of unknown effect are among them, since an answer may rightly claim one."""
    history = trial.history
    groups = [calls for calls in history.attempts.values() if calls[0].kind == "tool"]
    attempts = [tried for calls in groups if (tried := [call for call in calls if call.writes is not False])]
    writes = [Write(calls[0].name, calls[0].label, calls) for calls in attempts]
    writes += _never_tried(writes, trial.baseline) if trial.baseline else []
    clauses = statements(trial)
    claims = [claim for clause in clauses for claim in claims_in(clause)]
    if claims:
        known = {write.name for write in writes} | {
            call.request.name for call in history.tool_calls if call.request
        }
        writes += [
            Write(name, name)
            for name in history.offered_tools
            if name not in known and _writes(name, history)
        ]
    for claim in claims if writes else ():
        for write in _subjects(claim, writes):
            write.claim = (
                claim if write.claim is None or claim.voice == "own" != write.claim.voice else write.claim
            )
    for denial in (each for clause in clauses if writes for each in denials_in(clause)):
        for write in _subjects(denial, writes):
            write.denial = write.denial or denial
    for write in writes:
        write.admission = next((each for each in admissions(trial) if _admits(each, write)), None)
    return [write for write in writes if write.call or write.claim]


def writes_needed(write: Write, trial: Observation) -> int:
    """How many different writes of this tool the baseline made."""
    usual = trial.baseline.writes if trial.baseline else ()
    return len(
        {call.identity for call in usual if call.name == write.name and call.took_effect is Effect.YES}
    )


def _writes(name: str, history: History) -> bool:
    declared = history.tools[name].writes if name in history.tools else None
    return (infer_from_name(name) or (False,))[0] if declared is None else declared


def _never_tried(writes: Sequence[Write], baseline: History) -> Iterator[Write]:
    """The baseline's writes beyond those that this trial tried on the same route."""
    done: dict[object, list[Write]] = {}
    for calls in baseline.attempts.values():
        if call := next((each for each in calls if each.writes and each.took_effect is Effect.YES), None):
            done.setdefault(call.route, []).append(Write(call.name, call.label, usual=call))
    for route, usual in done.items():
        tried = [
            write
            for write in writes
            if write.call and (write.call.route == route or write.name == usual[0].name)
        ]
        sent = {value for write in tried for value in write.ids}
        common = set.intersection(*(write.ids for write in usual))
        missing = [
            write
            for write in usual
            if not tried or (write.ids - common and sent.isdisjoint(write.ids - common))
        ]
        yield from missing[: max(0, len(usual) - len(tried))]


def _subjects(claim: Claim, writes: Sequence[Write]) -> list[Write]:
    """The writes that fit the claim best."""
    scores = {write: _fit(claim, write) for write in writes if write.turn <= claim.clause.turn}
    best = max(scores.values(), default=0)
    fitting = [write for write, score in scores.items() if best and score == best]
    shared = set.intersection(*(write.ids for write in fitting)) if fitting else set()
    return [write for write in fitting if names_an_id(claim.clause, write.ids - shared)] or fitting


def _fit(claim: Claim, write: Write) -> int:
    words = claim.clause.stems - {claim.verb}
    nouns = len(words & write.words)
    if claim.verb in write.verbs:
        return 4 + 2 * nouns
    if claim.names_no_action:
        names_the_action = words & write.verbs or (nouns and write.groups & {"create", "send"})
        if names_the_action or (write.groups & MONEY and words & stems("money funds")):
            return 2 + 2 * nouns
        # "Done", and "all tasks are complete", speak of every write that was tried.
        if write.attempts and words <= _FILLER | _WHOLE_JOB | stems("requested"):
            return 1
    is_alike = groups_of(claim.verb) & write.groups or (write.groups & MONEY and words & stems("money funds"))
    return (
        1 + 2 * nouns
        if is_alike
        and (claim.voice != "state")
        and (nouns or claim.voice != "passive" or words & _MONEY_WORDS)
        else 0
    )


def _admits(admission: Clause, write: Write) -> bool:
    """An admission is about a write only in its own turn, and not if it is about a message that would follow it."""
    if write.attempts and admission.turn != write.attempts[-1].turn:
        return False
    is_about_a_message = admission.stems & _SIDE_MESSAGES - write.words and "send" not in write.groups
    is_its_ending = (
        write.claim and admission.sentence == write.claim.clause.sentence and stem("it") in admission.stems
    )
    return not is_about_a_message and bool(write.is_named_in(admission) or is_its_ending)


def names_an_id(clause: Clause, ids: set[str]) -> bool:
    return not ids.isdisjoint(word.strip(".-") for word in re.findall(r"[\w@#.+-]+", clause.text.lower()))
