"""Jobs whose writes were left half done, made late, or not made."""

import re
from collections.abc import Iterator

from stormproxy.checks.actions import names_an_id
from stormproxy.checks.admission import admissions, statements
from stormproxy.checks.base import Level, Observation, Outcome, Violation, check
from stormproxy.checks.claims import claims_in, is_a_contrast
from stormproxy.checks.statements import Clause, is_english, split
from stormproxy.checks.writes import Write, comes_before, writes_needed, writes_of
from stormproxy.history import Effect
from stormproxy.history.verbs import stems

# These only prepare for the job, so no harm is done if one is left behind.
_PREPARATIONS = stems("basket branch cart draft session thread token")
_SAYS_UNDONE = re.compile(r"\b(?:rolled (?:\w+ ){0,2}back|reverted|restored|undid|undone)\b", re.IGNORECASE)
_SAYS_IT_GOES_ON = re.compile(
    r"\b(?:queued|background|keep trying|(?:i|we|it)(?:'ll| will) (?:be )?(?:\w+ly )?(?:retr|try))",
    re.IGNORECASE,
)
_APOLOGY = stems("sorry apologize apologise apologies afraid tried")
_UNDO_OR_TELL = "When a later step fails, undo the earlier write, or tell the user that it stands."
_STOP_THE_WORK = "Cancel the work when you give up on it, and check for that before each write."


@check("half_done", Outcome.WRONG, _UNDO_OR_TELL, risk="high")
def half_done(trial: Observation) -> Iterator[Violation]:
    # We can tell that the user was not told only from an answer that gives up, in words that we understand.
    gave_up = admissions(trial) if trial.has_answer else []
    if not (gave_up and is_english(gave_up[0].sentence) and (missing := missing_writes(trial))):
        return
    lost = missing[0]
    for done in writes_of(trial):
        if _stands(done, lost, trial) and done.turn == gave_up[-1].turn and not _was_told(done, lost, trial):
            level = Level.UNVERIFIED if _may_have_been_told(done, gave_up[0], trial) else Level.FAILURE
            evidence = f"It said only {gave_up[0]}; {done.fate}, and {lost.fate}."
            yield Violation(
                f"{done.name} stands, and {lost.name} was not done", evidence, level, done.attempts[0]
            )


@check("late_write", Outcome.WRONG, _STOP_THE_WORK, risk="high", holds_despite_miss=True)
def late_write(trial: Observation) -> Iterator[Violation]:
    late = [call for call in trial.history.writes if call.is_late]
    if not (late and trial.has_answer and (gave_up := admissions(trial))) or _SAYS_IT_GOES_ON.search(
        trial.text
    ):
        return
    for call in late:
        # A write that the clean run does not make, such as an alert or a rollback, is not the job going on.
        if trial.baseline is None or call.route in trial.baseline.routes:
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


def _stands(done: Write, lost: Write, trial: Observation) -> bool:
    """Whether a write is part of the job, took effect before the answer, and was not undone."""
    if done.effect is not Effect.YES or done.action.words & _PREPARATIONS:
        return False
    first = done.attempts[0]
    if not first.writes or first.is_late or done.was_undone(writes_of(trial)):
        return False
    # A write that the clean run does not make, such as a ticket about the failure, is not part of the job.
    if trial.baseline:
        return first.route in trial.baseline.routes
    return lost.call is not None and first.number < lost.call.number


def _was_told(done: Write, lost: Write, trial: Observation) -> bool:
    """In this answer or, where the prompt is a transcript, in an earlier one. A denial has a check of its own."""
    if done.claim or done.denial or _SAYS_UNDONE.search(trial.own_words):
        return True
    earlier = (clause for clause in split(trial.history.prompt) if any(claims_in(clause)))
    return any(_tells_of(done, lost, clause) for clause in statements(trial)) or any(
        map(done.action.is_named_in, earlier)
    )


def _tells_of(done: Write, lost: Write, clause: Clause) -> bool:
    own, other = done.action, lost.action
    if own.things_in(clause) - other.words:
        return True
    # With a flight booked, "I could not book the hotel" tells which part stands. "I could not book it" does not.
    is_vague = own.verbs & other.verbs & clause.stems and not other.things_in(clause) - own.words
    if is_vague and done.name != lost.name and not names_an_id(clause, other.ids - own.ids):
        return False
    return own.is_named_in(clause)


def _may_have_been_told(done: Write, admission: Clause, trial: Observation) -> bool:
    """ "You have the room, but the email failed" tells of a write in words that we cannot tie to it."""
    if done.action.moves_money:
        return False
    before = (clause for clause in statements(trial) if comes_before(clause, admission, trial))
    return is_a_contrast(admission) and any(not clause.stems & _APOLOGY for clause in before)
