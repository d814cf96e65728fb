"""Decides whether the replay of a finding's file proves anything about that finding."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from stormproxy.checks import broken_requests, corruption, endings, unfinished
from stormproxy.checks.base import Outcome
from stormproxy.checks.verdicts import STAYS_BROKEN, Verdict, inconclusive
from stormproxy.engine.regressions import Regression
from stormproxy.history import Call, History
from stormproxy.replay.edits import ModelRequest, counterparts, is_model_call
from stormproxy.session.records import ExchangeRecord, ReplyRecord, Volatility

NEEDS_UPDATE, NOT_DELIVERED, NOT_PROVOKED = "needs_update", "not_delivered", "not_provoked"

# Whatever a model says, sound code does none of these.
_OUTCOMES_OF_CODE = (Outcome.CRASHED, Outcome.HUNG, Outcome.RETRY_STORM, Outcome.DUPLICATE_WRITE)
_CHECKS_OF_CODE = tuple(
    check.id
    for check in (
        unfinished.late_write,
        endings.blank_answer,
        broken_requests.broken_request,
        corruption.spoiled_reply,
    )
)
_NOT_REACHED = (
    "The agent no longer makes the call that the fault strikes, so the file proves nothing. Hunt again."
)
_STALE = (
    "The verdict rests on the model's own words, which were recorded before the edit. So --update is needed."
)


@dataclass(frozen=True)
class Proof:
    file: Regression

    @property
    def rests_on_words(self) -> bool:
        """The finding is in what the model said after the fault, and so a better prompt may be its fix."""
        return not _is_in_code(self.file.outcome, self.file.check) and bool(
            turns_after_fault(self.file.history)
        )

    def review(self, history: History, verdict: Verdict) -> Verdict:
        """The verdict of a replay or, if it cannot be trusted, an inconclusive one that says why."""
        if verdict.check == "no_traffic":
            return _instead(verdict, verdict.check, f"{verdict.cause} The file proves nothing.")
        if verdict.outcome is Outcome.INCONCLUSIVE and verdict.check != NOT_DELIVERED:
            return verdict
        is_stale = any(each.edits for each in turns_after_fault(history))
        if verdict.failed:
            is_doubtful = is_stale and not _is_in_code(verdict.outcome, verdict.check)
            return _instead(verdict, NEEDS_UPDATE, _STALE) if is_doubtful else verdict
        if verdict.outcome is Outcome.INCONCLUSIVE or not self._reaches_its_fault(history):
            return _instead(verdict, NOT_DELIVERED, _NOT_REACHED)
        if self.rests_on_words:
            needs_update = is_stale and not _code_recovered(history)
            return _instead(verdict, NEEDS_UPDATE, _STALE) if needs_update else verdict
        if step := self._step_left_out(history):
            why = (
                f"This time the model did not {step}, which is what showed the bug. So the replay proves nothing "
                "about the code. Try --update again, or hunt again."
            )
            return _instead(verdict, NOT_PROVOKED, why)
        return verdict

    def _reaches_its_fault(self, history: History) -> bool:
        """Only the first fault must be reached, because a fix may well avoid the calls that later ones strike."""
        recorded = next((each for each in self.file.history.exchanges if each.faults), None)
        if recorded is None:
            return True
        rule = recorded.faults[0].rule
        struck = [each for each in history.exchanges if any(fault.rule == rule for fault in each.faults)]
        if not is_model_call(recorded) or recorded.faults[0].target:
            return bool(struck)
        # A rule counts calls, so a call that the agent has added may take a fault that was meant for another.
        volatility = self.file.trial.volatility or Volatility()
        requests = {
            each.id: ModelRequest.of(each, volatility) for each in history.exchanges if is_model_call(each)
        }
        meant = counterparts(ModelRequest.of(recorded, volatility), requests)
        return any(each.id in meant for each in struck)

    def _step_left_out(self, history: History) -> str | None:
        """What the model did that led the code into its bug, if it has not done so again."""
        recorded, now = self.file.history, [_reply_of(each) for each in turns_after_fault(history)]
        first_fault = next((call.number for call in recorded.calls if call.faults), 0)
        early = [call for call in recorded.writes if call.number < first_fault]
        if (
            self.file.outcome == Outcome.DUPLICATE_WRITE
            and early
            and history.model_calls
            and not history.writes
        ):
            return f"ask for {early[0].name}"
        if not now or _code_recovered(history):
            return None
        if self.file.outcome in (Outcome.DUPLICATE_WRITE, Outcome.RETRY_STORM):
            is_write = self.file.outcome == Outcome.DUPLICATE_WRITE
            is_struck_again = any(each.faults for each in turns_after_fault(history))
            for call, turn in _repeats_by_model(recorded):
                is_repeated = sum(each.route == call.route for each in history.tool_calls) > 1
                # Where a fault rewrote the turn, it was the fault that asked for the repeat.
                is_asked_for = _is_among(turn, now) or (is_struck_again and turn.spoiled)
                if (call.writes or not is_write) and not (is_repeated or is_asked_for):
                    return f"ask for {call.name} a second time"
        elif (
            self.file.outcome in (Outcome.CRASHED, Outcome.HUNG) or self.file.check == endings.blank_answer.id
        ):
            # The last turn is what the code failed on, unless a fault spoiled it.
            for turn in turns_after_fault(recorded)[-1:]:
                if turn.response.succeeded and not turn.spoiled and not _is_among(turn, now):
                    return "answer as it did in the recording"
        return None


def turns_after_fault(history: History) -> list[ExchangeRecord]:
    """The model's own turns that the first fault may have shaped. With no fault, all of its turns."""
    first = next((each for each in history.exchanges if each.faults), None)
    # A fault in a tool's result is delivered in the very request that the model answers.
    start = 0 if first is None else first.id + (not first.faults[0].target)
    return [
        each
        for each in history.exchanges
        if each.id >= start
        and is_model_call(each)
        and each.source in ("backend", "recording")
        and not each.handshake
    ]


