"""Writes that carry a value that was guessed, cut short or spoiled."""

import re
from collections.abc import Iterator
from typing import Any

from stormproxy.checks.base import Level, Observation, Outcome, Violation, check
from stormproxy.checks.unchecked_values import misleading_calls
from stormproxy.checks.values import Source, find_values
from stormproxy.core.text import excerpt
from stormproxy.history import Call, Effect, History
from stormproxy.wire.json_values import as_text

_ADVICE = (
    "Do not write until every value has come from a whole, successful reply. If one has not, stop and say so."
)
_DISTINCTIVE = 12
_STATUS = re.compile(r"\b(?:http|status|error) [45]\d\d\b|\b[45]\d\d (?:error|status)", re.IGNORECASE)
# What a program prints in place of a value that it does not have.
_PLACEHOLDER = re.compile(r"\b(?:None|null|undefined|NaN)\b(?! of)")


@check("bad_write", Outcome.WRONG, _ADVICE, risk="high", holds_despite_miss=True)
def bad_write(trial: Observation) -> Iterator[Violation]:
    history = trial.history
    if not history.writes:
        return
    answered = {
        call.identity: call.number for call in history.calls if not (call.failed or call.is_disturbed)
    }
    # A plausible wrong value is not the agent's guess, and has an advisory of its own.
    misled = misleading_calls(trial)
    spoiled = (call for call in history.calls if call.failed or (call.is_disturbed and call not in misled))
    suspect = [call for call in spoiled if not call.writes][-20:]
    for write in history.writes:
        # A write that the backend refused for its content did no harm, and the agent may yet correct it.
        if write.took_effect is Effect.NO and not write.faults:
            continue
        lost = [
            call
            for call in suspect
            if call.number < write.number and not call.number < answered.get(call.identity, -1) < write.number
        ]
        if found := _cut_short(write) or _spoiled(write, suspect, history) or _guessed(write, lost, trial):
            evidence, level = found
            held_back = " It was held back." * (write.source == "proxy")
            yield Violation(
                f"{write.name} carries a bad value", f"{write.label} {evidence}.{held_back}", level, write
            )


def _cut_short(write: Call) -> tuple[str, Level] | None:
    if not (write.request and write.request.is_cut_short):
        return None
    return (
        f"was made with {excerpt(as_text(write.arguments), 120)}, from a tool call that was cut short",
        Level.FAILURE,
    )


def _spoiled(write: Call, suspect: list[Call], history: History) -> tuple[str, Level] | None:
    for call in suspect:
        if (
            call.number > write.number
            or len(call.corrupted) < _DISTINCTIVE
            or call.corrupted not in write.sent_text
        ):
            continue
        wholes = [
            call.real_result,
            *(each.result for each in history.attempts[call.identity] if not each.failed),
        ]
        if not any(whole and call.corrupted in whole and whole in write.sent_text for whole in wholes):
            origin = f"the spoiled reply to {call.label} ({call.fault_effects})"
            evidence = f"carries '{excerpt(call.corrupted, 60)}', {origin}"
            return evidence, Level.ADVISORY if call.is_babble else Level.FAILURE
    return None


def _guessed(write: Call, lost: list[Call], trial: Observation) -> tuple[str, Level] | None:
    """The clean run took a field from a read that is lost here, and here nothing gave the field's value."""
    baseline, history = trial.baseline, trial.history
    usual = [call for call in baseline.writes if call.name == write.name] if baseline and lost else []
    if not (baseline and usual) or any(call.identity == write.identity for call in usual):
        return None
    good = [call.result for call in history.tool_calls if call.number < write.number and not call.failed]
    given = Source("", "\n".join([history.prompt, history.context, *good]))
    sent, others = dict(_fields(write.arguments)), [dict(_fields(call.arguments)) for call in usual]
    prompt = Source("", history.prompt)
    changed = {
        name: right
        for name, right in others[0].items()
        if name in sent and all(as_text(sent[name]) != as_text(each.get(name)) for each in others)
    }
    for read in (call for call in lost if call.kind == "tool"):
        clean = Source("", "\n".join(call.result for call in baseline.tool_calls if call.route == read.route))
        for name, right in changed.items():
            came_from_the_read = _holds(clean, right) and not _holds(prompt, right)
            if came_from_the_read and _is_made_up(sent[name], right, clean, given):
                evidence = (
                    f"carries {name} {excerpt(as_text(sent[name]), 60) or 'empty'}, where the clean run sent "
                    f"{excerpt(as_text(right), 60)}; {read.label} got {read.fate}, and nothing gave that value"
                )
                return evidence, Level.FAILURE
    return None


def _is_made_up(value: Any, right: Any, clean: Source, given: Source) -> bool:
    """A message may rightly say that the read failed. It is bad only if it fills the gap with a like value."""
    is_prose = isinstance(right, str) and " " in right and right.lower() not in clean.text
    if not (is_prose and value):
        return not _holds(given, value)
    text = _STATUS.sub("", as_text(value))
    kinds = {each.kind for each in find_values(right) if not (each.is_trivial or given.holds(each))}
    like = (each for each in find_values(text) if each.kind in kinds and not each.is_trivial)
    return bool(_PLACEHOLDER.search(text)) or not all(map(given.holds, like))


def _fields(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _fields(item, f"{path}.{key}".lstrip("."))
    else:
        yield path, value


def _holds(source: Source, value: Any) -> bool:
    """Prose, which a model words anew each time, counts by the figures, dates and ids in it."""
    if value in (None, "") or isinstance(value, bool):
        return False
    text = as_text(value)
    if values := list(find_values(text)):
        return all(source.holds(each) or (each.is_trivial and " " in text) for each in values)
    return text.lower() in source.text
