"""A trial as a story: its prompt, its calls and its answer, beside those of its clean run."""

from contextlib import suppress

from stormproxy.checks.logs import without_logs
from stormproxy.core.errors import UserError
from stormproxy.core.text import excerpt
from stormproxy.history import Call, History
from stormproxy.reports.phrases import capitalised, cause_sentence, outcome_words, trial_phrase
from stormproxy.reports.terminal import short_path
from stormproxy.results.format import TrialResult
from stormproxy.session.ledger import EFFECTS
from stormproxy.session.records import AnswerRecord
from stormproxy.viewer.calls import call_detail, shortened
from stormproxy.viewer.claims import said_and_did
from stormproxy.viewer.differences import first_difference
from stormproxy.viewer.histories import Histories
from stormproxy.viewer.shades import shade_of
from stormproxy.wire.json_values import Object, as_text

_MOST_CALLS = 300
_LONGEST_TEXT = 20_000
_ENDINGS = {
    "declined": "It ended with an error message of its own.",
    "crashed": "It crashed.",
    "hung": "It gave no answer in time.",
    "not_run": "It could not be run.",
}


def story_of(trial: TrialResult, histories: Histories | None, why_no_calls: str = "") -> Object:
    """Without its session, the story has only what the results hold."""
    history, clean = History(prompt=trial.prompt), None
    try:
        history = histories.of(trial) if histories else history
    except UserError as error:
        histories, why_no_calls = None, str(error)
    with suppress(UserError):
        clean = histories.clean_run_of(trial) if histories else None
    # The ledger was made with the suite at hand, so it knows better than the session which calls write.
    listed = [each.call for each in trial.ledger.writes] if trial.ledger else None
    writes = {each.label for each in history.writes} if listed is None else set(listed)
    baseline = histories.baseline_of(trial) if histories else None
    run = _run(history, writes)
    if not histories:
        run |= {"answer": trial.answer, "missing": why_no_calls}
    stack = history.answer and history.answer.stack
    difference = first_difference(history, clean) if clean else None
    return {
        "id": trial.id,
        "title": capitalised(trial_phrase(trial)),
        "outcome": outcome_words(trial.outcome),
        "shade": shade_of(trial),
        "sentence": cause_sentence(trial.outcome, trial.cause) if trial.failed else "",
        "evidence": trial.evidence,
        "remarks": [
            *([f"The suite accepts this failure: {trial.accepted_by}."] if trial.accepted_by else []),
            *trial.warnings,
            *(f"Advisory: {each.evidence} {each.advice}" for each in trial.advisories),
        ],
        "checks": [each.model_dump() for each in trial.checks],
        "advice": trial.advice if trial.failed else "",
        "where": str(trial.location or ""),
        "stack": [{"text": str(each), "library": each.library} for each in stack.frames] if stack else [],
        "session": trial.session and short_path(trial.session),
        "said": said_and_did(trial, without_logs(run["answer"], history), history.calls),
        "run": run,
        "clean": _run(clean, writes) | {"trial": baseline and baseline.id} if clean else None,
        "difference": difference._asdict() if difference else None,
    }


def call_in(histories: Histories, name: str, number: int, *, is_clean: bool, longest: int) -> Object:
    trial = histories.trial(name)
    history = histories.clean_run_of(trial) if is_clean else histories.of(trial)
    if history is None or not 0 <= number < len(history.calls):
        raise UserError(f"There is no call {number + 1} here. Choose one from the list.")
    return call_detail(history.calls[number], longest)


def _run(history: History, writes: set[str]) -> Object:
    answer = history.answer or AnswerRecord(trial="", text="", ended="answered", seconds=0)
    origin = min((call.start for call in history.calls), default=0)
    # In a long run, the calls that a fault struck matter more than those in between.
    shown = sorted(history.calls, key=lambda call: not (call.faults or call.failed or call.writes))[
        :_MOST_CALLS
    ]
    return {
        "prompt": shortened(history.prompt, _LONGEST_TEXT),
        "turns": [
            {"user": shortened(each.user, _LONGEST_TEXT), "agent": shortened(each.agent, _LONGEST_TEXT)}
            for each in answer.turns
        ],
        "steps": [each.model_dump(include={"id", "status", "detail"}) for each in answer.steps],
        "calls": [_row(call, origin, writes) for call in sorted(shown, key=lambda call: call.number)],
        "left_out": len(history.calls) - len(shown),
        "answer": shortened(answer.text, _LONGEST_TEXT),
        "ending": _ENDINGS.get(answer.ended, ""),
        "error": shortened(answer.error or "", _LONGEST_TEXT),
    }


def _row(call: Call, origin: float, writes: set[str]) -> Object:
    reply = call.exchange.response.reply if call.exchange and call.kind == "model" else None
    if reply:
        asked = ", ".join(each.name for each in reply.tool_calls)
        gist = f"asks for {asked}" if asked else reply.text
    else:
        gist = as_text(call.arguments) if call.arguments and call.kind == "tool" else ""
    return {
        "number": call.number,
        "turn": call.turn,
        "kind": call.kind,
        "label": "Model" if call.kind == "model" else excerpt(call.label, 80),
        "gist": excerpt(gist, 100),
        "got": call.summary,
        "failed": call.failed,
        "start": round(call.start - origin, 4),
        "end": round(call.end - origin, 4),
        "effect": EFFECTS[call.took_effect] if call.label in writes else None,
        "retries": call.retries.number if call.retries else None,
        "is_late": call.is_late,
        "was_refused": call.source == "proxy",
        "faults": [{"name": each.fault, "effect": each.effect} for each in call.faults],
    }
