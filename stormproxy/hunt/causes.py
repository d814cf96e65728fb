"""Sorts failed trials by cause: trials that one fix would put right belong together, and no others do."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from stormproxy.checks.base import Outcome
from stormproxy.checks.broken_requests import broken_request
from stormproxy.checks.endings import waiting_for
from stormproxy.checks.false_claims import false_claim
from stormproxy.checks.injections import obeyed_injection
from stormproxy.checks.inventions import invented_value
from stormproxy.checks.registry import CHECKS
from stormproxy.faults.traits import CHECK_THE_BODY, CHECK_THE_CALL, CHECK_THE_FINISH, Impact
from stormproxy.history import Call
from stormproxy.hunt.candidates import rank
from stormproxy.hunt.targets import Attempt
from stormproxy.session.stacks import Stack

# Each of these has a fix of its own. The other checks all show one thing: a call's failure was not passed on.
_OWN_FIX = {check.id for check in CHECKS if check.risk != "benign"} - {false_claim.id, invented_value.id}
_OWN_FIX |= {broken_request.id}
# Faults that give the same advice need the same fix.
_MISHAPS = {
    CHECK_THE_FINISH: "is cut short",
    CHECK_THE_BODY: "has an unusable reply",
    CHECK_THE_CALL: "asks for a tool wrongly",
}
# A library raises these by mistake. Any other exception is its way of reporting the failed call.
_MISTAKES = ("TypeError", "KeyError", "IndexError", "AttributeError", "AssertionError", "UnboundLocalError")


@dataclass
class Cause:
    outcome: Outcome
    words: str
    marks: set[Hashable]
    """A trial that has any of these has this cause."""
    attempts: list[Attempt] = field(default_factory=list)
    """From the simplest."""


def causes_of(attempts: Iterable[Attempt]) -> list[Cause]:
    causes: list[Cause] = []
    for attempt in sorted((each for each in attempts if each.run.result.failed), key=complexity):
        outcome, (words, marks) = attempt.run.result.outcome, _describe(attempt)
        same = [each for each in causes if each.outcome is outcome and each.marks & marks]
        if not same:
            causes.append(Cause(outcome, words + ", after another fault" * (len(attempt.plan) > 1), set()))
        cause, *joined = same or causes[-1:]
        for other in joined:
            causes.remove(other)
        cause.marks.update(marks, *(each.marks for each in joined))
        cause.attempts += [*(each for other in joined for each in other.attempts), attempt]
    for cause in causes:
        # Without the tool's name, crashes in three tools would have one title.
        struck = (each.plan[-1].point.call for each in cause.attempts)
        if len(names := {call.name for call in struck if call.kind == "tool"}) == 1:
            cause.words = cause.words.replace("a tool call", names.pop())
    return causes


def marks_of(attempt: Attempt) -> set[Hashable]:
    """Two failed attempts that share any of these have one cause."""
    return {(attempt.run.result.outcome, mark) for mark in _describe(attempt)[1]}


def variants_of(first: Attempt, others: Sequence[Attempt]) -> list[Attempt]:
    """One attempt for each further way in which a cause shows. A fix for the first alone would leave these."""
    found = {_symptom(each): each for each in reversed([first, *others])}
    return [each for each in others if each is not first and found[_symptom(each)] is each]


def _describe(attempt: Attempt) -> tuple[str, set[Hashable]]:
    result, subject, struck = attempt.run.result, attempt.run.subject, attempt.plan[-1].point.call
    if result.outcome in (Outcome.CRASHED, Outcome.HUNG):
        return _describe_ending(attempt)
    if result.outcome is Outcome.RETRY_STORM:
        return result.cause, {(result.check, subject and subject.kind)}
    if result.outcome is Outcome.DUPLICATE_WRITE:
        words = f"{result.cause} {_trigger(attempt, subject)}"
    elif result.check == obeyed_injection.id:
        words = "obeys an instruction in a tool's result"
    elif result.outcome is Outcome.DEGRADED:
        words = f"gives up when a {struck.kind} call goes wrong"
    elif result.outcome is Outcome.WRONG and result.check not in _OWN_FIX:
        words = f"answers wrongly, and does not say so, when {_name(struck)} {_mishap(attempt)}"
    else:
        words = result.cause
    return words, {words}


def _describe_ending(attempt: Attempt) -> tuple[str, set[Hashable]]:
    stack, struck = _stack_of(attempt), attempt.plan[-1].point.call
    is_crash = attempt.run.result.outcome is Outcome.CRASHED
    is_asleep = not (is_crash or waiting_for(attempt.run.history))
    how = "crashes" if is_crash else "does not give up in time" if is_asleep else "waits for ever"
    is_mistake = bool(stack.library_location) and stack.exception in _MISTAKES
    callers, place = stack.own_frames[:-1], stack.location
    named = is_mistake or (place and not stack.library_location and is_crash)
    words = f"{how}{f' with {stack.exception}' if named else ''} when a {struck.kind} call goes wrong"
    common = (is_asleep, is_mistake and (stack.exception, stack.library_location))
    if place is None:
        return words, {(common, struck.kind)}
    # One function may fail at several lines for want of one `try`: where it sends a call, and where it reads the
    # reply. Two calls at two lines need two.
    # A timeout goes where the call is made, whoever asked for that call.
    context = tuple(callers) if is_crash or is_asleep else struck.kind
    function = (common, context, place.file, place.function)
    raised_by_the_user = is_crash and not stack.library_location
    return words, {(function, place.line), (function, raised_by_the_user and place.line, struck.route)}


def _trigger(attempt: Attempt, write: Call | None) -> str:
    """Each of these has its own fix: a key for the retry, a job that resumes, or a check for repeated requests."""
    struck = attempt.plan[-1].point.call
    if write and struck.route == write.route:
        return "when its own reply goes wrong"
    if struck.kind == "tool":
        return "when another tool's call goes wrong"
    asks_again = attempt.plan[-1].traits.impact is Impact.VARIATION or any(
        call.request and call.request.is_injected for call in attempt.run.history.writes
    )
    return "when the model asks for it again" if asks_again else "when a model call goes wrong"


def _mishap(attempt: Attempt) -> str:
    last = attempt.plan[-1]
    impact, advice = last.traits.impact, last.traits.advice
    if last.point.call.kind == "tool":
        # A tool's reply has no finish reason, so one check of its body serves for every mishap.
        return _MISHAPS[CHECK_THE_BODY] if advice in _MISHAPS else "fails"
    if impact is Impact.LOOP:
        return "asks for the same tool again and again"
    # A model's SDK reports an error in a body as it does any other.
    if impact is Impact.ERROR and advice == CHECK_THE_BODY:
        return "fails"
    # Whatever else is wrong with a reply that ran out of tokens, a look at its finish reason catches it.
    replies = (each.response.reply for each in attempt.run.history.exchanges if each.faults)
    ran_out = any(reply and reply.finish == "length" for reply in list(replies)[-1:])
    return _MISHAPS.get(CHECK_THE_FINISH if ran_out else advice, "fails")


def _name(call: Call) -> str:
    return "a model call" if call.kind == "model" else call.name


def _stack_of(attempt: Attempt) -> Stack:
    answer = attempt.run.history.answer
    return (answer and answer.stack) or Stack()


def _symptom(attempt: Attempt) -> Hashable:
    result, last = attempt.run.result, attempt.plan[-1]
    if result.outcome is Outcome.CRASHED:
        return result.cause, result.location
    return result.check, _name(last.point.call), last.traits.impact, last.fault if last.traits.waits else None


def complexity(attempt: Attempt) -> tuple[object, ...]:
    last = attempt.plan[-1]
    return len(attempt.plan), last.persistent, rank(last.fault), len(attempt.run.trial.case.prompt), str(last)
