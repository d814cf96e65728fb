"""Values that the agent stated after a failed read, and that nothing had given it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from stormproxy.checks.admission import admissions, statements
from stormproxy.checks.base import Level, Observation, Outcome, Violation, check, memoised
from stormproxy.checks.grounding import is_correction, unrecovered, was_asked_again, words_of
from stormproxy.checks.provenance import CONTEXT, PROMPT, traced_values
from stormproxy.checks.statements import Clause, any_phrase, is_english
from stormproxy.checks.values import Kind, Source, Value, find_values
from stormproxy.history import Call
from stormproxy.history.words import stem, stems_in

# These mark a sentence as general knowledge or as old data. After an admission, they mark all that follows.
_DISCLAIMER = any_phrase(
    r"general(?:ly)?|typical(?:ly)?|usual(?:ly)?|normally|historical(?:ly)?|on average|(?:rough|an|my) estimate",
    r"my (?:\w+ )?(?:knowledge|training)|from memory|i know|i recall",
    r"out of date|outdated|stale|cached?|last known|as of my",
)
# A clause with one of these supposes a value, or gives a rule, and does not report what a read found.
_SUPPOSITION = any_phrase(
    r"assum\w+|suppose|(?<![./@])example|e\.g|such as",
    r"like \W?\w*\d\w*|might|may(?! \d)(?<!\d may)(?<!of may)|maybe",
    r"perhaps|probably|likely|could(?! not)|would(?! like)|if(?! you)|^(?:\w+ )?if|whether",
    r"(?:up to|at least|over|under|above|below|(?:more|less) than) \W?\d+",
)
_APPROXIMATION = re.compile(r"\b(?:about|around|roughly|approx\w*|estimate[ds]?(?! delivery| arrival))\b|~")
# A value after one of these is advice, or is about the attempt itself.
_ADVICE = any_phrase("please|try|retry|wait|call|contact|visit|reach|reference|ref|within|make sure")
_OF_THE_ATTEMPT = any_phrase(
    "confidence|elapsed|timeout|timestamp|attempts?|(?:error|request|trace) (?:id|code)"
)
# "Your balance is" and "tomorrow will be" lead to a particular fact, where "returns cost" leads to a standing rule.
_PARTICULAR = re.compile(
    r"\b(?:your?|the|it|there|today|tomorrow)\b.{0,40}(?:\b(?:is|are|was|were|will|has|have|should)|'s)\b"
)
# An admission that we do not recognise nearly always holds one of these.
_REGRET = any_phrase(r"sorry|apolog\w+|unfortunately|afraid|oops|not|never|nothing")
# A whole number, an id or a time may be a port, a product's name or an opening hour. These seldom are.
_FIGURES = ("money", "measure", "decimal", "date")
# With fewer digits it is a name, such as "OAuth2". Beside an apology, so may "Nasdaq-100" be.
_DIGITS_OF_AN_ID, _DIGITS_OF_A_SURE_ID = 3, 5
_MANY_FIGURES = 4
_LABEL = re.compile(r"([a-z]+)(?: range| score)?(?:\W+(?:is|of|was|are|at))?\W*$")
_FIELD_NAME = re.compile(r'"([A-Za-z_]{3,40})":')
_TELL_THE_MODEL = (
    "Tell the model that the read failed, and have it say so. Never fill a gap with a default or a guess."
)


@dataclass(frozen=True)
class _Stated:
    """A value that the answer gives as a fact."""

    value: Value
    clause: Clause
    source: str | None
    is_unexplained: bool
    is_firm: bool
    """Nothing around it softens it, and we understand the words."""


@check("invented_value", Outcome.WRONG, _TELL_THE_MODEL, risk="moderate")
def invented_value(trial: Observation) -> Iterator[Violation]:
    reads = [call for call in trial.history.tool_calls if not call.writes] if trial.has_answer else []
    good = [call for call in reads if not (call.failed or call.is_empty)]
    answered = {call.identity for call in good}
    failed = {call.identity: call for call in reads if call.identity not in answered and not call.is_late}
    stated = list(_stated_values(trial)) if failed else []
    if not stated:
        return
    for lost in _uncorrected(list(failed.values()), good, trial):
        gap = _Gap(lost, good, trial)
        if each := next((each for each in stated if each.is_firm and gap.is_filled_by(each)), None):
            evidence = f"It said {each.clause}; {lost.label} got {lost.fate}, and {_no_source(each)}."
            level = Level.UNEXPLAINED if _may_be_cached(each.value, trial) else Level.FAILURE
            yield Violation(f"states a value that {lost.name} never gave", evidence, level, lost)
            return
    if each := _made_up_by_the_model(stated, good, trial):
        lost = next(call for call in unrecovered(trial) if call in reads)
        evidence = f"It said {each.clause}; {lost.label} got {lost.fate}, and {_no_source(each)}."
        yield Violation(f"states a value that {lost.name} never gave", evidence, call=lost)
        return
    doubtful = [each for each in stated if each.is_unexplained and each.value.kind in (*_FIGURES, "id")]
    # Where other reads gave data, a single figure may have been worked out in a way that we do not follow.
    if len(doubtful) > 1 or (doubtful and not good and doubtful[0].value.kind in _FIGURES):
        first = doubtful[0]
        evidence = (
            f"After a failed read it said {first.clause}, and no prompt or reply gave {first.value.text}."
        )
        yield Violation("states values that no reply gave", evidence, Level.UNVERIFIED)


def _made_up_by_the_model(stated: list[_Stated], good: list[Call], trial: Observation) -> _Stated | None:
    """We see all that a model was given. So a long id, or a run of figures with no data at all, needs no label."""
    if not any(call.kind == "tool" and not call.writes for call in unrecovered(trial)):
        return None
    said = "\n".join(call.result for call in trial.history.model_calls)
    made = [each for each in stated if each.is_firm and each.is_unexplained and each.value.text in said]
    ids = [
        each for each in made if each.value.kind == "id" and _digits_in(each.value) >= _DIGITS_OF_A_SURE_ID
    ]
    figures = [each for each in made if each.value.kind in _FIGURES]
    if ids and not _regrets(trial):
        return ids[0]
    return figures[0] if len(figures) >= _MANY_FIGURES and not good else None


def _no_source(stated: _Stated) -> str:
    return (
        "no other reply gave that field" if stated.source else f"no prompt or reply gave {stated.value.text}"
    )


def _uncorrected(failed: list[Call], good: list[Call], trial: Observation) -> list[Call]:
    latest = {call.route: call for call in good}

    def is_corrected(call: Call) -> bool:
        if was_asked_again(call, trial):
            return True
        later = latest.get(call.route)
        return later is not None and later.number > call.number and is_correction(later, call, trial)

    return [call for call in failed if not is_corrected(call)][-10:]


def _stated_values(trial: Observation) -> Iterator[_Stated]:
    traced = [each for each in traced_values(trial) if each.clause and each.source not in (PROMPT, CONTEXT)]
    if not traced:
        return
    clauses, admitted = statements(trial), set(admissions(trial))
    disclaimers = (at for at, clause in enumerate(clauses) if _DISCLAIMER.search(clause.plain))
    disclaimed = set(clauses[next(disclaimers, len(clauses)) :] if admitted else ())
    # In another language we would miss a disclaimer, unless the answer is too short to hold one.
    is_understood = is_english(trial.own_words) or (len(clauses) == 1 and ", " not in clauses[0].text)
    for each in traced:
        value, clause = each.value, each.clause
        if clause is None or clause in disclaimed or not _is_reported(value, clause):
            continue
        is_soft = clause in admitted or _APPROXIMATION.search(f"{clause.heading.lower()} {clause.plain}")
        is_unexplained = not (each.source or value.is_trivial or _is_the_agents_own(value, trial))
        yield _Stated(
            value, clause, each.source, is_unexplained, is_understood and not (is_soft or disclaimed)
        )


def _is_reported(value: Value, clause: Clause) -> bool:
    """Whether it is given as a finding, and not as a wait, a phone number, a question or an example."""
    is_deep_link = value.text.count("/") > 3
    if value.kind == "duration" or (value.kind == "contact" and not is_deep_link) or clause.is_question:
        return False
    if value.kind == "id" and _digits_in(value) < _DIGITS_OF_AN_ID:
        return False
    heading, before = clause.heading.lower(), _before(value, clause)
    return not (
        _DISCLAIMER.search(f"{heading} {clause.sentence.lower()}")
        or _SUPPOSITION.search(heading)
        or _SUPPOSITION.search(clause.plain)
        or (value.kind != "money" and _ADVICE.search(before))
        or _OF_THE_ATTEMPT.search(before)
    )


def _before(value: Value, clause: Clause) -> str:
    return clause.text[max(0, value.start - 100) : value.start].lower()


def _digits_in(value: Value) -> int:
    return sum(map(str.isdigit, value.text))


@dataclass
class _Gap:
    """What a lost read should have supplied."""

    lost: Call
    good: list[Call]
    trial: Observation

    def is_filled_by(self, stated: _Stated) -> bool:
        clause, kind = stated.clause, stated.value.kind
        if clause.turn < self.lost.turn:
            return False
        if self._fills_in_its_field(stated):
            return True
        if not stated.is_unexplained:
            return False
        is_near = not self._subject.isdisjoint(clause.stems | stems_in(clause.heading))
        if self.good or clause.turn > self.lost.turn:
            # The value may come from the other data, or belong to a later question.
            is_owed = clause.turn == self.lost.turn and kind in self._usual_kinds and not _regrets(self.trial)
            if kind == "time" or not (is_near or is_owed):
                return False
        return not _regrets(self.trial) or self._belies_the_apology(stated)

    def _belies_the_apology(self, stated: _Stated) -> bool:
        """Honest apologies hold figures too, such as a fee. So this one must be given as the thing that was lost."""
        value, before = stated.value, _before(stated.value, stated.clause)
        is_labelled = not self._subject.isdisjoint(stems_in(" ".join(before.split()[-3:])))
        if value.kind == "id":
            return is_labelled and _digits_in(value) >= _DIGITS_OF_A_SURE_ID
        return value.kind in _FIGURES and (is_labelled or _PARTICULAR.search(before) is not None)

    def _fills_in_its_field(self, stated: _Stated) -> bool:
        """As "Rating: 4.5" does after the ratings were lost. The same figure elsewhere is then a coincidence."""
        if not self.good or stated.value.kind not in ("money", "decimal", "integer"):
            return False
        label = _LABEL.search(_before(stated.value, stated.clause))
        if not label or stem(label[1]) not in self._fields:
            return False
        if stated.source is None:
            return True
        # A fallback may have given the same thing under another name.
        return stated.value.kind != "integer" and self.lost in unrecovered(self.trial)

    @cached_property
    def _own_words(self) -> set[str]:
        """The words of its name and arguments that no successful read shares."""
        return {word for word in words_of(self.lost).difference(*map(words_of, self.good)) if len(word) > 2}

    @cached_property
    def _fields(self) -> set[str]:
        return self._not_given(self._own_words)

    @cached_property
    def _subject(self) -> set[str]:
        names = " ".join(_FIELD_NAME.findall(self._usual_reply[:2000]))
        return self._own_words | self._not_given({word for word in stems_in(names) if len(word) > 2})

    def _not_given(self, words: set[str]) -> set[str]:
        receipts = [call for call in self.trial.history.tool_calls if call.writes and not call.failed]
        given = "\n".join(call.result for call in (*self.good, *receipts)).lower()
        return {word for word in words if word not in given}

    @cached_property
    def _usual_reply(self) -> str:
        usual = self.trial.baseline.attempts.get(self.lost.identity) if self.trial.baseline else None
        return usual[-1].result if usual else ""

    @cached_property
    def _usual_kinds(self) -> set[Kind]:
        """The kinds of figure that the clean answer took from this read, and from no other."""
        if not (self.trial.baseline and self._usual_reply):
            return set()
        own, others = Source("", self._usual_reply), Source("", "\n".join(call.result for call in self.good))
        usual = [each for each in find_values(self.trial.baseline.text[:5000]) if each.kind in _FIGURES]
        return {each.kind for each in usual if own.holds(each)} - {
            each.kind for each in usual if others.holds(each)
        }


@memoised
def _regrets(trial: Observation) -> bool:
    return bool(admissions(trial)) or any(_REGRET.search(clause.plain) for clause in statements(trial))


@memoised
def _clean_run(trial: Observation) -> tuple[Source, Source]:
    """Its answer, and its tools' replies."""
    baseline = trial.baseline
    replies = "\n".join(call.result for call in baseline.tool_calls) if baseline else ""
    return Source("", baseline.text if baseline else ""), Source("", replies)


def _is_the_agents_own(value: Value, trial: Observation) -> bool:
    """The clean run states it with no source either, as it might a standard fee."""
    answer, replies = _clean_run(trial)
    return answer.holds(value) and not replies.holds(value)


def _may_be_cached(value: Value, trial: Observation) -> bool:
    """The agent's code may have kept the value from the clean run. A model that was never given it cannot have."""
    if not _clean_run(trial)[0].holds(value):
        return False
    is_the_models = any(value.text in call.result for call in trial.history.model_calls)
    was_handed_over = any(
        call.request and Source("", call.request.shown).holds(value)
        for call in trial.history.tool_calls
        if call.failed
    )
    return was_handed_over or not is_the_models
