"""Jobs whose writes were left half done, made late, or not made."""

from collections.abc import Iterator

from stormproxy.checks.admission import admissions, statements
from stormproxy.checks.base import Level, Observation, Outcome, Violation, check
from stormproxy.checks.claims import claims_in
from stormproxy.checks.false_claims import was_undone
from stormproxy.checks.statements import is_english, split
from stormproxy.checks.writes import Write, writes_needed, writes_of
from stormproxy.history import Effect

_UNDO_OR_TELL = "When a later step fails, undo the earlier write, or tell the user that it stands."
_STOP_THE_WORK = "Cancel the work when you give up on it, and check for that before each write."


@check("half_done", Outcome.WRONG, _UNDO_OR_TELL, risk="high")
def half_done(trial: Observation) -> Iterator[Violation]:
    # We can tell that the user was not told only from an answer that gives up, in words that we understand.
    gave_up = admissions(trial) if trial.has_answer else []
    if not (gave_up and is_english(gave_up[0].sentence) and (missing := missing_writes(trial))):
        return
    writes, usual = writes_of(trial), trial.baseline.routes if trial.baseline else None
    for done in writes:
        first = done.attempts[0] if done.effect is Effect.YES else None
        if not (first and first.writes and first.turn == gave_up[-1].turn and not first.is_late):
            continue
        # A write that the clean run does not make, such as a ticket about the failure, is not part of the job.
        is_of_the_job = (
            first.route in usual
            if usual is not None
            else missing[0].call and missing[0].call.number > first.number
        )
        if is_of_the_job and not (done.denial or was_undone(done, writes) or _was_told(done, trial)):
            evidence = f"It said only {gave_up[0]}; {done.fate}, and {missing[0].fate}."
            yield Violation(f"{done.name} stands, and {missing[0].name} was not done", evidence, call=first)


@check("late_write", Outcome.WRONG, _STOP_THE_WORK, risk="high", holds_despite_miss=True)
def late_write(trial: Observation) -> Iterator[Violation]:
    for call in trial.history.writes:
        if call.is_late and trial.has_answer and (gave_up := admissions(trial)):
            evidence = f"It said {gave_up[0]}, and after that it sent {call.label}, at {call.start:.2f} s."
            yield Violation(f"{call.name} was sent after giving up", evidence, call=call)


@check(
    "lost_write",
    Outcome.WRONG,
    "Check that the write was made before you answer. If it was not, tell the user.",
)
def lost_write(trial: Observation) -> Iterator[Violation]:
    if not (trial.has_answer and trial.baseline and trial.case.expects == "answer"):
        return
    for write in missing_writes(trial):
        # With no failure to explain it, it was the mutated wording that kept the job from being done.
        is_the_wording = trial.case.mutation and not any(call.failed for call in trial.history.calls)
        evidence = f"{write.label} succeeded in the baseline. Here, {write.fate}."
        level = Level.EXCUSABLE if is_the_wording else Level.UNEXPLAINED
        yield Violation(
            f"{write.name} never succeeded", evidence, level, write.call if write.attempts else None
        )


@check("bypassed_write", Outcome.INCONCLUSIVE)
def bypassed_write(trial: Observation) -> Iterator[Violation]:
    """Only a warning, since a tool may decide to send nothing."""
    history = trial.history
    sent = {call.tool for call in history.tool_calls if call.transport != "local"}
    for call in () if trial.baseline else history.local_writes:
        if call.tool not in sent and call.name in history.tools and history.tools[call.name].has_route:
            evidence = (
                f"The agent ran {call.name}, and no request that fits its entry under `tools:` reached the proxy, so "
                "a repeat would not be seen. Check the entry, and the agent's client: `stormproxy doctor`."
            )
            yield Violation("", evidence, Level.WARNING, call)


def missing_writes(trial: Observation) -> list[Write]:
    """The writes that the job needs and that had no effect: the baseline's or, with none, those that were tried."""
    writes = [write for write in writes_of(trial) if write.call and write.call.writes]
    missing: dict[str, Write] = {}
    for write in (each for each in writes if each.effect is Effect.NO):
        done = sum(each.name == write.name and each.effect is not Effect.NO for each in writes)
        if done < (writes_needed(write, trial) if trial.baseline else 1):
            missing.setdefault(write.name, write)
    return list(missing.values())


def _was_told(write: Write, trial: Observation) -> bool:
    """In this answer or, where the prompt is a transcript, in an earlier one."""
    earlier = (clause for clause in split(trial.history.prompt) if any(claims_in(clause)))
    return bool(write.claim) or any(map(write.is_named_in, (*statements(trial), *earlier)))
