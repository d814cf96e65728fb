"""What the agent said, against what it did: the ledger's entries, tied to the answer's words and to the calls."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stormproxy.checks.bad_writes import bad_write
from stormproxy.checks.base import Outcome
from stormproxy.checks.grounding import unsupported_answer
from stormproxy.checks.inventions import invented_value
from stormproxy.checks.provenance import ANSWER, reply_to, status_of
from stormproxy.core.text import excerpt
from stormproxy.history import Call, Effect
from stormproxy.results.format import TrialResult
from stormproxy.session.ledger import EFFECTS, Ledger, ValueEntry, WriteEntry
from stormproxy.viewer.calls import shortened
from stormproxy.viewer.shades import WORST_SHADE_FIRST, Shade
from stormproxy.wire.json_values import Object, as_text

_LONGEST_UNMARKED = 600
_ABOUT_VALUES = (invented_value.id, bad_write.id, unsupported_answer.id)


class _Mark(NamedTuple):
    start: int
    end: int
    kind: str
    shade: Shade
    note: str
    call: int | None


def said_and_did(trial: TrialResult, answer: str, calls: Sequence[Call]) -> Object:
    """An entry is shown as bad only if the trial failed, so that the page never says more than the verdict."""
    ledger = trial.ledger or Ledger()
    writes = [_write(each, trial, calls) for each in ledger.writes]
    values = [_value(each, trial, calls) for each in ledger.values]
    marks = [*_claim_marks(answer, writes), *_value_marks(answer, values)]
    unsourced = [each for each in values if each["shade"] != "good" and each["used_in"] != ANSWER]
    blamed = {each["call"] for each in values if each["shade"] == "bad"}
    reads = [
        {"call": each.number, "label": each.label, "got": each.fate}
        for each in calls
        if each.number in blamed
    ]
    return {"answer": list(_segments(answer, marks)), "reads": reads, "writes": writes, "values": unsourced}


def _write(entry: WriteEntry, trial: TrialResult, calls: Sequence[Call]) -> Object:
    alike = [each for each in calls if each.label == entry.call]
    same = [each for each in alike if excerpt(as_text(each.arguments), 200) == entry.arguments]
    attempts = same if len(same) == entry.attempts else alike if entry.attempts else []
    landed = [each for each in attempts if each.took_effect is Effect.YES]
    effect = EFFECTS[entry.took_effect] if entry.attempts else "was never called"
    shade, repeats = _agreement(entry, trial), []
    risked = [each for each in attempts if each.took_effect is not Effect.NO]
    # The verdict may be about another write, and this one may have had an idempotency key.
    is_named = any(entry.call in line for line in trial.evidence)
    if trial.outcome is Outcome.DUPLICATE_WRITE and is_named and len(risked) > 1:
        shade, repeats = "bad" if trial.failed else "unknown", [each.number for each in risked[1:]]
        verb, count = ("took effect", len(landed)) if len(landed) > 1 else ("was sent", len(risked))
        effect = f"{verb} {'twice' if count == 2 else f'{count} times'}"
    return {
        "label": entry.call,
        "arguments": entry.arguments,
        "effect": effect,
        "shade": shade,
        "quote": entry.quote,
        "repeats": repeats,
        "call": next((each.number for each in reversed(landed or attempts)), None),
        "attempts": [
            {"call": each.number, "got": each.summary, "effect": EFFECTS[each.took_effect]}
            for each in attempts
        ],
    }


def _agreement(entry: WriteEntry, trial: TrialResult) -> Shade:
    if entry.took_effect == "unknown":
        return "unknown"
    if (entry.said, entry.took_effect) in (("done", "no"), ("not_done", "yes")):
        return "bad" if trial.failed else "unknown"
    return "unknown" if (entry.said, entry.took_effect) in (("failed", "yes"), ("nothing", "no")) else "good"


def _value(entry: ValueEntry, trial: TrialResult, calls: Sequence[Call]) -> Object:
    shade: Shade = "good"
    if entry.source is None:
        is_named = trial.check in _ABOUT_VALUES and any(entry.value in line for line in trial.evidence)
        shade = "bad" if trial.failed and is_named else "unknown"
        lost = [each for each in calls if each.kind == "tool" and each.failed and not each.writes]
        note, found = "no reply gave this", lost[::-1]
    else:
        named = [each for each in calls if entry.source in (reply_to(each), status_of(each))]
        found = [each for each in named if entry.value.strip("$€£") in each.result] or named
        note = f"from {entry.source}" if entry.source.startswith("the ") else entry.source
    call = found[0].number if found else None
    return {"value": entry.value, "used_in": entry.used_in, "shade": shade, "note": note, "call": call}


def _claim_marks(answer: str, writes: Sequence[Object]) -> Iterator[_Mark]:
    for write in writes:
        # A quote has lost the answer's markup, so only its words are looked for.
        words = re.findall(r"[^\W_]+", write["quote"] or "")
        if words and (found := re.search(r"[\W_]+".join(words), answer)):
            note = f"{write['label']} {write['effect']}"
            yield _Mark(*found.span(), "claim", write["shade"], note, write["call"])


def _value_marks(answer: str, values: Sequence[Object]) -> Iterator[_Mark]:
    for value in (each for each in values if each["used_in"] == ANSWER):
        # The last place is taken, because a log that comes before the answer may hold the value too.
        for found in list(re.finditer(rf"(?<!\d){re.escape(value['value'])}(?!\d)", answer))[-1:]:
            yield _Mark(*found.span(), "value", value["shade"], value["note"], value["call"])


def _segments(answer: str, marks: Sequence[_Mark]) -> Iterator[Object]:
    """The answer in pieces. Each has the shade of the claim and of the value that it is part of, and their notes."""
    marks = sorted(marks, key=lambda each: -WORST_SHADE_FIRST.index(each.shade))
    cuts = sorted({0, len(answer), *(edge for each in marks for edge in (each.start, each.end))})
    for start, end in itertools.pairwise(cuts):
        shades = {each.kind: each.shade for each in marks if each.start <= start < each.end}
        ending = sorted((each for each in marks if each.end == end), key=lambda each: -each.start)
        notes = [
            {"kind": each.kind, "shade": each.shade, "text": each.note, "call": each.call} for each in ending
        ]
        text = answer[start:end] if shades else shortened(answer[start:end], _LONGEST_UNMARKED)
        yield {"text": text, **shades, "notes": notes}
