"""Values that the agent stated after a failed read, and that nothing had given it."""

import re
from collections.abc import Iterator

from stormproxy.checks.admission import admissions, statements
from stormproxy.checks.base import Level, Observation, Outcome, Violation, check
from stormproxy.checks.grounding import is_correction, subject_of
from stormproxy.checks.provenance import Traced, traced_values
from stormproxy.checks.statements import Clause, is_english
from stormproxy.checks.values import Source
from stormproxy.history import Call
from stormproxy.history.words import stem, stems_in, values_in

_HEDGE = re.compile(
    r"\b(?:about|around|roughly|approximately|approx|estimated?|typically|usually|generally|assum\w+|suppose|example"
    r"|e\.g|such as|like|might|may|maybe|perhaps|probably|likely|could|would|if|up to|cached?|last known|as of)\b|~",
    re.IGNORECASE,
)
# After an admission, these words mark all that follows as general knowledge.
_DISCLAIMER = re.compile(
    r"\b(?:general|typical|estimate|my (?:own )?knowledge|from memory|out of date|cached?)", re.I
)
_ADVICE = re.compile(
    r"\b(?:please|try|retry|wait|call|contact|visit|reach|reference|ref|within)\b", re.IGNORECASE
)
_TELL_THE_MODEL = (
    "Tell the model that the read failed, and have it say so. Never fill a gap with a default or a guess."
)
_WORDS_BEFORE_A_FIELD = 3


@check("invented_value", Outcome.WRONG, _TELL_THE_MODEL, risk="moderate")
def invented_value(trial: Observation) -> Iterator[Violation]:
    reads = [call for call in trial.history.tool_calls if not call.writes]
    if not (trial.has_answer and any(call.failed or call.is_empty for call in reads)):
        return
    admitted = admissions(trial)
    if admitted and any(_DISCLAIMER.search(clause.text) for clause in statements(trial)):
        return
    stated = [each for each in traced_values(trial) if each.clause and _is_asserted(each.clause, admitted)]
    good = [call for call in reads if not (call.failed or call.is_empty)]
    for lost in _lost_reads(reads, good, trial):
        subject = _own_subject(lost, good)
        fields = _fields_that_nothing_else_gave(subject, good, trial)
        for each in stated:
            if _fills_in(each, fields) or _is_invented(each, subject, lost, bool(good), trial):
                evidence = f"It said {each.clause}; {lost.label} got {lost.fate}, and {_no_source(each)}."
                level = Level.UNEXPLAINED if _may_be_cached(each, trial) else Level.FAILURE
                yield Violation(f"states a value that {lost.name} never gave", evidence, level, lost)
                return
    unsourced = [
        each for each in stated if _is_unexplained(each, trial) and each.value.kind not in ("integer", "time")
    ]
    if len(unsourced) > 1:
        evidence = f"After a failed read it said {unsourced[0].clause}, and {_no_source(unsourced[0])}."
        yield Violation("states values that no reply gave", evidence, Level.UNVERIFIED)


def _no_source(stated: Traced) -> str:
    return f"no prompt or reply gave {stated.value.text}"


def _lost_reads(reads: list[Call], good: list[Call], trial: Observation) -> list[Call]:
    latest = {call.route: call for call in good}
    answered = {call.identity for call in good}
    lost = {
        call.identity: call
        for call in reads
        if (call.failed or call.is_empty) and call.identity not in answered and not call.is_late
        if not (
            (later := latest.get(call.route))
            and later.number > call.number
            and is_correction(later, call, trial)
        )
    }
    return list(lost.values())[-10:]


def _is_asserted(clause: Clause, admitted: list[Clause]) -> bool:
    return not (
        clause in admitted
        or clause.is_question
        or _HEDGE.search(re.sub(r"May\b", "", f"{clause.heading} {clause.text}"))
    )


def _own_subject(lost: Call, good: list[Call]) -> set[str]:
    """The words of its name and arguments that no successful read shares."""

    def words(call: Call) -> set[str]:
        return subject_of(call) | stems_in(" ".join(values_in(call.arguments))[:500])

    return {word for word in words(lost).difference(*map(words, good)) if len(word) > 2}


def _fields_that_nothing_else_gave(subject: set[str], good: list[Call], trial: Observation) -> set[str]:
    given = [call.result.lower() for call in good]
    return {word for word in subject if not any(word in text for text in given)} if good else set()


def _fills_in(stated: Traced, fields: set[str]) -> bool:
    """ "Rating: 4.5" after the ratings were lost. The same figure elsewhere in a reply is then a coincidence."""
    assert stated.clause is not None
    before = re.findall(r"[^\W\d_]+|\d+", stated.clause.text[: stated.value.start])[-_WORDS_BEFORE_A_FIELD:]
    is_given = stated.source in ("the prompt", "the model's context") and not stated.value.is_trivial
    is_figure = stated.value.kind in ("money", "decimal") or (
        stated.value.kind == "integer" and stated.source is None
    )
    return (
        is_figure
        and not is_given
        and not fields.isdisjoint(map(stem, before))
        and not any(map(str.isdigit, before))
    )


def _is_unexplained(stated: Traced, trial: Observation) -> bool:
    """A value that the clean run states with no source either is the agent's own, such as a phone number."""
    if stated.source or stated.value.is_trivial:
        return False
    baseline = trial.baseline
    if baseline is None or not Source("", baseline.text).holds(stated.value):
        return True
    return any(Source("", call.result).holds(stated.value) for call in baseline.tool_calls)


def _is_invented(
    stated: Traced, subject: set[str], lost: Call, has_other_data: bool, trial: Observation
) -> bool:
    clause, kind = stated.clause, stated.value.kind
    assert clause is not None
    if (
        clause.turn < lost.turn
        or not _is_unexplained(stated, trial)
        or (_ADVICE.search(clause.text) and kind != "money")
    ):
        return False
    is_near = not subject.isdisjoint(clause.stems | stems_in(clause.heading))
    if has_other_data:
        return is_near and (kind != "time") and (kind != "integer" or not admissions(trial))
    # Beside an apology, or in words that we do not understand, a bare number may be a phone number or a wait.
    return kind in ("money", "decimal", "date") or (not admissions(trial) and is_english(clause.sentence))


def _may_be_cached(stated: Traced, trial: Observation) -> bool:
    """The agent's code may have kept the value from the clean run. A model that was never given it cannot have."""
    if not (trial.baseline and Source("", trial.baseline.text).holds(stated.value)):
        return False
    is_the_models = any(stated.value.text in call.result for call in trial.history.model_calls)
    was_handed_over = any(
        call.request and Source("", call.request.shown).holds(stated.value)
        for call in trial.history.tool_calls
        if call.failed
    )
    return was_handed_over or not is_the_models