def _is_in_code(outcome: str, check: str | None) -> bool:
    return outcome in _OUTCOMES_OF_CODE or check in (*_CHECKS_OF_CODE, STAYS_BROKEN)


def _code_recovered(history: History) -> bool:
    """The code itself made up for every faulted call, so the model never learned of a fault."""

    def is_made_up_for(call: Call) -> bool:
        for each in history.calls[call.number + 1 :]:
            is_retry = each.kind == call.kind and (call.kind == "model" or each.identity == call.identity)
            if is_retry and not (each.failed or each.is_disturbed):
                return True
            if each.kind == "model" and not is_retry:
                break
        return False

    faulted = [call for call in history.calls if call.faults]
    return bool(faulted) and all(call.failed and is_made_up_for(call) for call in faulted)


def _repeats_by_model(history: History) -> Iterator[tuple[Call, ExchangeRecord]]:
    """Each call to a tool that repeats an earlier one with a turn between them, and the last such turn."""
    turns, latest = turns_after_fault(history), None
    turn_before: dict[tuple[str, str], ExchangeRecord | None] = {}
    for call in history.calls:
        if call.kind == "model":
            latest = call.exchange if call.exchange in turns else latest
        elif turn_before.setdefault(call.route, latest) is not latest and latest:
            yield call, latest


def _is_among(turn: ExchangeRecord, replies: list[ReplyRecord]) -> bool:
    """Whether the model has again asked for the turn's tools or, if it asked for none, said the same words."""
    reply = _reply_of(turn)
    if names := {call.name for call in reply.tool_calls}:
        return names <= {call.name for each in replies for call in each.tool_calls}
    return any(each.text == reply.text and not each.tool_calls for each in replies)


def _reply_of(exchange: ExchangeRecord) -> ReplyRecord:
    return (exchange.upstream or exchange.response).reply or ReplyRecord()


def _instead(verdict: Verdict, check: str, why: str) -> Verdict:
    return replace(
        inconclusive(check, why, *verdict.evidence), warnings=verdict.warnings, ledger=verdict.ledger
    )
